import { canonicalIp, ipFamily, parseCidr } from "../../config/cidr.ts";
import { quoted } from "../../config/messages.ts";
import { isResourceName } from "../../gce/names.ts";
import { Finalizer, ServiceAnnotation, type ServiceView, type ServiceWishes } from "./services.ts";

const MAX_FIREWALL_PORT_ENTRIES = 100;
const MAX_SOURCE_RANGES = 5000;
const KUBE_PROXY_HEALTH_PORT = 10256;
const TIERS: ReadonlyMap<string | undefined, Tier> = new Map([
  ["Premium", "PREMIUM"],
  ["Standard", "STANDARD"],
]);

export type Scheme = "external" | "internal";
export type Tier = "PREMIUM" | "STANDARD";

/** A Service's wishes, parsed. It describes a load balancer only when `problems` is empty. */
export interface LoadBalancerSpec {
  readonly scheme: Scheme;
  readonly protocol: string;
  /** In the Service's order. */
  readonly ports: readonly number[];
  readonly sourceRanges: readonly string[];
  readonly affinity: "NONE" | "CLIENT_IP";
  /** Whether it has a health check of its own, for `externalTrafficPolicy: Local`. */
  readonly local: boolean;
  readonly healthPort: number;
  readonly requestedIp: string | undefined;
  readonly addressName: string | undefined;
  readonly tier: Tier | undefined;
  readonly subnetName: string | undefined;
  readonly globalAccess: boolean;
  readonly sharesBackend: boolean;
  readonly mixedProtocols: boolean;
  /** Each with its fix. */
  readonly problems: readonly string[];
}

export function parseSpec(wishes: ServiceWishes): LoadBalancerSpec {
  const { annotations, loadBalancerIp, healthCheckNodePort } = wishes;
  const problems: string[] = [];
  const internal = /^[Ii]nternal$/.test(
    annotations[ServiceAnnotation.type] ?? annotations[ServiceAnnotation.oldType] ?? "",
  );
  const ports = [...new Set(wishes.ports.map(({ port }) => port))];
  const [protocol = "TCP", ...otherProtocols] = new Set(wishes.ports.map((port) => port.protocol));
  if (otherProtocols.length > 0) problems.push("Mixed protocols are not supported. Use one Service for each protocol.");
  else if (protocol !== "TCP" && protocol !== "UDP") problems.push(`${protocol} is not supported. Use TCP or UDP.`);
  if (ports.length === 0) problems.push("It has no ports. Add one.");
  if (portRuns(ports).length > MAX_FIREWALL_PORT_ENTRIES) {
    problems.push(
      `A firewall rule holds at most ${MAX_FIREWALL_PORT_ENTRIES} ports or runs of ports. Split the Service.`,
    );
  }

  const tier = internal ? undefined : annotations[ServiceAnnotation.tier];
  if (tier !== undefined && !TIERS.has(tier)) {
    problems.push(`${ServiceAnnotation.tier} cannot be ${quoted(tier)}. Give Premium or Standard.`);
  }
  if (loadBalancerIp !== undefined && ipFamily(loadBalancerIp) !== 4) {
    problems.push(`loadBalancerIP cannot be ${quoted(loadBalancerIp)}. Give an IPv4 address.`);
  }
  const nameIn = (key: typeof ServiceAnnotation.subnet | typeof ServiceAnnotation.addresses): string | undefined => {
    const name = annotations[key]?.trim() || undefined;
    if (name === undefined || isResourceName(name)) return name;
    problems.push(`${key} cannot be ${quoted(name)}. Give one resource's name, without its project or region.`);
    return undefined;
  };

  const local = healthCheckNodePort !== undefined;
  return {
    scheme: internal ? "internal" : "external",
    protocol,
    ports,
    sourceRanges: parseSourceRanges(wishes, problems),
    affinity: wishes.sessionAffinity === "ClientIP" ? "CLIENT_IP" : "NONE",
    local,
    healthPort: healthCheckNodePort ?? KUBE_PROXY_HEALTH_PORT,
    requestedIp: loadBalancerIp && canonicalIp(loadBalancerIp),
    addressName: nameIn(ServiceAnnotation.addresses),
    tier: TIERS.get(tier),
    subnetName: internal ? nameIn(ServiceAnnotation.subnet) : undefined,
    globalAccess: internal && annotations[ServiceAnnotation.globalAccess] === "true",
    sharesBackend:
      internal &&
      !local &&
      [annotations[ServiceAnnotation.share], annotations[ServiceAnnotation.alphaShare]].includes("true"),
    mixedProtocols: otherProtocols.length > 0,
    problems,
  };
}

/** Sorted, with runs merged: 443, 80, 81 gives "80-81" and "443". */
export function portRuns(ports: readonly number[]): string[] {
  const runs: [first: number, last: number][] = [];
  for (const port of ports.toSorted((a, b) => a - b)) {
    const run = runs.at(-1);
    if (run && port <= run[1] + 1) run[1] = port;
    else runs.push([port, port]);
  }
  return runs.map(([first, last]) => (first === last ? `${first}` : `${first}-${last}`));
}

/** Whether the Service's own marks give it to one of GKE's controllers. */
export function isHandedOff({ finalizers, wishes }: ServiceView, scheme: Scheme): boolean {
  if (finalizers.includes(Finalizer[scheme])) return false;
  if (scheme === "internal") return finalizers.includes("gke.networking.io/l4-ilb-v2");
  return (
    wishes.annotations[ServiceAnnotation.rbs] === "enabled" ||
    finalizers.some((name) => /^gke\.networking\.io\/l4-netlb-v[23]$/.test(name))
  );
}

function parseSourceRanges({ sourceRanges, annotations }: ServiceWishes, problems: string[]): string[] {
  const annotated = annotations[ServiceAnnotation.sourceRanges]?.trim();
  const entries = sourceRanges.length > 0 ? sourceRanges : annotated ? annotated.split(",") : ["0.0.0.0/0"];
  const bad = entries.find((entry) => !parseCidr(entry.trim()));
  // The load balancer is IPv4, and one firewall rule cannot mix the families.
  const ranges = entries.flatMap((entry) => parseCidr(entry.trim()) ?? []).filter(({ family }) => family === 4);
  if (bad !== undefined) {
    problems.push(`The source range ${quoted(bad)} is not a CIDR. Give one such as 198.51.100.0/24.`);
  }
  // Compute reads an empty list as "everyone".
  else if (ranges.length === 0) {
    problems.push("No source range is IPv4, so nobody could reach this IPv4 load balancer. Add one.");
  } else if (ranges.length > MAX_SOURCE_RANGES) {
    problems.push(`A firewall rule holds at most ${MAX_SOURCE_RANGES} source ranges.`);
  }
  return [...new Set(ranges.map(({ text }) => text))];
}
