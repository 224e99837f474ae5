import type { ApiRequest, GetRoute, ListRoute, Route } from "../../api/route.ts";
import { type ApiError, invalidField, statusError } from "../../http/errors.ts";
import type { Collection } from "../../state/collection.ts";
import type { ForwardingRule } from "../../state/forwarding-rule.ts";
import { frontendIp, isIpv6 } from "../../state/ip.ts";
import type { Resource } from "../../state/resource.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { collectionOf, deleteRoute, insertRoute, onlyFields } from "../writable.ts";
import { checkedInOperation, checkOneOf, COMMON_FIELDS, inUse, ordinarySubnetwork, refuseFields } from "./common.ts";
import { checkedIpv6, EXTERNAL_POOL, ipv6Subnetwork, ipWithin, nextIp } from "./ip-allocation.ts";
import { internalIpInUse, SHARED_PURPOSE } from "./ip-sharing.ts";

export interface Address extends Resource {
  readonly address: string;
  readonly addressType: string;
  readonly networkTier: string;
  readonly purpose?: string;
  readonly ipv6EndpointType?: string;
}

const SETTABLE = "address,addressType,networkTier,subnetwork,purpose,ipVersion,prefixLength,ipv6EndpointType";
const ADDRESSES: StoredType = {
  service: "addresses",
  kind: "address",
  scope: "regions/{region}",
  fields: `${COMMON_FIELDS},region,network,status,users,labels,${SETTABLE}`,
};

const [getAddress, listAddresses] = readRoutes(ADDRESSES);

export const addressRoutes: Route[] = [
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
];

/** `ip` is spelled as `frontendIp` spells it. */
export function addressAt(request: ApiRequest, ip: string | undefined): Address | undefined {
  return addressesIn(request).items.find(({ address = "" }) => frontendIp(address) === ip);
}

/** `ip` is spelled as `frontendIp` spells it. */
export function rulesAt({ project, scope }: ApiRequest, ip: string | undefined): ForwardingRule[] {
  const rules = project.collection<ForwardingRule>(`${scope}/forwardingRules`).items;
  return rules.filter(({ IPAddress }) => IPAddress !== undefined && frontendIp(IPAddress) === ip);
}

function addressesIn(request: ApiRequest): Collection<Address> {
  return collectionOf<Address>(ADDRESSES, request);
}

function withUsers(request: ApiRequest, address: Address): Address & { status: string; users?: string[] } {
  const users = rulesAt(request, frontendIp(address.address)).map(({ selfLink }) => selfLink);
  return { ...(users.length > 0 ? { status: "IN_USE", users } : { status: "RESERVED" }), ...address };
}

/**
 * Upstream relies on an address's deletion leaving the IP on its one rule. Rules can share only a reserved IP,
 * and nothing says that the reservation can go while they do, so that is refused.
 */
function checkReleasable(request: ApiRequest, link: string): void {
  const [, second] = rulesAt(request, frontendIp(addressesIn(request).require(request.name).address));
  if (second) throw inUse(ADDRESSES, link, second);
}

function buildAddress(request: ApiRequest): object {
  const { body, project, scope } = request;
  onlyFields(body, ["name", "description", ...SETTABLE.split(",")]);
  checkOneOf("ipVersion", body.ipVersion, ["IPV4", "IPV6"]);
  const ip = body.address === undefined ? undefined : String(body.address);
  const own = body.ipVersion === "IPV6" || isIpv6(ip) ? ipv6Address(request, ip) : ipv4Address(request, ip);
  return { addressType: "EXTERNAL", networkTier: "PREMIUM", ...body, region: project.link(scope), ...own };
}

function ipv4Address(request: ApiRequest, ip: string | undefined): object {
  const { body } = request;
  const { networkTier = "PREMIUM" } = body;
  refuseFields(body, ["prefixLength", "ipv6EndpointType"], "Can be set only for an IPv6 address.");
  // An IP that already serves cannot be made shareable afterwards.
  if (body.purpose === SHARED_PURPOSE && rulesAt(request, ip).length > 0) throw internalIpInUse(String(ip));
  if (addressAt(request, ip)) throw alreadyReserved(ip);
  if (body.addressType === "INTERNAL") {
    const { ipCidrRange, selfLink } = ordinarySubnetwork(request);
    return { address: ipWithin(request, ipCidrRange, ip, "address"), subnetwork: selfLink };
  }
  // Only an ephemeral IP that is in use can be promoted.
  if (ip !== undefined && !rulesAt(request, ip).some((rule) => rule.networkTier === networkTier)) throw notOurs(ip);
  return { addressType: "EXTERNAL", address: ip ?? nextIp(request, EXTERNAL_POOL) };
}

function ipv6Address(request: ApiRequest, given: string | undefined): object {
  const { body } = request;
  const scheme = body.addressType === "INTERNAL" ? "INTERNAL" : "EXTERNAL";
  const ip = given === undefined ? undefined : checkedIpv6(given, "address");
  checkOneOf("networkTier", body.networkTier, ["PREMIUM"]);
  if (body.purpose === SHARED_PURPOSE) refuseFields(body, ["purpose"], "An IPv6 range cannot have this purpose.");
  if (scheme === "INTERNAL") refuseFields(body, ["ipv6EndpointType"], "Can be set only for an external address.");
  if (ip !== undefined) refuseFields(body, ["ipVersion"], "Cannot be set together with an address.");
  if (body.prefixLength !== 96 && (ip !== undefined || body.prefixLength !== undefined)) {
    throw invalidField("resource.prefixLength", String(body.prefixLength ?? ""), "Must be 96.");
  }
  const range = { ipVersion: "IPV6", prefixLength: 96 };
  if (scheme === "EXTERNAL" && ip !== undefined) return { ...range, ...promotedIpv6(request, ip) };
  if (addressAt(request, ip)) throw alreadyReserved(ip);
  if (scheme === "EXTERNAL") checkOneOf("ipv6EndpointType", body.ipv6EndpointType ?? "", ["NETLB", "VM"]);
  const { ipv6CidrRange, selfLink } = ipv6Subnetwork(request, scheme, body.subnetwork);
  return { ...range, address: ipWithin(request, ipv6CidrRange, ip, "address"), subnetwork: selfLink };
}

function promotedIpv6(request: ApiRequest, ip: string): object {
  refuseFields(request.body, ["subnetwork"], "Cannot be set together with an external address.");
  checkOneOf("ipv6EndpointType", request.body.ipv6EndpointType, ["NETLB"]);
  if (addressAt(request, ip)) throw statusError(412, undefined, `The IPv6 range '${ip}/96' is already reserved.`);
  const rule = rulesAt(request, ip).find(({ loadBalancingScheme }) => loadBalancingScheme !== "INTERNAL");
  if (!rule) throw notOurs(ip);
  return {
    address: ip,
    ipv6EndpointType: "NETLB",
    subnetwork: ipv6Subnetwork(request, "EXTERNAL", rule.subnetwork).selfLink,
  };
}

function alreadyReserved(ip: string | undefined): ApiError {
  return invalidField("resource.address", String(ip), "Specified IP address is already reserved.");
}

function notOurs(ip: string): ApiError {
  const why = "Specified IP address is not allocated to the project or does not belong to the specified scope.";
  return invalidField("resource.address", ip, why);
}
