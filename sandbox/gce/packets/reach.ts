import ipaddr from "ipaddr.js";
import { type ForwardingRule, portSpansOf } from "../state/forwarding-rule.ts";
import type { Instance } from "../state/instance.ts";
import { parseLink, resourceAt } from "../state/links.ts";
import type { Projects } from "../state/projects.ts";
import type { Resource } from "../state/resource.ts";
import { firewallFor, type Packet } from "./firewall.ts";

/** A target pool, a backend service or an instance group. */
interface Backend extends Resource {
  readonly instances?: readonly string[];
  readonly backends?: readonly { readonly group?: string }[];
  readonly healthChecks?: readonly string[];
}

interface HealthCheck extends Resource {
  readonly port?: number;
  readonly httpHealthCheck?: { readonly port?: number };
  readonly tcpHealthCheck?: { readonly port?: number };
}

/** A backend service accepts more VMs than this without an error, and sends them nothing. */
const MOST_SERVED_VMS = 250;
const DEFAULT_CHECK_PORT = 80;
const POOL_PROBERS = endsOf(["35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"]);
const INTERNAL_PROBERS = endsOf(["35.191.0.0/16", "130.211.0.0/22"]);

/** The sorted names of the VMs that a packet to a load balancer's IP can arrive at. */
export function reach(projects: Projects, packet: Packet): string[] {
  const vms = [...projects.all]
    .flatMap((project) => project.everywhere<ForwardingRule>("forwardingRules"))
    .filter((rule) => forwards(rule, packet))
    .flatMap((rule) => servingVms(projects, rule, packet.ip))
    .filter(firewallFor(projects, packet));
  return [...new Set(vms)].map(({ name }) => name).toSorted();
}

function forwards(rule: ForwardingRule, { source, ip, protocol, port, sourceRegion }: Packet): boolean {
  if (rule.IPAddress !== ip || (rule.IPProtocol ?? "TCP") !== protocol) return false;
  if (!portSpansOf(rule).some(({ first, last }) => first <= port && port <= last)) return false;
  if (rule.loadBalancingScheme !== "INTERNAL") return true;
  const sameRegion = sourceRegion === undefined || parseLink(rule.selfLink)?.scope === `regions/${sourceRegion}`;
  return ipaddr.parse(source).range() === "private" && (sameRegion || rule.allowGlobalAccess === true);
}

function servingVms(projects: Projects, rule: ForwardingRule, ip: string): Instance[] {
  const backend = resourceAt<Backend>(projects, rule.backendService ?? rule.target);
  if (!backend) return [];
  const running = membersOf(projects, backend)
    .flatMap((link) => resourceAt<Instance>(projects, link) ?? [])
    .filter(({ status }) => status === "RUNNING");
  const probes = probesOf(projects, backend, rule.backendService ? INTERNAL_PROBERS : POOL_PROBERS, ip);
  const firewalls = probes.map((probe) => firewallFor(projects, probe));
  const healthy = running.filter((vm) => firewalls.every((admits) => admits(vm)));
  // Compute would rather send traffic to unhealthy VMs than drop all of it.
  return healthy.length > 0 ? healthy : running;
}

function membersOf(projects: Projects, { instances = [], backends }: Backend): readonly string[] {
  if (!backends) return instances;
  const members = backends.flatMap(({ group }) => resourceAt<Backend>(projects, group)?.instances ?? []);
  return [...new Set(members)].slice(0, MOST_SERVED_VMS);
}

function probesOf(projects: Projects, backend: Backend, probers: readonly string[], ip: string): Packet[] {
  const check = resourceAt<HealthCheck>(projects, backend.healthChecks?.[0]);
  if (!check) return [];
  const port = (check.httpHealthCheck ?? check.tcpHealthCheck ?? check).port ?? DEFAULT_CHECK_PORT;
  return probers.map((source) => ({ source, ip, protocol: "TCP", port }));
}

/** A probe may come from anywhere in the probers' ranges, so both ends of each range are tried. */
function endsOf(ranges: readonly string[]): string[] {
  return ranges
    .flatMap((range) => [ipaddr.IPv4.networkAddressFromCIDR(range), ipaddr.IPv4.broadcastAddressFromCIDR(range)])
    .map(String);
}
