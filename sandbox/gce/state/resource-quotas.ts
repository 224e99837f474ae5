import { statusError } from "../http/errors.ts";
import type { ForwardingRule } from "./forwarding-rule.ts";
import { parseLink } from "./links.ts";
import { type Project, regionOf } from "./project.ts";
import { lastSegment, type Resource } from "./resource.ts";

/** The collections that count against each quota, across the whole project. */
const COUNTED = {
  BACKEND_SERVICES: ["backendServices"],
  FIREWALLS: ["firewalls"],
  FORWARDING_RULES: ["forwardingRules"],
  HEALTH_CHECKS: ["healthChecks", "httpHealthChecks"],
  INSTANCE_GROUPS: ["instanceGroups"],
  ROUTES: ["routes"],
  STATIC_ADDRESSES: ["addresses"],
  TARGET_POOLS: ["targetPools"],
} as const;

/** Quotas that each region or network has to itself. `place` is undefined for a resource that does not count. */
const LOCAL = {
  NETWORK_ENDPOINT_GROUPS: { collection: "networkEndpointGroups", place: inRegion },
  EXTERNAL_NETWORK_LB_FORWARDING_RULES: {
    collection: "forwardingRules",
    place: (rule: ForwardingRule) => (rule.loadBalancingScheme === "INTERNAL" ? undefined : inRegion(rule)),
  },
  INTERNAL_FORWARDING_RULES_PER_NETWORK: {
    collection: "forwardingRules",
    place: ({ loadBalancingScheme, network = "" }: ForwardingRule) =>
      loadBalancingScheme === "INTERNAL" ? `in network ${lastSegment(network)}` : undefined,
  },
};

export type ResourceQuota = keyof typeof COUNTED;

export interface QuotaReport {
  readonly metric: string;
  readonly limit: number;
  readonly usage: number;
}

/** The project-wide limits that are set, as `projects.get` shows them. */
export function quotaReports(project: Project): QuotaReport[] {
  return [...project.resourceQuotas]
    .filter(([metric]) => !(metric in LOCAL))
    .map(([metric, limit]) => ({ metric, limit, usage: usageOf(project, metric) }));
}

/** Throws Compute's 403 unless there is room for one more. */
export function checkResourceQuota(project: Project, metric: ResourceQuota): void {
  const limit = project.resourceQuotas.get(metric);
  if (limit !== undefined && usageOf(project, metric) >= limit) {
    throw statusError(403, "quotaExceeded", `Quota '${metric}' exceeded. Limit: ${limit}.0 globally.`);
  }
}

/** Throws Compute's 403 unless the new resource's region or network has room for it. */
export function checkLocalQuotas(project: Project, resource: Resource): void {
  for (const [metric, { collection, place }] of Object.entries(LOCAL)) {
    const limit = project.resourceQuotas.get(metric);
    if (limit === undefined || parseLink(resource.selfLink)?.collection !== collection) continue;
    const here = place(resource);
    if (here && project.everywhere(collection).filter((other) => place(other) === here).length >= limit) {
      throw statusError(403, "quotaExceeded", `Quota '${metric}' exceeded. Limit: ${limit}.0 ${here}.`);
    }
  }
}

function inRegion({ selfLink }: Resource): string {
  const [kind, name = ""] = parseLink(selfLink)?.scope.split("/") ?? [];
  return `in region ${kind === "zones" ? regionOf(name) : name}`;
}

function usageOf(project: Project, metric: string): number {
  const collections: readonly string[] = COUNTED[metric as ResourceQuota] ?? [];
  return collections.reduce((sum, collection) => sum + project.everywhere(collection).length, 0);
}
