import { lastSegment } from "../../../gce/names.ts";
import type { EventText } from "../../../kube/events.ts";
import { type Paths, type Place, sharedBackendService } from "../names.ts";
import type { ForwardingRule, MemberList } from "../resources.ts";
import { Finalizer } from "../services.ts";
import { isHandedOff, type LoadBalancerSpec } from "../spec.ts";
import { planBackendService, planPool } from "./backend.ts";
import { firewallSteps, targetTagsOf } from "./firewalls.ts";
import { addressSteps, planFrontend } from "./frontend.ts";
import { healthCheckSteps } from "./health-check.ts";
import { leftoverSteps } from "./leftovers.ts";
import { MAX_GROUP_MEMBERS, planGroups, poolMemberSteps } from "./members.ts";
import { ruleSteps, wantedRule } from "./rule.ts";
import { isMemberStep, type Situation, STAGES, type Step } from "./steps.ts";

export interface Plan {
  /** In stage order. Only the first stage is run; then the rest is planned again from what exists. */
  readonly steps: readonly Step[];
  /** Set once the forwarding rule is as wanted. */
  readonly ip?: string | undefined;
  /** Why the Service cannot have what it asks for. The steps then only keep its members current. */
  readonly problem?: string;
  readonly handedOff?: true;
  readonly warnings: readonly EventText[];
}

const HANDED_OFF: Plan = { steps: [], warnings: [], handedOff: true };

export function planLoadBalancer(situation: Situation): Plan {
  const { service, spec, paths, place, backends } = situation;
  const rule = situation.existing<ForwardingRule>(paths.rule);
  const external = spec.scheme === "external";
  const marked = isHandedOff(service, spec.scheme);
  const othersRule =
    rule?.backendService && rule.loadBalancingScheme !== "INTERNAL" && !service.finalizers.includes(Finalizer.external);
  if (external ? marked || othersRule : marked && rule === undefined) return HANDED_OFF;

  const groups = external ? undefined : planGroups(situation);
  const warnings = warningsOf(situation, groups?.fullZones ?? []);
  const refuse = (problem: string): Plan => ({ problem, warnings, steps: inOrder(membersOnly(situation)) });
  if (spec.problems.length > 0) return refuse(spec.problems.join(" "));
  if (backends.members.size === 0 && rule === undefined) return refuse("No Node can be a backend yet.");
  if (situation.managesFirewalls && targetTagsOf(situation).length === 0) {
    return refuse(`No firewall rule can be made. ${tagAdvice(situation)}`);
  }
  const frontend = planFrontend(situation);
  if (typeof frontend === "string") return refuse(frontend);

  const check = paths.checks[spec.scheme][spec.local ? "own" : "shared"];
  const backendPath = external
    ? paths.pool
    : spec.sharesBackend
      ? sharedBackendService(place, spec)
      : paths.backendService;
  const backend = groups
    ? planBackendService(situation, backendPath, check.check, groups.wanted)
    : planPool(situation, check.check);
  const ofRule = ruleSteps(situation, wantedRule(situation, frontend, backendPath), backend.needsDetaching);
  const wanted = [
    paths.rule,
    paths.address,
    paths.firewall,
    paths.denyFirewall,
    backendPath,
    check.check,
    ...(groups?.wanted ?? []),
  ];
  const steps = [
    ...addressSteps(situation, frontend, ofRule.length > 0),
    ...healthCheckSteps(situation, check.check),
    ...firewallSteps(situation, frontend.ip, check),
    ...(groups?.steps ?? []),
    ...backend.steps,
    ...ofRule,
    ...leftoverSteps(situation, new Set(wanted), "it is no longer used"),
  ];
  return { steps: inOrder(steps), ip: ofRule.length === 0 ? frontend.ip : undefined, warnings };
}

export function planTeardown(situation: Situation): Plan {
  const { service, spec } = situation;
  const ours =
    service.finalizers.includes(Finalizer.internal) ||
    (spec.scheme === "internal" && situation.existing(situation.paths.rule));
  if (!ours && isHandedOff(service, spec.scheme)) return HANDED_OFF;
  return {
    steps: inOrder(leftoverSteps(situation, new Set(), "the Service no longer has a load balancer")),
    warnings: [],
  };
}

/** Whether a Service with this spec wants this shared resource, of which `paths` has the names. */
export function wantsShared(
  spec: LoadBalancerSpec,
  path: string,
  place: Place,
  paths: Paths,
  groupsInUse: ReadonlySet<string>,
): boolean {
  if (path === paths.checks[spec.scheme].shared.check) return !spec.local;
  return (
    spec.scheme === "internal" &&
    (groupsInUse.has(path) || (spec.sharesBackend && path === sharedBackendService(place, spec)))
  );
}

function membersOnly(situation: Situation): Step[] {
  const { paths, existing } = situation;
  const pool = existing<MemberList>(paths.pool);
  const internal = existing<ForwardingRule>(paths.rule)?.loadBalancingScheme === "INTERNAL";
  const ofGroups = internal
    ? planGroups(situation).steps.filter((step) => isMemberStep(step) && existing(step.path))
    : [];
  return [...(pool ? poolMemberSteps(situation, pool, "build") : []), ...ofGroups];
}

function warningsOf(situation: Situation, fullZones: readonly string[]): EventText[] {
  const { backends, spec, subnet, managesFirewalls } = situation;
  const warnings: [reason: string, applies: unknown, message: string][] = [
    [
      "UnAvailableLoadBalancer",
      backends.members.size === 0 && !backends.unread,
      "No Node can be a backend, so the last ones are kept. Check the Nodes' exclusion labels.",
    ],
    [
      "NodesWithoutTag",
      managesFirewalls && backends.untagged.length > 0 && targetTagsOf(situation).length > 0,
      `The firewall rules do not cover every Node. ${tagAdvice(situation)}`,
    ],
    [
      "TooManyBackends",
      fullZones.length > 0,
      `An instance group holds ${MAX_GROUP_MEMBERS} VMs, so some Nodes of ${fullZones.join(", ")} get no traffic from it.`,
    ],
    [
      "ILBOptionsIgnored",
      subnet.legacyNetwork && (spec.globalAccess || spec.subnetName),
      "A legacy network has neither global access nor subnetworks, so those annotations are ignored.",
    ],
  ];
  return warnings.flatMap(([reason, applies, message]) => (applies ? { type: "Warning", reason, message } : []));
}

function tagAdvice({ backends, place }: Situation): string {
  const [member] = backends.untagged;
  const general = "Set node-tags in gce.conf to a network tag that the Nodes' VMs have";
  if (member === undefined) return `${general}.`;
  const name = lastSegment(member);
  const command = `gcloud compute instances add-tags ${name} --project ${place.project} --zone ${member.split("/")[0]} --tags ${name.replace(/-+[^-]*$/, "")}`;
  return `No network tag of VM ${name} is a prefix of its name. ${general}, or give each such VM one: ${command}`;
}

function inOrder(steps: readonly Step[]): Step[] {
  return steps.toSorted((a, b) => STAGES.indexOf(a.stage) - STAGES.indexOf(b.stage));
}
