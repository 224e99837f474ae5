import { ipFamily } from "../../../runtime/cidr.ts";
import { contains, parseRange } from "../../../runtime/ip-range.ts";
import { lastSegment, pathOfUrl } from "../../../gce/names.ts";
import { ServiceAnnotation } from "../annotations.ts";
import { type Address, type ForwardingRule, sameLink, schemeOf } from "../resources.ts";
import { holdsOf, usersAddressAt, usersAddressNamed } from "./addresses.ts";
import { type Frontend, ruleInService, type Situation } from "./steps.ts";

/** What the cases below decide from. */
interface Context extends Situation {
  readonly placement: Pick<Frontend, "tier" | "subnet">;
  /** Whether the resource has the wanted scheme, and the wanted tier or subnetwork. */
  fits(resource: Address | ForwardingRule): boolean;
}

/** An IP, or why none can be had. Undefined leaves the decision to the next case. */
type Decision = { readonly ip: string | null | undefined; readonly fromStatus?: true } | string | undefined;

/** The first case that applies decides. When none does, the load balancer gets a new IP. */
const CASES: readonly ((context: Context) => Decision)[] = [
  addressThatTheServiceNames,
  ipThatTheServiceRequests,
  ipOfTheForwardingRule,
  ipThatWeHold,
  ipInTheStatus,
  usersAddressUnderTheRulesName,
];

/** Chooses the load balancer's IP, or returns a message that says why it can have none. */
export function planFrontend(situation: Situation): Frontend | string {
  const { spec, history } = situation;
  const placement = placementOf(situation);
  if (typeof placement === "string") return placement;
  const legacy = spec.scheme === "internal" && situation.subnet.legacyNetwork;
  const fits: Context["fits"] = (resource) =>
    schemeOf(resource) === spec.scheme &&
    (spec.scheme === "internal"
      ? legacy || sameLink(resource.subnetwork, placement.subnet)
      : (resource.networkTier ?? "PREMIUM") === placement.tier);

  const context = { ...situation, placement, fits };
  const decision = CASES.reduce<Decision>((earlier, decide) => earlier ?? decide(context), undefined);
  if (typeof decision === "string") return decision;
  const ip = decision?.ip ?? undefined;
  const unheld = legacy || (history.ruleFirst && ruleInService(situation) === undefined);
  const reservedBy = unheld ? "none" : usersAddressAt(situation, ip) ? "user" : "us";
  return { ip, reservedBy, fromStatus: decision?.fromStatus ?? false, ...placement };
}

/** A tier or subnetwork that nothing names stays as it is, since a change would cost the IP. */
function placementOf(situation: Situation): Context["placement"] | string {
  const { spec, subnet, service } = situation;
  const rule = ruleInService(situation);
  const inStatus = rule ? undefined : usersAddressAt(situation, service.statusIps[0]);
  const former = [rule, ...holdsOf(situation).values(), inStatus].find(
    (each) => each && schemeOf(each) === spec.scheme,
  );
  if (spec.scheme === "external") return { tier: spec.tier ?? former?.networkTier ?? "PREMIUM", subnet: undefined };

  const requested = usersAddressNamed(situation, spec.addressName) ?? usersAddressAt(situation, spec.requestedIp);
  const present = subnet.named ? undefined : (requested?.subnetwork ?? former?.subnetwork);
  const path = present ? pathOfUrl(present) : subnet.path;
  return path === undefined && subnet.problem ? subnet.problem : { tier: undefined, subnet: path };
}

function addressThatTheServiceNames(context: Context): Decision {
  const { addressName, requestedIp } = context.spec;
  if (addressName === undefined) return undefined;
  const address = usersAddressNamed(context, addressName);
  if (address === undefined) {
    return `${ServiceAnnotation.addresses} names ${addressName}, which is not an address that you reserved in ${context.place.region}. Reserve it, or correct the name.`;
  }
  if (requestedIp && address.address !== requestedIp) {
    return `loadBalancerIP is ${requestedIp}, but address ${addressName} is ${address.address}. Remove one of them.`;
  }
  return isOursAlready(context, address.address) ? { ip: address.address } : usable(address, context);
}

function ipThatTheServiceRequests(context: Context): Decision {
  const { spec, subnet, placement, place } = context;
  const ip = spec.requestedIp;
  if (ip === undefined) return undefined;
  if (isOursAlready(context, ip)) return { ip };
  const reserved = usersAddressAt(context, ip);
  if (reserved) return usable(reserved, context);
  if (spec.scheme === "external") {
    return `loadBalancerIP ${ip} is neither reserved in ${place.region} nor this load balancer's own in the ${placement.tier} tier. Reserve an address and give that, or remove the field.`;
  }
  const [range, host] = [subnet.range ?? "", `${ip}/32`].map(parseRange);
  if (range && host && sameLink(subnet.path, placement.subnet) && !contains(range, host)) {
    return `loadBalancerIP ${ip} is outside the subnetwork's range, ${subnet.range}. Give an IP inside it, or remove the field.`;
  }
  return { ip };
}

function ipOfTheForwardingRule({ existing, paths, fits }: Context): Decision {
  const rule = existing<ForwardingRule>(paths.rule);
  return rule && fits(rule) ? { ip: rule.IPAddress } : undefined;
}

/** An address of ours that has no forwarding rule is left from an interrupted creation or replacement. */
function ipThatWeHold(context: Context): Decision {
  const holds = [...holdsOf(context).values()].filter(context.fits);
  const hold = holds.find(({ address }) => address === context.service.statusIps[0]) ?? holds[0];
  return hold && { ip: hold.address };
}

/** When the forwarding rule is gone, a user's address may still have its IP, or Compute may let us reserve it again. */
function ipInTheStatus(context: Context): Decision {
  const { service, existing, paths, history } = context;
  const [ip] = service.statusIps;
  if (!ip || ip === history.lostIp || existing(paths.rule)) return undefined;
  if (history.previousRule && !context.fits(history.previousRule)) return undefined;
  const reserved = usersAddressAt(context, ip);
  const heldElsewhere = [...holdsOf(context).values()].some(({ address }) => address === ip);
  return heldElsewhere || (reserved && objectionTo(reserved, context)) ? undefined : { ip, fromStatus: true };
}

/** Upstream adopts an address that is named like the forwarding rule, so a user may have reserved it on purpose. */
function usersAddressUnderTheRulesName(context: Context): Decision {
  const address = usersAddressNamed(context, context.paths.name);
  return address && !objectionTo(address, context) ? { ip: address.address } : undefined;
}

function isOursAlready(context: Context, ip: string | null | undefined): boolean {
  const rule = context.existing<ForwardingRule>(context.paths.rule);
  const holders = [...holdsOf(context).values()].filter(({ address }) => address === ip);
  return [...holders, ...(rule && rule.IPAddress === ip ? [rule] : [])].some(context.fits);
}

function usable(address: Address, context: Context): Decision {
  return objectionTo(address, context) ?? { ip: address.address };
}

/** Why the Service cannot use this address. Other forwarding rules on it are checked by `conflictOf` instead. */
function objectionTo(address: Address, { spec, fits, family = 4 }: Context): string | undefined {
  const label = `Address ${address.name} (${address.address})`;
  if (schemeOf(address) !== spec.scheme || ipFamily(address.address ?? "") !== family) {
    return `${label} is not an ${spec.scheme} IPv${family} address. Reserve one that is.`;
  }
  if (!fits(address) && spec.scheme === "internal") {
    return `${label} is in subnetwork ${lastSegment(address.subnetwork ?? "")}. Name that in ${ServiceAnnotation.subnet}.`;
  }
  if (!fits(address)) return `${label} is in the ${address.networkTier} tier. Set ${ServiceAnnotation.tier} to match.`;
  const rival = address.users?.find((user) => !user.includes("/forwardingRules/"));
  return rival && `${label} is in use by ${pathOfUrl(rival)}. Free it, or choose another.`;
}
