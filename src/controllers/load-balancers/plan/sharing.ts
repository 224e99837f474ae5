import { lastSegment, pathOfUrl } from "../../../gce/names.ts";
import { serviceDescribedBy } from "../names.ts";
import { type ForwardingRule, rulesOverlap, schemeOf, SHARED_PURPOSE } from "../resources.ts";
import { usersAddressAt } from "./addresses.ts";
import { ruleInService, type Situation } from "./steps.ts";

export const MAX_INTERNAL_RULES_PER_IP = 10;

/** The paths of the other forwarding rules that use the user's address at this IP, whoever made them. */
export function otherUsersOf(situation: Situation, ip: string | null | undefined): string[] {
  const users = usersAddressAt(situation, ip)?.users ?? [];
  return users
    .filter((user) => user.includes("/forwardingRules/") && !lastSegment(user).startsWith(situation.paths.name))
    .map(pathOfUrl);
}

/** The forwarding rules of others that have this IP, or are about to. One may appear twice. */
export function neighbouringRules(situation: Situation, ip: string | null | undefined): ForwardingRule[] {
  if (!ip) return [];
  return [
    ...otherUsersOf(situation, ip).flatMap((path) => situation.existing<ForwardingRule>(path) ?? []),
    ...situation.neighboursAt(ip),
  ].filter(({ IPAddress }) => IPAddress === ip);
}

/** Why Compute would refuse this forwarding rule beside others on its IP. Checked before the old rule is deleted. */
export function conflictOf(situation: Situation, wanted: ForwardingRule): string | undefined {
  const ip = wanted.IPAddress;
  const others = neighbouringRules(situation, ip);
  const [first] = others;
  if (first === undefined) return undefined;

  if (schemeOf(wanted) === "internal") {
    if (usersAddressAt(situation, ip)?.purpose !== SHARED_PURPOSE) {
      return `${ip} is in use by ${ownerOf(first)}, and an internal IP can be shared only if its address has the purpose SHARED_LOADBALANCER_VIP. Choose another.`;
    }
    if (new Set(others.map(({ name }) => name)).size >= MAX_INTERNAL_RULES_PER_IP) {
      return `${ip} already has ${MAX_INTERNAL_RULES_PER_IP} forwarding rules, which is Compute's limit. Choose another.`;
    }
  }
  // Compute may not let the two designs share an external IP. That is worth a try, unless a serving rule must go first.
  const serving = ruleInService(situation);
  const isOtherDesign = (rule: ForwardingRule): boolean => Boolean(rule.target) !== Boolean(wanted.target);
  const otherDesign = serving?.IPAddress === ip && serving && isOtherDesign(serving) && others.find(isOtherDesign);
  if (otherDesign) {
    return `It shares ${ip} with ${ownerOf(otherDesign)}, and Compute may refuse two designs on one IP. Give one of them another IP before the move.`;
  }
  const rival = others.find((other) => rulesOverlap(other, wanted));
  return (
    rival &&
    `Its forwarding rule would take ${portsOf(wanted)} of ${ip}, and ${ownerOf(rival)} has ${portsOf(rival)}. Change the ports, or give one of them another IP.`
  );
}

function portsOf({ IPProtocol, portRange, ports }: ForwardingRule): string {
  const listed = portRange ?? ports?.join(",");
  return listed ? `${IPProtocol} ports ${listed}` : `all ${IPProtocol} ports`;
}

function ownerOf({ name, description }: ForwardingRule): string {
  const service = serviceDescribedBy(description);
  return service ? `Service ${service}` : `forwarding rule ${name}`;
}
