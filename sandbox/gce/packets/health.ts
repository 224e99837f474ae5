import ipaddr from "ipaddr.js";
import type { ForwardingRule } from "../state/forwarding-rule.ts";
import { frontendIp, isIpv6 } from "../state/ip.ts";
import { resourceAt } from "../state/links.ts";
import type { ProjectFinder } from "../state/projects.ts";
import type { Resource } from "../state/resource.ts";
import { firewallFor } from "./firewall.ts";
import { type Backend, canReceive, type Member } from "./members.ts";

export interface Probe {
  /** The VM's name. */
  readonly vm: string;
  /** The forwarding rule's IP, to which probes are addressed. */
  readonly ip: string;
  readonly port: number;
  readonly path: string;
}

export interface ProbeAnswer {
  readonly healthy: boolean;
  /** The header `X-Load-Balancing-Endpoint-Weight`. */
  readonly weight?: number;
}

/** No answer stands for a healthy one with no weight. */
export type ProbeAnswers = (probe: Probe) => ProbeAnswer | undefined;

/** Only a weighted backend service has weights. Where there is an error, the weight is 0. */
export interface Health extends ProbeAnswer {
  readonly weightError?: "UNAVAILABLE_WEIGHT" | "MISSING_WEIGHT" | "INVALID_WEIGHT";
}

interface CheckTarget {
  readonly port?: number;
  readonly requestPath?: string;
}

interface HealthCheck extends Resource, CheckTarget {
  readonly httpHealthCheck?: CheckTarget;
  readonly tcpHealthCheck?: CheckTarget;
}

const DEFAULT_CHECK_PORT = 80;
const MAX_WEIGHT = 1000;
const HEALTHY: ProbeAnswer = { healthy: true };
const POOL_PROBERS = endsOf("35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22");
const EXTERNAL_PROBERS = { ipv4: endsOf("35.191.0.0/16", "209.85.204.0/22"), ipv6: endsOf("2600:1901:8001::/48") };
const INTERNAL_PROBERS = { ipv4: endsOf("35.191.0.0/16", "130.211.0.0/22"), ipv6: endsOf("2600:2d00:1:b029::/64") };

/** Tells, for any member of the backend, what the probes that are addressed to this rule's IP find. */
export function healthFor(
  projects: ProjectFinder,
  answers: ProbeAnswers,
  rule: ForwardingRule,
  backend: Backend,
): (member: Member) => Health {
  const ip = frontendIp(rule.IPAddress ?? "");
  const check = resourceAt<HealthCheck>(projects, backend.healthChecks?.[0]);
  if (!check) return (member) => ({ healthy: canReceive(member, isIpv6(ip)) });
  const { port = DEFAULT_CHECK_PORT, requestPath: path = "/" } = check.httpHealthCheck ?? check.tcpHealthCheck ?? check;
  const firewalls = probersOf(rule).map((source) => firewallFor(projects, { source, ip, protocol: "TCP", port }));
  return (member) => {
    const arrives = canReceive(member, isIpv6(ip)) && firewalls.every((admits) => admits(member));
    const answer = arrives ? (answers({ vm: member.vm.name, ip, port, path }) ?? HEALTHY) : undefined;
    return backend.localityLbPolicy === "WEIGHTED_MAGLEV" ? weighted(answer) : { healthy: answer?.healthy ?? false };
  };
}

function weighted(answer: ProbeAnswer | undefined): Health {
  if (!answer) return { healthy: false, weight: 0, weightError: "UNAVAILABLE_WEIGHT" };
  const { healthy, weight } = answer;
  if (weight === undefined) return { healthy, weight: 0, weightError: "MISSING_WEIGHT" };
  return weight >= 0 && weight <= MAX_WEIGHT ? answer : { healthy, weight: 0, weightError: "INVALID_WEIGHT" };
}

function probersOf({ backendService, loadBalancingScheme, IPAddress }: ForwardingRule): readonly string[] {
  if (!backendService) return POOL_PROBERS;
  const probers = loadBalancingScheme === "INTERNAL" ? INTERNAL_PROBERS : EXTERNAL_PROBERS;
  return isIpv6(IPAddress) ? probers.ipv6 : probers.ipv4;
}

/** A probe may come from anywhere in the probers' ranges, so both ends of each range are tried. */
function endsOf(...ranges: string[]): string[] {
  return ranges.flatMap((range) => {
    const family = isIpv6(range) ? ipaddr.IPv6 : ipaddr.IPv4;
    return [family.networkAddressFromCIDR(range), family.broadcastAddressFromCIDR(range)].map(String);
  });
}
