import { isDeepStrictEqual } from "node:util";
import type { ApiRequest, Route } from "../../api/route.ts";
import { invalidField, statusError } from "../../http/errors.ts";
import type { BackendService } from "../../state/backend-service.ts";
import { type ForwardingRule, portSpan, type RulePorts } from "../../state/forwarding-rule.ts";
import { isIpv6 } from "../../state/ip.ts";
import { parseLink } from "../../state/links.ts";
import type { Network } from "../../state/project.ts";
import { newFingerprint } from "../../state/resource.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { collectionOf, deleteRoute, insertRoute, onlyFields, referenced } from "../writable.ts";
import { addressAt, rulesAt } from "./addresses.ts";
import { changeRoute, checkOneOf, checkUse, COMMON_FIELDS, ordinarySubnetwork, refuseFields } from "./common.ts";
import { checkedIpv6, EXTERNAL_POOL, ipv6Subnetwork, ipWithin, nextIp } from "./ip-allocation.ts";
import { checkSharing } from "./ip-sharing.ts";

const SETTABLE = `IPAddress IPProtocol ipVersion portRange ports allPorts target backendService loadBalancingScheme
  network subnetwork networkTier allowGlobalAccess`.split(/\s+/);
const RULES: StoredType = {
  service: "forwardingRules",
  kind: "forwardingRule",
  scope: "regions/{region}",
  fields: `${COMMON_FIELDS},region,fingerprint,labels,${SETTABLE.join()}`,
};
const MAX_RULE_PORTS = 5;

export const forwardingRuleRoutes: Route[] = [
  ...readRoutes(RULES),
  insertRoute(RULES, { quota: "FORWARDING_RULES", permissions: ["compute.addresses.use"], build, store }),
  changeRoute(RULES, "patch", ["compute.forwardingRules.update"], patched),
  deleteRoute(RULES),
];

function build(request: ApiRequest): object {
  const { body, project, scope } = request;
  onlyFields(body, ["name", "description", ...SETTABLE]);
  checkOneOf("loadBalancingScheme", body.loadBalancingScheme, ["EXTERNAL", "INTERNAL"]);
  checkOneOf("ipVersion", body.ipVersion, ["IPV4", "IPV6"]);
  const internal = body.loadBalancingScheme === "INTERNAL";
  const backend = internal || body.backendService !== undefined ? toService(request, internal) : toPool(request);
  const defaults = { loadBalancingScheme: "EXTERNAL", networkTier: "PREMIUM", region: project.link(scope) };
  const frontend = internal ? internalFrontend(request) : externalFrontend(request);
  return { ...defaults, ...body, ...backend, ...frontend, fingerprint: newFingerprint() };
}

/** The first rule of an internal service that has no group yet binds that service to the rule's network. */
function store(request: ApiRequest, rule: ForwardingRule): void {
  collectionOf(RULES, request).put(rule);
  if (rule.loadBalancingScheme !== "INTERNAL") return;
  const service = serviceOf(request);
  if (service.fixedNetwork || service.backends?.length) return;
  const services = request.project.collection<BackendService>(`${request.scope}/backendServices`);
  services.put({ ...service, fixedNetwork: rule.network });
}

function patched(rule: ForwardingRule, { body }: ApiRequest): object {
  const { fingerprint, allowGlobalAccess = rule.allowGlobalAccess, ...rest } = body;
  if (fingerprint !== rule.fingerprint) throw statusError(412);
  const edited = Object.keys(rest).filter((key) => !isDeepStrictEqual(rest[key], rule[key as keyof ForwardingRule]));
  refuseFields(body, edited, "This field cannot be changed.");
  if (rule.loadBalancingScheme !== "INTERNAL" || isIpv6(rule.IPAddress)) {
    refuseFields(body, ["allowGlobalAccess"], "Can be changed only on an internal IPv4 forwarding rule.");
  }
  return { ...rule, allowGlobalAccess, fingerprint: newFingerprint() };
}

function toPool(request: ApiRequest): object {
  const { body } = request;
  checkOneOf("IPProtocol", String(body.IPProtocol), ["TCP", "UDP"]);
  refuseFields(body, ["ports", "allPorts"], "A rule to a target pool takes only portRange.");
  if (body.ipVersion === "IPV6") refuseFields(body, ["ipVersion"], "Target pools serve IPv4 only.");
  return { target: referenced(request, "target", body.target, "targetPools").selfLink };
}

function serviceOf(request: ApiRequest): BackendService {
  return referenced<BackendService>(request, "backendService", request.body.backendService, "backendServices");
}

function toService(request: ApiRequest, internal: boolean): object {
  const { body } = request;
  refuseFields(body, ["target"], "A rule to a backend service cannot have a target.");
  if (internal) refuseFields(body, ["portRange"], "An internal rule takes ports or allPorts.");
  checkOneOf("IPProtocol", String(body.IPProtocol), ["TCP", "UDP", "L3_DEFAULT"]);
  checkPorts(body);
  if (body.IPProtocol === "L3_DEFAULT" && !body.allPorts) {
    throw invalidField("resource.allPorts", "false", "An L3_DEFAULT rule must forward all ports.");
  }
  const service = serviceOf(request);
  const { selfLink, protocol, loadBalancingScheme } = service;
  const refuse = (why: string): Error => invalidField("resource.backendService", selfLink, why);
  checkUse(request, "regionBackendServices.use", service);
  if (parseLink(selfLink)?.scope !== request.scope) throw refuse("Must be in the rule's region.");
  if (loadBalancingScheme && (loadBalancingScheme === "INTERNAL") !== internal) {
    throw refuse("Must have the rule's load balancing scheme.");
  }
  if (protocol !== "UNSPECIFIED" && protocol !== body.IPProtocol) {
    throw invalidField("resource.IPProtocol", String(body.IPProtocol), "Must match the backend service's protocol.");
  }
  return { backendService: selfLink };
}

function checkPorts({ ports = [], portRange, allPorts }: RulePorts): void {
  if (ports.length > MAX_RULE_PORTS) {
    const why = `Too many ports specified. Maximum is ${MAX_RULE_PORTS}.`;
    throw invalidField(`resource.ports[${MAX_RULE_PORTS}]`, String(ports[MAX_RULE_PORTS]), why);
  }
  if ([ports.length > 0, portRange, allPorts].filter(Boolean).length !== 1) {
    throw invalidField("resource.ports", ports.join(), "Give exactly one of ports, portRange and allPorts.");
  }
  for (const text of portRange ? [portRange] : ports) {
    const { first, last } = portSpan(text);
    if (first >= 1 && first <= last && last <= 65_535) continue;
    throw invalidField(`resource.${portRange ? "portRange" : "ports"}`, text, "Ports run from 1 to 65535.");
  }
}

/** The IP that the rule asks for, if any, spelled as addresses spell it. */
function requestedIp({ body }: ApiRequest): string | undefined {
  if (body.IPAddress === undefined) return undefined;
  const text = String(body.IPAddress);
  const refuse = (why: string): Error => invalidField("resource.IPAddress", text, why);
  if (isIpv6(text) !== (body.ipVersion === "IPV6")) throw refuse("Must be of the family that ipVersion names.");
  if (!isIpv6(text)) return text;
  if (body.loadBalancingScheme !== "INTERNAL" && !text.endsWith("/96")) throw refuse("Must be a /96 IPv6 range.");
  return checkedIpv6(text.replace(/\/96$/, ""), "IPAddress");
}

function externalFrontend(request: ApiRequest): object {
  const { body } = request;
  const { networkTier = "PREMIUM" } = body;
  refuseFields(body, ["network"], "Can be set only on an internal rule.");
  if (body.allowGlobalAccess) refuseFields(body, ["allowGlobalAccess"], "Can be set only on an internal rule.");
  const ip = requestedIp(request);
  const refuse = (why: string): Error => invalidField("resource.IPAddress", String(body.IPAddress), why);
  const reserved = addressAt(request, ip);
  const address = reserved?.addressType === "EXTERNAL" ? reserved : undefined;
  checkSharing(body, rulesAt(request, ip), address);
  if (ip !== undefined && !address) {
    throw refuse(`The specified external IP address '${ip}' was not found in this region.`);
  }
  if (address && address.networkTier !== networkTier) {
    throw refuse("The network tier of the address and the rule must be the same.");
  }
  if (body.ipVersion !== "IPV6") {
    refuseFields(body, ["subnetwork"], "An external rule has a subnetwork only for IPv6.");
    return { IPAddress: ip ?? nextIp(request, EXTERNAL_POOL) };
  }
  checkOneOf("networkTier", networkTier, ["PREMIUM"]);
  if (address?.ipv6EndpointType === "VM") throw refuse("The address is reserved for VMs, not for load balancers.");
  return ipv6Frontend(request, "EXTERNAL", ip);
}

function internalFrontend(request: ApiRequest): object {
  const { body } = request;
  checkOneOf("networkTier", body.networkTier, ["PREMIUM"]);
  const network = referenced<Network>(request, "network", body.network, "networks");
  if ((serviceOf(request).fixedNetwork ?? network.selfLink) !== network.selfLink) {
    throw invalidField("resource.network", network.selfLink, "Must be the backend service's network.");
  }
  const ip = requestedIp(request);
  checkSharing(body, rulesAt(request, ip), addressAt(request, ip));
  if (body.ipVersion === "IPV6") return { network: network.selfLink, ...ipv6Frontend(request, "INTERNAL", ip) };
  const subnetwork = network.IPv4Range ? undefined : ordinarySubnetwork(request);
  const IPAddress = ipWithin(request, subnetwork?.ipCidrRange ?? network.IPv4Range ?? "", ip, "IPAddress");
  return { IPAddress, network: network.selfLink, subnetwork: subnetwork?.selfLink };
}

function ipv6Frontend(request: ApiRequest, scheme: "INTERNAL" | "EXTERNAL", ip: string | undefined): object {
  const { ipv6CidrRange, selfLink } = ipv6Subnetwork(request, scheme, request.body.subnetwork);
  return { IPAddress: `${ipWithin(request, ipv6CidrRange, ip, "IPAddress")}/96`, subnetwork: selfLink };
}
