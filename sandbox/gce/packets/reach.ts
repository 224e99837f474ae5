import ipaddr from "ipaddr.js";
import { memoize } from "../memoize.ts";
import { type ForwardingRule, portSpansOf } from "../state/forwarding-rule.ts";
import { frontendIp, isIpv6 } from "../state/ip.ts";
import { parseLink, resourceAt } from "../state/links.ts";
import type { Projects } from "../state/projects.ts";
import { firewallFor, type Packet } from "./firewall.ts";
import { type Health, healthFor, type ProbeAnswers } from "./health.ts";
import { type Backend, canReceive, type Member, membersOf } from "./members.ts";

/** An internal backend service accepts more VMs than this without an error, and sends them nothing. */
const MOST_SERVED_VMS = 250;
const MOST_SERVED_VMS_WITH_SUBSETTING = 2000;

const isPrivate = memoize((source) => ["private", "uniqueLocal"].includes(ipaddr.parse(source).range()));

/** The sorted names of the VMs that a packet to a load balancer's IP can arrive at. */
export function reach(projects: Projects, answers: ProbeAnswers, packet: Packet): string[] {
  if (isIpv6(packet.source) !== isIpv6(packet.ip)) return [];
  const members = matchingRules(projects, packet)
    .filter((rule) => acceptsSource(rule, packet))
    .flatMap((rule) => reachedThrough(projects, answers, rule, packet));
  return [...new Set(members.map(({ vm }) => vm))].map(({ name }) => name).toSorted();
}

/** An `L3_DEFAULT` rule takes only what no other rule on its IP matches. */
function matchingRules(projects: Projects, { ip, protocol, port }: Packet): ForwardingRule[] {
  const destination = frontendIp(ip);
  const rules = [...projects.all]
    .flatMap((project) => project.everywhere<ForwardingRule>("forwardingRules"))
    .filter(({ IPAddress = "" }) => (isIpv6(ip) ? frontendIp(IPAddress) : IPAddress) === destination);
  const exact = rules.filter(
    (rule) =>
      (rule.IPProtocol ?? "TCP") === protocol &&
      portSpansOf(rule).some(({ first, last }) => first <= port && port <= last),
  );
  return exact.length > 0 ? exact : rules.filter(({ IPProtocol }) => IPProtocol === "L3_DEFAULT");
}

function acceptsSource(rule: ForwardingRule, { source, sourceRegion }: Packet): boolean {
  if (rule.loadBalancingScheme !== "INTERNAL") return true;
  const sameRegion = sourceRegion === undefined || parseLink(rule.selfLink)?.scope === `regions/${sourceRegion}`;
  return isPrivate(source) && (sameRegion || rule.allowGlobalAccess === true);
}

function reachedThrough(projects: Projects, answers: ProbeAnswers, rule: ForwardingRule, packet: Packet): Member[] {
  const backend = resourceAt<Backend>(projects, rule.backendService ?? rule.target);
  if (!backend) return [];
  const members = membersOf(projects, backend)
    .slice(0, mostServed(rule, backend))
    .filter((member) => canReceive(member, isIpv6(packet.ip)));
  const admitted = new Set(members.filter(firewallFor(projects, packet)));
  // Tests mostly ask about packets that the firewall drops, and judging health is most of the work.
  if (admitted.size === 0) return [];
  const ranks = members.map(healthFor(projects, answers, rule, backend)).map(rank);
  const best = Math.max(...ranks);
  return members.filter((member, index) => ranks[index] === best && admitted.has(member));
}

function mostServed({ backendService, loadBalancingScheme }: ForwardingRule, { subsetting }: Backend): number {
  if (!backendService || loadBalancingScheme !== "INTERNAL") return Infinity;
  return subsetting?.policy === "CONSISTENT_HASH_SUBSETTING" ? MOST_SERVED_VMS_WITH_SUBSETTING : MOST_SERVED_VMS;
}

/**
 * Only the members of the highest rank get traffic, so if none is healthy all of them do.
 * An unhealthy VM with weight outranks a healthy one with none.
 */
function rank({ healthy, weight = 0 }: Health): number {
  return (weight > 0 ? 2 : 0) + (healthy ? 1 : 0);
}
