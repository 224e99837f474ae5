import { contains, formatRange, parseRange } from "../../../../src/runtime/ip-range.ts";
import type { ApiRequest, GetRoute, ListRoute, Route } from "../../api/route.ts";
import { invalidField } from "../../http/errors.ts";
import type { ForwardingRule } from "../../state/forwarding-rule.ts";
import type { Network, Subnetwork } from "../../state/project.ts";
import type { Resource } from "../../state/resource.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { collectionOf, deleteRoute, insertRoute, onlyFields, referenced } from "../writable.ts";
import { checkedInOperation, COMMON_FIELDS, inUse } from "./common.ts";
import { checkSharing, internalIpInUse, SHARED_PURPOSE } from "./ip-sharing.ts";

interface Address extends Resource {
  readonly address: string;
  readonly addressType: string;
  readonly networkTier: string;
  readonly purpose?: string;
}

const ADDRESSES: StoredType = {
  service: "addresses",
  kind: "address",
  scope: "regions/{region}",
  fields: `${COMMON_FIELDS},region,address,addressType,networkTier,subnetwork,network,purpose,status,users,ipVersion,prefixLength,labels`,
};
const RULES: StoredType = {
  service: "forwardingRules",
  kind: "forwardingRule",
  scope: "regions/{region}",
  fields: `${COMMON_FIELDS},region,IPAddress,IPProtocol,portRange,ports,allPorts,target,backendService,loadBalancingScheme,network,subnetwork,networkTier,allowGlobalAccess,fingerprint,labels`,
};
const EXTERNAL_POOL = "35.3.0.0/16";
const MAX_RULE_PORTS = 5;

/** An IP is never handed out twice, so a client that lets one go cannot get it back by luck. */
const ipsHandedOut = new WeakMap<ApiRequest["project"], bigint>();

const [getAddress, listAddresses] = readRoutes(ADDRESSES);

export const frontendRoutes: Route[] = [
  {
    ...getAddress,
    handle: (request) => withUsers(request, addressesIn(request).require(request.name)),
  } satisfies GetRoute,
  {
    ...listAddresses,
    handle: (request) => addressesIn(request).items.map((address) => withUsers(request, address)),
  } satisfies ListRoute,
  insertRoute(ADDRESSES, { quota: "STATIC_ADDRESSES", build: buildAddress }),
  checkedInOperation(deleteRoute(ADDRESSES), checkReleasable),
  ...readRoutes(RULES),
  insertRoute(RULES, { quota: "FORWARDING_RULES", permissions: ["compute.addresses.use"], build: buildRule }),
  deleteRoute(RULES),
];

function addressesIn(request: ApiRequest): ReturnType<typeof collectionOf<Address>> {
  return collectionOf<Address>(ADDRESSES, request);
}

function rulesAt(request: ApiRequest, ip: unknown): ForwardingRule[] {
  if (ip === undefined) return [];
  return collectionOf<ForwardingRule>(RULES, request).items.filter(({ IPAddress }) => IPAddress === ip);
}

function withUsers(request: ApiRequest, address: Address): Address & { status: string; users?: string[] } {
  const users = rulesAt(request, address.address).map(({ selfLink }) => selfLink);
  return { ...(users.length > 0 ? { status: "IN_USE", users } : { status: "RESERVED" }), ...address };
}

/**
 * Upstream relies on an address's deletion leaving the IP on its one rule. Rules can share only a reserved IP,
 * and nothing says that the reservation can go while they do, so that is refused.
 */
function checkReleasable(request: ApiRequest, link: string): void {
  const [, second] = rulesAt(request, addressesIn(request).require(request.name).address);
  if (second) throw inUse(ADDRESSES, link, second);
}

/** Proxy-only, Private Service Connect and NAT subnetworks are listed with the others, but are not for general use. */
function ordinarySubnetwork(request: ApiRequest): Subnetwork {
  const subnetwork = referenced<Subnetwork>(request, "subnetwork", request.body.subnetwork, "subnetworks");
  const { purpose = "PRIVATE", selfLink } = subnetwork;
  if (purpose === "PRIVATE" || purpose === "PRIVATE_RFC_1918") return subnetwork;
  throw invalidField("resource.subnetwork", selfLink, `A subnetwork with purpose ${purpose} cannot be used here.`);
}

function buildAddress(request: ApiRequest): object {
  const { body, project, scope } = request;
  onlyFields(body, ["name", "description", "address", "addressType", "networkTier", "subnetwork", "purpose"]);
  const { address: ip, networkTier = "PREMIUM" } = body;
  const refuse = (why: string): Error => invalidField("resource.address", String(ip), why);
  // An IP that already serves cannot be made shareable afterwards.
  if (body.purpose === SHARED_PURPOSE && rulesAt(request, ip).length > 0) throw internalIpInUse(String(ip));
  if (addressesIn(request).items.some(({ address }) => address === ip)) {
    throw refuse("Specified IP address is already reserved.");
  }
  const common = { ...body, networkTier, region: project.link(scope) };
  if (body.addressType === "INTERNAL") {
    const subnetwork = ordinarySubnetwork(request);
    return {
      ...common,
      address: internalIp(request, subnetwork.ipCidrRange, ip, "address"),
      subnetwork: subnetwork.selfLink,
    };
  }
  // Only an ephemeral IP that is in use can be promoted.
  if (ip !== undefined && !rulesAt(request, ip).some((rule) => rule.networkTier === networkTier)) {
    throw refuse("Specified IP address is not allocated to the project or does not belong to the specified scope.");
  }
  return { ...common, addressType: "EXTERNAL", address: ip ?? nextIp(request, EXTERNAL_POOL) };
}

function buildRule(request: ApiRequest): object {
  const { body, project, scope } = request;
  const internal = body.loadBalancingScheme === "INTERNAL";
  const own = internal
    ? ["backendService", "network", "subnetwork", "ports", "allPorts", "allowGlobalAccess"]
    : ["target", "portRange", "networkTier"];
  onlyFields(body, ["name", "description", "IPAddress", "IPProtocol", "loadBalancingScheme", ...own]);
  if (body.IPProtocol !== "TCP" && body.IPProtocol !== "UDP") {
    throw invalidField("resource.IPProtocol", String(body.IPProtocol), "Must be TCP or UDP.");
  }
  const defaults = { loadBalancingScheme: "EXTERNAL", networkTier: "PREMIUM", region: project.link(scope) };
  return { ...defaults, ...body, ...(internal ? internalRule(request) : externalRule(request)) };
}

function externalRule(request: ApiRequest): object {
  const { IPAddress: ip, networkTier = "PREMIUM", target } = request.body;
  const refuse = (why: string): Error => invalidField("resource.IPAddress", String(ip), why);
  const address = addressesIn(request).items.find((each) => each.address === ip && each.addressType === "EXTERNAL");
  checkSharing(request.body, rulesAt(request, ip), address);
  if (ip !== undefined && !address) {
    throw refuse(`The specified external IP address '${ip}' was not found in this region.`);
  }
  if (address && address.networkTier !== networkTier) {
    throw refuse("The network tier of the address and the rule must be the same.");
  }
  return {
    IPAddress: ip ?? nextIp(request, EXTERNAL_POOL),
    target: referenced(request, "target", target, "targetPools").selfLink,
  };
}

function internalRule(request: ApiRequest): object {
  const { body } = request;
  const ports = (body.ports ?? []) as string[];
  if (ports.length > MAX_RULE_PORTS) {
    const why = `Too many ports specified. Maximum is ${MAX_RULE_PORTS}.`;
    throw invalidField(`resource.ports[${MAX_RULE_PORTS}]`, String(ports[MAX_RULE_PORTS]), why);
  }
  if (ports.length > 0 === Boolean(body.allPorts)) {
    throw invalidField("resource.ports", ports.join(), "Give either ports or allPorts.");
  }
  const service = referenced<Resource & { protocol: string }>(
    request,
    "backendService",
    body.backendService,
    "backendServices",
  );
  if (service.protocol !== body.IPProtocol) {
    throw invalidField("resource.IPProtocol", String(body.IPProtocol), "Must match the backend service's protocol.");
  }
  const network = referenced<Network>(request, "network", body.network, "networks");
  const subnetwork = network.IPv4Range ? undefined : ordinarySubnetwork(request);
  const address = addressesIn(request).items.find((each) => each.address === body.IPAddress);
  checkSharing(body, rulesAt(request, body.IPAddress), address);
  const IPAddress = internalIp(
    request,
    subnetwork?.ipCidrRange ?? network.IPv4Range ?? "",
    body.IPAddress,
    "IPAddress",
  );
  return { IPAddress, backendService: service.selfLink, network: network.selfLink, subnetwork: subnetwork?.selfLink };
}

function internalIp(request: ApiRequest, cidr: string, requested: unknown, field: string): unknown {
  if (requested === undefined) return nextIp(request, cidr);
  const [range, host] = [parseRange(cidr), parseRange(`${requested}/32`)];
  if (range && host && contains(range, host)) return requested;
  throw invalidField(
    `resource.${field}`,
    String(requested),
    "Requested internal IP is outside the subnetwork CIDR range.",
  );
}

/** From the top of the range, since VMs take theirs from the bottom. */
function nextIp({ project }: ApiRequest, cidr: string): string {
  const { first = 0n, last = 0n } = parseRange(cidr) ?? {};
  const offset = ipsHandedOut.get(project) ?? 0n;
  ipsHandedOut.set(project, offset + 1n);
  return formatRange(4, last - 2n - (offset % (last - first - 2n)), 32).replace("/32", "");
}
