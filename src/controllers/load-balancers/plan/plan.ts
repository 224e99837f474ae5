import type { EventText } from "../../../kube/events.ts";
import { type Paths, type Place, sharedBackendService } from "../names.ts";
import { type ForwardingRule, schemeOf } from "../resources.ts";
import { Finalizer } from "../services.ts";
import { isHandedOff, type LoadBalancerSpec } from "../spec.ts";
import { planHolds, releaseSteps } from "./addresses.ts";
import { planBackendService, planPool } from "./backend.ts";
import { firewallSteps, MAX_TARGET_TAGS, targetTagsOf } from "./firewalls.ts";
import { planFrontend } from "./frontend.ts";
import { planGroups } from "./groups.ts";
import { healthCheckSteps } from "./health-check.ts";
import { holdingSteps } from "./holding.ts";
import { leftoverSteps } from "./leftovers.ts";
import { ruleSteps, wantedRule } from "./rule.ts";
import { conflictOf, otherUsersOf } from "./sharing.ts";
import { inOrder, ruleInService, type Situation, STAGES, type Step } from "./steps.ts";
import { tagAdvice, warningsOf } from "./warnings.ts";

/** Why a Service cannot have what it asks for. */
export interface Problem {
  readonly message: string;
  /** Whether a change in Compute could solve the problem. Otherwise the Service or the Nodes must change. */
  readonly inCompute: boolean;
}

export interface Plan {
  /** In stage order. Only the first stage is run; then the rest is planned again from what exists. */
  readonly steps: readonly Step[];
  /** The IP for the Service's status. It is set when the forwarding rule is to stay as it is. */
  readonly ip?: string | undefined;
  /** The forwarding rule that is to be made. */
  readonly newRule?: ForwardingRule | undefined;
  /** The paths, beyond the Service's own resources, that the choice of IP depends on. They are read again first. */
  readonly dependsOn?: readonly string[];
  /** When there is a problem, the steps only keep the existing load balancer serving. */
  readonly problem?: Problem;
  readonly handedOff?: true;
  /** Computed on demand, since a pass makes many plans and reports the warnings of only the last. */
  warnings(): readonly EventText[];
}

const HANDED_OFF: Plan = { steps: [], warnings: () => [], handedOff: true };

export function planLoadBalancer(situation: Situation): Plan {
  const { spec, paths, place, history } = situation;
  const rule = situation.existing<ForwardingRule>(paths.rule);
  const external = spec.scheme === "external";
  if (belongsToGke(situation, rule)) return HANDED_OFF;

  const groups = external ? undefined : planGroups(situation);
  const warnings = (): EventText[] => warningsOf(situation, groups);
  const staysPublic = !external && rule !== undefined && schemeOf(rule) === "external";
  const refuse = (message: string, dependsOn: readonly string[] = []): Plan => ({
    problem: {
      message: staysPublic ? `${message} Until then it keeps its public IP.` : message,
      inCompute: dependsOn.length > 0,
    },
    steps: inOrder(holdingSteps(situation)),
    ip: rule?.IPAddress ?? undefined,
    dependsOn,
    warnings,
  });
  const obstacle = history.failure ?? obstacleOf(situation);
  if (obstacle !== undefined) return refuse(obstacle);
  const frontend = planFrontend(situation);
  if (typeof frontend === "string") return refuse(frontend, [paths.addresses]);

  const check = paths.checks[spec.scheme][spec.local ? "own" : "shared"];
  const backendPath = external
    ? paths.pool
    : spec.sharesBackend
      ? sharedBackendService(place, spec)
      : paths.backendService;
  const backend = groups
    ? planBackendService(situation, backendPath, check.check, groups)
    : planPool(situation, check.check);
  const wanted = wantedRule(situation, frontend, backendPath);
  const ofRule = ruleSteps(situation, wanted, backend.needsDetaching);
  const newRule = ofRule.length > 0 ? wanted : undefined;
  const reserves = ruleInService(situation) ?? spec.addressName ?? spec.requestedIp;
  const dependsOn = newRule && reserves ? [paths.addresses, ...otherUsersOf(situation, frontend.ip)] : [];
  const holds = newRule
    ? (conflictOf(situation, newRule) ?? planHolds(situation, frontend))
    : { steps: releaseSteps(situation), mustWait: false };
  if (typeof holds === "string") return refuse(holds, [paths.addresses, ...dependsOn]);

  const inUse = [paths.rule, ...paths.holds, paths.firewall, paths.denyFirewall, backendPath, check.check];
  const steps = inOrder([
    ...firewallSteps(situation, frontend, check),
    ...holds.steps,
    ...healthCheckSteps(situation, check.check),
    ...(groups?.steps ?? []),
    ...backend.steps,
    ...ofRule,
    ...leftoverSteps(situation, new Set([...inUse, ...(groups?.wanted ?? [])]), "it is no longer used"),
  ]);
  return {
    steps: holds.mustWait ? steps.filter(({ stage }) => STAGES.indexOf(stage) < STAGES.indexOf("deleteRule")) : steps,
    ip: newRule ? undefined : frontend.ip,
    newRule,
    dependsOn,
    warnings,
  };
}

/** Whether one of GKE's controllers looks after this Service's load balancer, so that we must not touch it. */
function belongsToGke({ service, spec }: Situation, rule: ForwardingRule | undefined): boolean {
  const marked = isHandedOff(service, spec.scheme);
  if (spec.scheme === "internal") return marked && rule === undefined;
  // Our external forwarding rules point at target pools, and GKE's at backend services.
  const hasGkeRule = Boolean(rule?.backendService) && rule?.loadBalancingScheme !== "INTERNAL";
  return marked || (hasGkeRule && !service.finalizers.includes(Finalizer.external));
}

/** A problem with the Service or the Nodes that rules out the load balancer, whatever exists in Compute. */
function obstacleOf(situation: Situation): string | undefined {
  const { spec, backends, paths, existing } = situation;
  if (spec.problems.length > 0) return spec.problems.join(" ");
  if (backends.members.size === 0 && ruleInService(situation) === undefined) return "No Node can be a backend yet.";
  if (!situation.managesFirewalls) return undefined;
  // The source ranges are under a misspelt key, and no existing firewall rule shows which sources to admit.
  if (spec.sources.reading === "misspelt" && !existing(paths.firewall)) return spec.ambiguities.join(" ");
  const tags = targetTagsOf(situation).length;
  if (tags === 0) return `No firewall rule can be made. ${tagAdvice(situation)}`;
  if (tags > MAX_TARGET_TAGS) {
    return `A firewall rule takes at most ${MAX_TARGET_TAGS} target tags, and the Nodes need ${tags}. Set node-tags in gce.conf to one network tag that all of their VMs have.`;
  }
  return undefined;
}

export function planTeardown(situation: Situation): Plan {
  const { service, spec } = situation;
  const ours =
    service.finalizers.includes(Finalizer.internal) ||
    (spec.scheme === "internal" && situation.existing(situation.paths.rule));
  if (!ours && isHandedOff(service, spec.scheme)) return HANDED_OFF;
  return {
    steps: inOrder(leftoverSteps(situation, new Set(), "the Service no longer has a load balancer")),
    warnings: () => [],
  };
}

/** Whether a Service with this spec needs the shared resource at `path`. `paths` may be those of any Service. */
export function wantsShared(
  spec: LoadBalancerSpec,
  path: string,
  place: Place,
  paths: Paths,
  groupsInUse: () => ReadonlySet<string>,
): boolean {
  if (path === paths.checks[spec.scheme].shared.check) return !spec.local;
  if (spec.scheme !== "internal") return false;
  return path.includes("/instanceGroups/")
    ? groupsInUse().has(path)
    : spec.sharesBackend && path === sharedBackendService(place, spec);
}
