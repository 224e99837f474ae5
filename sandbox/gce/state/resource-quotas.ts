import { statusError } from "../http/errors.ts";
import type { Project } from "./project.ts";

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

export type ResourceQuota = keyof typeof COUNTED;

export interface QuotaReport {
  readonly metric: string;
  readonly limit: number;
  readonly usage: number;
}

/** The limits that are set, as `projects.get` shows them. */
export function quotaReports(project: Project): QuotaReport[] {
  return [...project.resourceQuotas].map(([metric, limit]) => ({ metric, limit, usage: usageOf(project, metric) }));
}

/** Throws Compute's 403 unless there is room for one more. */
export function checkResourceQuota(project: Project, metric: ResourceQuota): void {
  const limit = project.resourceQuotas.get(metric);
  if (limit !== undefined && usageOf(project, metric) >= limit) {
    throw statusError(403, "quotaExceeded", `Quota '${metric}' exceeded. Limit: ${limit}.0 globally.`);
  }
}

function usageOf(project: Project, metric: string): number {
  const collections: readonly string[] = COUNTED[metric as ResourceQuota] ?? [];
  return collections.reduce((sum, collection) => sum + project.everywhere(collection).length, 0);
}
