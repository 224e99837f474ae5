import ipaddr from "ipaddr.js";
import { memoize } from "../memoize.ts";
import type { ProjectFinder } from "../state/projects.ts";
import type { Resource } from "../state/resource.ts";
import { parseLink } from "../state/links.ts";
import { portSpan } from "../state/forwarding-rule.ts";
import type { Member } from "./members.ts";

export interface Packet {
  readonly source: string;
  /** The destination, which a passthrough load balancer leaves as it is. */
  readonly ip: string;
  readonly protocol: "TCP" | "UDP";
  readonly port: number;
  /** Where the client is. By default it is in the forwarding rule's own region. */
  readonly sourceRegion?: string;
}

interface PortEntry {
  readonly IPProtocol?: string;
  readonly ports?: readonly string[];
}

interface Firewall extends Resource {
  readonly network?: string;
  readonly direction?: string;
  readonly disabled?: boolean;
  readonly priority?: number;
  readonly sourceRanges?: readonly string[];
  readonly sourceTags?: readonly string[];
  readonly destinationRanges?: readonly string[];
  readonly targetTags?: readonly string[];
  readonly allowed?: readonly PortEntry[];
  readonly denied?: readonly PortEntry[];
}

type Range = ReturnType<typeof ipaddr.parseCIDR>;

const DEFAULT_PRIORITY = 1000;
const PROTOCOL_NUMBERS = { TCP: "6", UDP: "17" };

/** Tells, for any member, whether the firewall rules of its interface's network let this packet in. */
export function firewallFor(projects: ProjectFinder, packet: Packet): (member: Member) => boolean {
  const rulesByNetwork = new Map<string, Firewall[]>();
  return ({ vm, nic }) => {
    const network = nic?.network ?? "";
    const rules = rulesByNetwork.get(network) ?? ingressRules(projects, network, packet);
    rulesByNetwork.set(network, rules);
    const applying = rules.filter(
      ({ targetTags }) => !targetTags?.length || targetTags.some((tag) => vm.tags.items?.includes(tag)),
    );
    // A denial wins a tie. With no rule at all both sides are infinite, which gives the implied denial.
    return bestPriority(applying.filter((rule) => !denies(rule))) < bestPriority(applying.filter(denies));
  };
}

/** Whether each rule covers a packet. Tests ask about the same packets after every write, and a stored rule is frozen. */
const verdictsOn = memoize(() => new WeakMap<Firewall, boolean>());

/** On a Shared VPC these are in the host project. A rule that names no network is in its project's default one. */
function ingressRules(projects: ProjectFinder, networkLink: string, packet: Packet): Firewall[] {
  const network = parseLink(networkLink);
  const project = network && projects.find(network.project);
  if (!project) return [];
  const verdicts = verdictsOn(`${packet.source} ${packet.ip} ${packet.protocol} ${packet.port}`);
  return project
    .collection<Firewall>("global/firewalls")
    .items.filter((rule) => {
      const verdict = verdicts.get(rule);
      if (verdict !== undefined) return verdict;
      const applies = !rule.disabled && rule.direction !== "EGRESS" && covers(rule, packet);
      verdicts.set(rule, applies);
      return applies;
    })
    .filter((rule) => (parseLink(rule.network)?.name ?? project.network) === network.name);
}

function denies(rule: Firewall): boolean {
  return Boolean(rule.denied?.length);
}

function bestPriority(rules: readonly Firewall[]): number {
  return Math.min(...rules.map(({ priority = DEFAULT_PRIORITY }) => priority));
}

function covers(rule: Firewall, packet: Packet): boolean {
  const { sourceRanges = [], sourceTags = [], destinationRanges = [] } = rule;
  const fromAnywhere = sourceRanges.length === 0 && sourceTags.length === 0;
  return (
    ((denies(rule) ? rule.denied : rule.allowed) ?? []).some((entry) => coversPort(entry, packet)) &&
    (destinationRanges.length === 0 || isInAny(packet.ip, destinationRanges)) &&
    isInAny(packet.source, fromAnywhere ? ["0.0.0.0/0"] : sourceRanges)
  );
}

function coversPort({ IPProtocol = "all", ports = [] }: PortEntry, { protocol, port }: Packet): boolean {
  if (!["ALL", protocol, PROTOCOL_NUMBERS[protocol]].includes(IPProtocol.toUpperCase())) return false;
  return ports.length === 0 || ports.map(portSpan).some(({ first, last }) => first <= port && port <= last);
}

/** Tests ask about thousands of packets after each write, and parsing would be most of the work. */
const parsed = memoize((range: string): Range =>
  ipaddr.parseCIDR(range.includes("/") ? range : `${range}/${range.includes(":") ? 128 : 32}`),
);

function isInAny(ip: string, ranges: readonly string[]): boolean {
  const [address] = parsed(ip);
  return ranges.some((range) => {
    const [base, length] = parsed(range);
    return base.kind() === address.kind() && address.match(base, length);
  });
}
