import { canonicalIp, ipFamily, parseCidr } from "../../runtime/cidr.ts";
import { quoted } from "../../config/messages.ts";
import { isResourceName } from "../../gce/names.ts";
import { type ServiceAnnotationKey, normalized, ServiceAnnotation } from "./annotations.ts";
import { chooseScheme, type Scheme } from "./scheme.ts";
import { Finalizer, type ServiceView, type ServiceSettings } from "./services.ts";

export const EVERYONE = "0.0.0.0/0";
export const MAX_SOURCE_RANGES = 5000;
const MAX_FIREWALL_PORT_ENTRIES = 100;
const KUBE_PROXY_HEALTH_PORT = 10256;

/** What the load balancer is today, if there is one. */
export interface PresentKind {
  readonly scheme: Scheme;
  readonly tier?: string | undefined;
}

export interface Sources {
  /** The IPv4 ones that could be read. */
  readonly ranges: readonly string[];
  /** "partial" when some entry is not a CIDR, and "misspelt" when they are under a key that nothing reads. */
  readonly reading: "whole" | "partial" | "misspelt";
}

/** A Service's settings, parsed. It describes a load balancer only when `problems` is empty. */
export interface LoadBalancerSpec {
  readonly scheme: Scheme;
  readonly protocol: string;
  /** In the Service's order. */
  readonly ports: readonly number[];
  readonly sources: Sources;
  readonly affinity: "NONE" | "CLIENT_IP";
  /** Whether it has a health check of its own, for `externalTrafficPolicy: Local`. */
  readonly local: boolean;
  readonly healthPort: number;
  readonly requestedIp: string | undefined;
  readonly addressName: string | undefined;
  readonly tier: string | undefined;
  readonly subnetName: string | undefined;
  readonly globalAccess: boolean;
  readonly sharesBackend: boolean;
  readonly mixedProtocols: boolean;
  /** Why the settings are invalid. Each message includes its fix. */
  readonly problems: readonly string[];
  /** Annotations that may be mistakes. An existing load balancer is maintained, but admits no more sources. */
  readonly ambiguities: readonly string[];
}

export function parseSpec(settings: ServiceSettings, present?: PresentKind): LoadBalancerSpec {
  const { annotations, loadBalancerIp, healthCheckNodePort } = settings;
  const { scheme, problem, ambiguity } = chooseScheme(settings, present?.scheme);
  const problems = problem ? [problem] : [];
  const ambiguities = ambiguity ? [ambiguity] : [];
  const internal = scheme === "internal";
  const ports = [...new Set(settings.ports.map(({ port }) => port))];
  const [protocol = "TCP", ...otherProtocols] = new Set(settings.ports.map((port) => port.protocol));
  if (otherProtocols.length > 0) problems.push("Mixed protocols are not supported. Use one Service for each protocol.");
  else if (protocol !== "TCP" && protocol !== "UDP") problems.push(`${protocol} is not supported. Use TCP or UDP.`);
  if (ports.length === 0) problems.push("It has no ports. Add one.");
  if (portRuns(ports).length > MAX_FIREWALL_PORT_ENTRIES) {
    problems.push(
      `A firewall rule holds at most ${MAX_FIREWALL_PORT_ENTRIES} ports or runs of ports. Split the Service.`,
    );
  }
  if (present === undefined && !settings.ipFamilies.includes("IPv4")) {
    problems.push("It is IPv6 only, and only IPv4 load balancers can be built. Add IPv4 to its ipFamilies.");
  }
  if (loadBalancerIp !== undefined && ipFamily(loadBalancerIp) !== 4) {
    problems.push(`loadBalancerIP cannot be ${quoted(loadBalancerIp)}. Give an IPv4 address.`);
  }

  const nameIn = (key: ServiceAnnotationKey): string | undefined => {
    const name = annotations[key]?.trim() || undefined;
    if (name === undefined || isResourceName(name)) return name;
    problems.push(`${key} cannot be ${quoted(name)}. Give one resource's name, without its project or region.`);
    return undefined;
  };
  const isTrue = (key: ServiceAnnotationKey): boolean => {
    const value = normalized(annotations[key]);
    if (!/^(|true|false)$/.test(value)) problems.push(`${key} cannot be ${quoted(value)}. Give true or false.`);
    return value === "true";
  };

  const local = healthCheckNodePort !== undefined;
  const parsed = {
    scheme,
    protocol,
    ports,
    sources: parseSources(settings, problems, ambiguities),
    affinity: settings.sessionAffinity === "ClientIP" ? "CLIENT_IP" : "NONE",
    local,
    healthPort: healthCheckNodePort ?? KUBE_PROXY_HEALTH_PORT,
    requestedIp: loadBalancerIp && canonicalIp(loadBalancerIp),
    addressName: nameIn(ServiceAnnotation.addresses),
    tier: internal ? undefined : parseTier(settings, present?.tier, problems, ambiguities),
    subnetName: internal ? (nameIn(ServiceAnnotation.subnet) ?? nameIn(ServiceAnnotation.internalSubnet)) : undefined,
    globalAccess: internal && isTrue(ServiceAnnotation.globalAccess),
    sharesBackend: internal && !local && (isTrue(ServiceAnnotation.share) || isTrue(ServiceAnnotation.alphaShare)),
    mixedProtocols: otherProtocols.length > 0,
  } as const;
  // Ambiguities are tolerated only for an existing load balancer, and a change of scheme would build a new one.
  return present?.scheme === scheme
    ? { ...parsed, problems, ambiguities }
    : { ...parsed, problems: [...problems, ...ambiguities], ambiguities: [] };
}

function parseTier(
  { annotations }: ServiceSettings,
  present: string | undefined,
  problems: string[],
  ambiguities: string[],
): string | undefined {
  const key = ServiceAnnotation.tier;
  const value = annotations[key];
  if (value === undefined) return undefined;
  const tier = normalized(value).toUpperCase();
  if (tier !== "PREMIUM" && tier !== "STANDARD") {
    problems.push(`${key} cannot be ${quoted(value)}. Give Premium or Standard.`);
    return undefined;
  }
  if (present === undefined || present === tier || value === "Premium" || value === "Standard") return tier;
  ambiguities.push(
    `${key} is ${quoted(value)}, but only an exact spelling changes the tier, and with it the IP. Give Premium or Standard.`,
  );
  return present;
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

/** Whether the Service's finalizers or annotations assign it to one of GKE's controllers. */
export function isHandedOff({ finalizers, settings }: ServiceView, scheme: Scheme): boolean {
  if (finalizers.includes(Finalizer[scheme])) return false;
  if (scheme === "internal") return finalizers.includes("gke.networking.io/l4-ilb-v2");
  return (
    settings.annotations[ServiceAnnotation.rbs] === "enabled" ||
    finalizers.some((name) => /^gke\.networking\.io\/l4-netlb-v[23]$/.test(name))
  );
}

function parseSources(settings: ServiceSettings, problems: string[], ambiguities: string[]): Sources {
  const key = ServiceAnnotation.sourceRanges;
  const annotated = settings.annotations[key]?.trim();
  const entries = settings.sourceRanges.length > 0 ? settings.sourceRanges : annotated ? annotated.split(",") : [];
  if (entries.length === 0) {
    const misspelt = settings.misspeltKeys.find(({ meant }) => meant === key);
    if (misspelt === undefined) return { ranges: [EVERYONE], reading: "whole" };
    ambiguities.push(`Nothing reads the annotation ${quoted(misspelt.key)}. Use ${key}, or loadBalancerSourceRanges.`);
    return { ranges: [EVERYONE], reading: "misspelt" };
  }
  const parsed = entries.map((entry) => parseCidr(entry.trim()));
  const bad = entries[parsed.indexOf(undefined)];
  // The load balancer is IPv4, and one firewall rule cannot mix the families.
  const ranges = [...new Set(parsed.flatMap((range) => (range?.family === 4 ? range.text : [])))];
  if (bad !== undefined) {
    problems.push(`The source range ${quoted(bad)} is not a CIDR. Give one such as 198.51.100.0/24.`);
  } else if (ranges.length === 0) {
    problems.push("No source range is IPv4, so nobody could reach this IPv4 load balancer. Add one.");
  } else if (ranges.length > MAX_SOURCE_RANGES) {
    problems.push(`A firewall rule holds at most ${MAX_SOURCE_RANGES} source ranges.`);
  }
  return { ranges, reading: bad === undefined ? "whole" : "partial" };
}
