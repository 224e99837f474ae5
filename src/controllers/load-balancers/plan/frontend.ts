import { contains, parseRange } from "../../../config/ip-range.ts";
import { lastSegment, linkOf, pathOfUrl } from "../../../gce/names.ts";
import { describeService } from "../names.ts";
import { type Address, type ForwardingRule, sameLink } from "../resources.ts";
import { ServiceAnnotation } from "../services.ts";
import { serviceName, type Situation, type Step } from "./steps.ts";

/** The IP that a load balancer is to have, and where that lives. */
export interface Frontend {
  /** Undefined until Compute has picked one. */
  readonly ip: string | undefined;
  /** "none" is a legacy network, which has no internal addresses to reserve. */
  readonly keeper: "user" | "us" | "none";
  /** The IP is known only from the Service's status. */
  readonly fromStatus: boolean;
  readonly tier: string | undefined;
  readonly subnet: string | undefined;
}

/** Keeps the present IP unless an edit rules it out. A string is why no IP can be had. */
export function planFrontend(situation: Situation): Frontend | string {
  const { spec, paths, service, addresses } = situation;
  const internal = spec.scheme === "internal";
  const legacy = internal && situation.subnet.legacyNetwork;
  const found = situation.existing<ForwardingRule>(paths.rule);
  const rule = (found?.loadBalancingScheme === "INTERNAL") === internal ? found : undefined;
  const held = situation.existing<Address>(paths.address);
  const own = (held?.addressType === "INTERNAL") === internal ? held : undefined;
  const reservedAt = (ip: string | null | undefined): Address | undefined =>
    addresses.find(({ name, address }) => name !== paths.name && address === ip);
  const [statusIp] = service.statusIps;
  // With no rule, whichever address holds its IP is the record of what it was.
  const former = rule ?? own ?? (found ? undefined : reservedAt(statusIp));

  if (internal && situation.subnet.problem && (spec.subnetName || !former?.subnetwork)) return situation.subnet.problem;
  const tier = internal ? undefined : (spec.tier ?? former?.networkTier ?? "PREMIUM");
  const subnet = internal
    ? (situation.subnet.path ?? (former?.subnetwork ? pathOfUrl(former.subnetwork) : undefined))
    : undefined;
  const fits = ({ networkTier, subnetwork }: Address | ForwardingRule): boolean =>
    internal ? legacy || sameLink(subnetwork, subnet) : (networkTier ?? "PREMIUM") === tier;
  const frontend = (ip: string | null | undefined, fromStatus = false): Frontend => ({
    ip: ip ?? undefined,
    keeper: ip && reservedAt(ip) ? "user" : legacy ? "none" : "us",
    fromStatus,
    tier,
    subnet,
  });
  const current = [rule && fits(rule) ? rule.IPAddress : undefined, own && fits(own) ? own.address : undefined].filter(
    Boolean,
  );

  const named =
    spec.addressName === undefined
      ? undefined
      : addresses.find(({ name }) => name === spec.addressName && name !== paths.name);
  if (spec.addressName !== undefined && !named) {
    return `${ServiceAnnotation.addresses} names ${spec.addressName}, which is not an address that you reserved in ${situation.place.region}. Reserve it, or correct the name.`;
  }
  if (named && spec.requestedIp && named.address !== spec.requestedIp) {
    return `loadBalancerIP is ${spec.requestedIp}, but address ${named.name} is ${named.address}. Remove one of them.`;
  }
  const requested = named?.address ?? spec.requestedIp;
  if (requested) {
    const reserved = reservedAt(requested);
    if (current.includes(requested)) return frontend(requested);
    if (reserved) return objectionTo(reserved, fits(reserved), situation) ?? frontend(requested);
    const [range, host] = [situation.subnet.range ?? "", `${requested}/32`].map(parseRange);
    if (internal && range && host && !contains(range, host)) {
      return `loadBalancerIP ${requested} is outside the subnetwork's range, ${situation.subnet.range}. Give an IP inside it, or remove the field.`;
    }
    if (internal) return frontend(requested);
    return `loadBalancerIP ${requested} is neither reserved in ${situation.place.region} nor this load balancer's own in the ${tier} tier. Reserve an address and give that, or remove the field.`;
  }
  if (current.length > 0) return frontend(current[0]);
  const reserved = reservedAt(statusIp);
  const recoverable =
    !found &&
    statusIp &&
    statusIp !== situation.lostIp &&
    (!reserved || !objectionTo(reserved, fits(reserved), situation));
  return recoverable ? frontend(statusIp, true) : frontend(undefined);
}

function objectionTo(address: Address, fits: boolean, { spec, paths }: Situation): string | undefined {
  const internal = spec.scheme === "internal";
  const label = `Address ${address.name} (${address.address})`;
  if ((address.addressType === "INTERNAL") !== internal || address.address?.includes(":")) {
    return `${label} is not an ${spec.scheme} IPv4 address. Reserve one that is.`;
  }
  if (!fits && internal) {
    return `${label} is in subnetwork ${lastSegment(address.subnetwork ?? "")}. Name that in ${ServiceAnnotation.subnet}.`;
  }
  if (!fits) return `${label} is in the ${address.networkTier} tier. Set ${ServiceAnnotation.tier} to match.`;
  // Forwarding rules can share an external address, on different ports.
  const shareable = !internal || address.purpose === "SHARED_LOADBALANCER_VIP";
  const rival = address.users?.find(
    (user) => !sameLink(user, paths.rule) && !(shareable && user.includes("/forwardingRules/")),
  );
  return rival ? `${label} is in use by ${pathOfUrl(rival)}. Free it, or choose another.` : undefined;
}

/** Our address exists only while the rule is absent or about to be, as upstream's does. */
export function addressSteps(situation: Situation, frontend: Frontend, ruleChanges: boolean): Step[] {
  const { paths, spec } = situation;
  const path = paths.address;
  const { ip, keeper, tier, subnet, fromStatus } = frontend;
  const held = situation.existing<Address>(path);
  if (held && !ruleChanges) {
    return [{ kind: "delete", stage: "deleteBackends", path, why: "the forwarding rule holds the IP" }];
  }
  if (held && held.address === ip) return [];
  const free: Step[] = held
    ? [{ kind: "delete", stage: "freeAddress", path, why: `${held.address} is no longer the wanted IP` }]
    : [];
  if (!ruleChanges || keeper !== "us") return free;
  const where =
    spec.scheme === "internal"
      ? { addressType: "INTERNAL", subnetwork: subnet && linkOf(subnet) }
      : { networkTier: tier };
  const body = { description: describeService(serviceName(situation)), address: ip, ...where };
  const why = ip ? `to hold ${ip} while the forwarding rule is made` : "to get an IP";
  return [...free, { kind: "create", stage: "prepare", path, body, why, lostIp: fromStatus ? ip : undefined }];
}
