import type { Backends } from "../backends.ts";
import type { ExternalGroup } from "../external-groups.ts";
import type { Paths, Place } from "../names.ts";
import type { MemberRefusal } from "../refusals.ts";
import type { Address, ForwardingRule } from "../resources.ts";
import type { ServiceView } from "../services.ts";
import type { LoadBalancerSpec } from "../spec.ts";
import type { Subnet } from "../subnets.ts";

/** Steps of one stage are independent. A stage starts only when the earlier ones have nothing left to do. */
export const STAGES = [
  /** Firewall rules are narrowed before any step that could let traffic in. */
  "close",
  "freeAddress",
  "detachGroup",
  "deleteGroup",
  /** The IP is reserved before any step that could lose it. */
  "prepare",
  /** Firewall rules get their source ranges before a forwarding rule sends any traffic. */
  "build",
  /** Compute takes a group as a backend only once it has had a member. */
  "attach",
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
  /** `lostIp` is set when the address reclaims an IP that was released. If Compute refuses, a new IP is taken. */
  | { readonly kind: "create"; readonly body: object; readonly lostIp?: string | undefined }
  /** "patch" sends the wanted fields; "update" sends the whole resource as read, with our changes. */
  | { readonly kind: "patch" | "update"; readonly body: object }
  | { readonly kind: "delete" }
  | { readonly kind: "addHealthCheck" | "removeHealthCheck"; readonly check: string }
  | { readonly kind: "addMembers" | "removeMembers"; readonly members: readonly string[] };

export type Step = Action & {
  readonly stage: Stage;
  readonly path: string;
  /** The reason for the step, as logs and events show it. */
  readonly why: string;
  /** The resource is named after the cluster ID, so other Services, and perhaps other controllers, use it too. */
  readonly shared?: boolean;
  /** The instance group whose replacement this step is part of. */
  readonly replaces?: string;
};

/** The IP that a load balancer is to have, with its network tier or subnetwork. */
export interface Frontend {
  /** Undefined until Compute has picked one. */
  readonly ip: string | undefined;
  /** Whose address holds the IP while there is no rule. A legacy network has no internal addresses to reserve. */
  readonly reservedBy: "user" | "us" | "none";
  /** The IP is known only from the Service's status. */
  readonly fromStatus: boolean;
  readonly tier: string | undefined;
  readonly subnet: string | undefined;
}

/** What earlier passes over the Service have left behind. */
export interface History {
  /** The forwarding rule that was deleted to be replaced. */
  readonly previousRule?: ForwardingRule | undefined;
  /** Why the last attempt failed. It is set until the next retry is due. */
  readonly failure?: string | undefined;
  /** Creating the first forwarding rule failed, so the next attempt starts with the rule and reserves no address. */
  readonly ruleFirst?: boolean;
  /** An IP from the Service's status that Compute would not give back. */
  readonly lostIp?: string | undefined;
  /** Whether an operation that we cannot follow may be about to create something. */
  readonly mayCreate: boolean;
  /** Whether an operation that we cannot follow may be about to delete this. */
  mayDelete(path: string): boolean;
}

/** All that a plan depends on. */
export interface Situation {
  readonly service: ServiceView;
  readonly spec: LoadBalancerSpec;
  readonly place: Place;
  readonly paths: Paths;
  readonly backends: Backends;
  /** The name that `subnetwork-name` gives. */
  readonly configuredSubnet: string | undefined;
  readonly subnet: Subnet;
  readonly externalGroups: readonly ExternalGroup[];
  readonly managesFirewalls: boolean;
  /** The region's reserved addresses. */
  readonly addresses: readonly Address[];
  readonly history: History;
  existing<T>(path: string): T | undefined;
  isUnreadable(path: string): boolean;
  /** Whether another Service wants this shared resource, or Compute has found it in use. */
  isNeededByOthers(path: string): boolean;
  /** Whether another controller puts back what we take out of this resource. */
  isContested(path: string): boolean;
  /** Whether this group cannot be deleted, so that detaching it from its backend services would only cost traffic. */
  isIrreplaceable(group: string): boolean;
  /** Compute's last refusal of this VM as a member here. `due` when it is time to try again. */
  refusalOf(path: string, member: string): (MemberRefusal & { readonly due: boolean }) | undefined;
  /** The paths that the backend services of this cluster's Services can have. */
  backendServices(): readonly string[];
  /** The forwarding rules that other Services of this cluster have at this IP, are replacing or are about to make. */
  neighboursAt(ip: string): readonly ForwardingRule[];
}

export function serviceName({ service }: Situation): string {
  return `${service.namespace}/${service.name}`;
}

/** The forwarding rule that serves, or that did until it was deleted to be replaced. */
export function ruleInService({ existing, paths, history }: Situation): ForwardingRule | undefined {
  return existing<ForwardingRule>(paths.rule) ?? history.previousRule;
}

export function isMemberStep(step: Step): step is Step & { kind: "addMembers" | "removeMembers" } {
  return step.kind === "addMembers" || step.kind === "removeMembers";
}

export function isFirewallStep({ path }: Step): boolean {
  return path.includes("/global/firewalls/");
}

export function inOrder(steps: readonly Step[]): Step[] {
  return steps.toSorted((a, b) => STAGES.indexOf(a.stage) - STAGES.indexOf(b.stage));
}

/** The first few, and how many more there are. */
export function someOf(names: readonly string[], shown = 10): string {
  return `${names.slice(0, shown).join(", ")}${names.length > shown ? ` and ${names.length - shown} more` : ""}`;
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
