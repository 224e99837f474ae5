import { pathOfUrl } from "../../../gce/names.ts";
import { serviceDescribedBy } from "../names.ts";
import { type ForwardingRule, forwardedPorts, sameLink, schemeOf } from "../resources.ts";
import { usersAddressAt } from "./addresses.ts";
import type { Situation } from "./steps.ts";

const MAX_INTERNAL_RULES_PER_IP = 10;

/** The paths of the other forwarding rules that use the user's address at this IP, whoever made them. */
export function otherUsersOf(situation: Situation, ip: string | null | undefined): string[] {
  const users = usersAddressAt(situation, ip)?.users ?? [];
  return users
    .filter((user) => user.includes("/forwardingRules/") && !sameLink(user, situation.paths.rule))
    .map(pathOfUrl);
}

/** Why Compute would refuse this forwarding rule beside others on its IP. Checked before the old rule is deleted. */
export function conflictOf(situation: Situation, wanted: ForwardingRule): string | undefined {
  const ip = wanted.IPAddress;
  if (!ip) return undefined;
  const others = [
    ...otherUsersOf(situation, ip).flatMap((path) => situation.existing<ForwardingRule>(path) ?? []),
    ...situation.neighboursAt(ip),
  ].filter(({ IPAddress }) => IPAddress === ip);
  const [first] = others;
  if (first === undefined) return undefined;

  if (schemeOf(wanted) === "internal") {
    if (usersAddressAt(situation, ip)?.purpose !== "SHARED_LOADBALANCER_VIP") {
      return `${ip} is in use by ${ownerOf(first)}, and an internal IP can be shared only if its address has the purpose SHARED_LOADBALANCER_VIP. Choose another.`;
    }
    if (new Set(others.map(({ name }) => name)).size >= MAX_INTERNAL_RULES_PER_IP) {
      return `${ip} already has ${MAX_INTERNAL_RULES_PER_IP} forwarding rules, which is Compute's limit. Choose another.`;
    }
  }
  const rival = others.find((other) => other.IPProtocol === wanted.IPProtocol && overlap(other, wanted));
  return (
    rival &&
    `Its forwarding rule would take ${portsOf(wanted)} of ${ip}, and ${ownerOf(rival)} has ${portsOf(rival)}. Change the ports, or give one of them another IP.`
  );
}

function overlap(a: ForwardingRule, b: ForwardingRule): boolean {
  return forwardedPorts(a).some(([first, last]) => forwardedPorts(b).some(([from, to]) => first <= to && from <= last));
}

function portsOf({ IPProtocol, portRange, ports }: ForwardingRule): string {
  const listed = portRange ?? ports?.join(",");
  return listed ? `${IPProtocol} ports ${listed}` : `all ${IPProtocol} ports`;
}

function ownerOf({ name, description }: ForwardingRule): string {
  const service = serviceDescribedBy(description);
  return service ? `Service ${service}` : `forwarding rule ${name}`;
}
