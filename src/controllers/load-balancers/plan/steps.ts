import type { Backends } from "../backends.ts";
import type { Paths, Place } from "../names.ts";
import type { Address } from "../resources.ts";
import type { ServiceView } from "../services.ts";
import type { LoadBalancerSpec } from "../spec.ts";

/** Steps of one stage are independent. A stage starts only when the earlier ones have nothing left to do. */
export const STAGES = [
  "freeAddress",
  /** The IP is held before anything that could lose it. */
  "prepare",
  /** Source ranges are in force before traffic is. */
  "build",
  "deleteRule",
  "detachBackend",
  "rebuildBackend",
  "createRule",
  "deleteBackends",
  "deleteChecks",
  "deleteCheckFirewalls",
] as const;

export type Stage = (typeof STAGES)[number];

export type Action =
  /** `lostIp` may no longer be ours to reserve, in which case another is taken. */
  | { readonly kind: "create"; readonly body: object; readonly lostIp?: string | undefined }
  /** "patch" sends the wanted fields; "update" sends the whole resource as read, with our changes. */
  | { readonly kind: "patch" | "update"; readonly body: object }
  /** A shared resource that turns out to be in use is kept. */
  | { readonly kind: "delete"; readonly shared?: boolean }
  | { readonly kind: "addHealthCheck" | "removeHealthCheck"; readonly check: string }
  | { readonly kind: "addMembers" | "removeMembers"; readonly members: readonly string[] };

export type Step = Action & {
  readonly stage: Stage;
  readonly path: string;
  /** What differs, for people. */
  readonly why: string;
};

/** All that a plan depends on. */
export interface Situation {
  readonly service: ServiceView;
  readonly spec: LoadBalancerSpec;
  readonly place: Place;
  readonly paths: Paths;
  readonly backends: Backends;
  /** For an internal load balancer. `path` is undefined when nothing says which subnetwork to use. */
  readonly subnet: {
    readonly legacyNetwork: boolean;
    readonly path: string | undefined;
    readonly range?: string | undefined;
    readonly problem?: string;
  };
  readonly managesFirewalls: boolean;
  /** The region's reserved addresses. */
  readonly addresses: readonly Address[];
  /** An IP from the Service's status that Compute would not give back. */
  readonly lostIp: string | undefined;
  existing<T>(path: string): T | undefined;
  /** Whether another Service wants this shared resource. */
  wantedByOthers(path: string): boolean;
  /** Whether Compute has refused this VM as a member here. */
  isUnusable(path: string, member: string): boolean;
}

export function serviceName({ service }: Situation): string {
  return `${service.namespace}/${service.name}`;
}

export function isMemberStep(step: Step): step is Step & { kind: "addMembers" | "removeMembers" } {
  return step.kind === "addMembers" || step.kind === "removeMembers";
}

/** "field: actual -> wanted" for each field that differs. Lists are compared as sets. */
export function differences(
  fields: Readonly<Record<string, readonly [actual: unknown, wanted: unknown]>>,
): string | undefined {
  const shown = (value: unknown): string =>
    Array.isArray(value) ? `[${[...new Set(value)].sort().join(",")}]` : String(value ?? "") || "none";
  const lines = Object.entries(fields).flatMap(([field, [actual, wanted]]) =>
    shown(actual) === shown(wanted) ? [] : `${field}: ${shown(actual)} -> ${shown(wanted)}`,
  );
  return lines.join("; ") || undefined;
}
