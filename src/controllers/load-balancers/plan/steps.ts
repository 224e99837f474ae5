import type { EventText } from "../../../kube/events.ts";
import type { IpFamily } from "../../../runtime/cidr.ts";
import type { Backends } from "../backends.ts";
import type { EndpointPaths } from "../endpoints/names.ts";
import type { ExternalGroup } from "../external-groups.ts";
import type { GkeStance } from "../gke.ts";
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
  /** A forwarding rule that fits beside the old ones is made before they are deleted. */
  "addRule",
  "deleteRule",
  "detachBackend",
  "rebuildBackend",
  "createRule",
  /** Members leave only once their successors have joined. */
  "drain",
  "deleteBackends",
  "deleteChecks",
  "deleteCheckFirewalls",
] as const;

export type Stage = (typeof STAGES)[number];

export type Action =
  | {
      readonly kind: "create";
      readonly body: object;
      /** Set when the address reclaims an IP that was released. If Compute refuses, a new IP is taken. */
      readonly lostIp?: string | undefined;
      /** The VMs that a target pool begins with. */
      readonly members?: readonly string[];
    }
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
  /** For the deletion of an endpoints rule that serves: how to make it again if its successor cannot be made. */
  readonly recipe?: ForwardingRule | undefined;
};

export const UNUSED = "it is no longer used";
/** The IP is reserved in an earlier stage, so this placeholder is shown in previews but never sent. */
export const NEW_IP = "(the new IP)";

/** Why a Service cannot have what it asks for. */
export interface Problem {
  readonly message: string;
  /** Whether a change in Compute could solve the problem. Otherwise the Service or the Nodes must change. */
  readonly inCompute: boolean;
}

export interface Plan {
  /** In stage order. Only the first stage is run; then the rest is planned again from what exists. */
  readonly steps: readonly Step[];
  /** The IPs for the Service's status. They are set when no forwarding rule is left to make. */
  readonly ips?: readonly string[] | undefined;
  /** The forwarding rules that are to be made. */
  readonly newRules?: readonly ForwardingRule[] | undefined;
  /** The paths, beyond the Service's own resources, that the choice of IP depends on. They are read again first. */
  readonly dependsOn?: readonly string[];
  /** When there is a problem, the steps only keep the existing load balancer serving. */
  readonly problem?: Problem;
  readonly handedOff?: true;
  /** Computed on demand, since a pass makes many plans and reports the warnings of only the last. */
  warnings(): readonly PlanWarning[];
}

/** How a load balancer that serves falls short of its Service. */
export interface PlanWarning extends EventText {
  /** The names of the VMs that get no traffic because of it. */
  readonly vms?: readonly string[] | undefined;
}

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
  /** The same for the endpoints design, which has several. */
  readonly previousRules?: readonly ForwardingRule[] | undefined;
  /** The host of a Shared VPC has refused us a change of a firewall rule. */
  readonly firewallsAreManual?: boolean;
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

/** What a Service has of the endpoints design. */
export interface EndpointsState {
  readonly paths: EndpointPaths;
  /** By path. */
  readonly rules: ReadonlyMap<string, ForwardingRule>;
  /** The paths of the Service's own endpoint groups, and of the cluster's. */
  readonly groups: readonly string[];
  /** The names of the subnetworks that endpoint groups were seen in, which may have no usable Node now. */
  readonly groupSubnets: ReadonlySet<string>;
  /** The names of the Nodes that have a Local Service's Pods. Undefined if we may not read EndpointSlices. */
  readonly podNodes: ReadonlySet<string> | undefined;
  isDraining(group: string): boolean;
}

export type EndpointsSituation = Situation & { readonly endpoints: EndpointsState };

/** All that a plan depends on. */
export interface Situation {
  readonly service: ServiceView;
  readonly spec: LoadBalancerSpec;
  readonly place: Place;
  readonly paths: Paths;
  /** Undefined for a Service that neither has nor wants the endpoints design. */
  readonly endpoints?: EndpointsState | undefined;
  /** Set by `familyView`. Without it, the situation is that of IPv4. */
  readonly family?: IpFamily;
  readonly gke: GkeStance;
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

export function withEndpoints(situation: Situation): EndpointsSituation | undefined {
  return situation.endpoints && { ...situation, endpoints: situation.endpoints };
}

export function serviceName({ service }: Situation): string {
  return `${service.namespace}/${service.name}`;
}

/** The forwarding rule that serves, or that did until it was deleted to be replaced. */
export function ruleInService({ existing, paths, history }: Situation): ForwardingRule | undefined {
  return existing<ForwardingRule>(paths.rule) ?? history.previousRule;
}

/** The Service's forwarding rules of both designs, by path. */
export function ownRules({ paths, existing, endpoints }: Situation): Map<string, ForwardingRule> {
  const classic = existing<ForwardingRule>(paths.rule);
  return new Map([...(classic ? [[paths.rule, classic] as const] : []), ...(endpoints?.rules ?? [])]);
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

/** For a plan that must wait for an operation that we cannot follow before it risks an IP. */
export function beforeDeletingRules(steps: readonly Step[]): Step[] {
  return steps.filter(({ stage }) => STAGES.indexOf(stage) < STAGES.indexOf("deleteRule"));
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

/** The names of the fields in a text that `differences` made. */
export function differingFields(why: string): string[] {
  return why.split("; ").map((line) => line.slice(0, line.indexOf(":")));
}
