import { linkOf } from "../../../gce/names.ts";
import { type CheckPaths, describeCluster, describeService, trafficFirewallPath } from "../names.ts";
import type { Firewall } from "../resources.ts";
import type { Scheme } from "../scheme.ts";
import { portRuns } from "../spec.ts";
import { allowedOf, closedSources, closingSteps, hostRanges } from "./closing.ts";
import { differences, type Frontend, NEW_IP, ruleInService, serviceName, type Situation, type Step } from "./steps.ts";

export const HEALTH_CHECK_SOURCES: string[] = ["130.211.0.0/22", "35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"];
export const MAX_TARGET_TAGS = 70;
export const PRIORITY = 1000;
/** Where upstream puts allow rules so that they beat its deny rule. */
export const PRIORITY_ABOVE_DENY = 999;

/** A firewall rule's target tags. If this is empty, the rule must not be made: it would open the port on every VM. */
export function targetTagsOf(situation: Situation, path: string = situation.paths.firewall): readonly string[] {
  const { backends, paths, existing, isContested } = situation;
  const tagsOf = (rule: string): readonly string[] => existing<Firewall>(rule)?.targetTags ?? [];
  const mayLackTags = backends.derivedTags && backends.leftAlone.size > 0;
  // A tag that the rule already has may cover a VM that we cannot see, or that another controller looks after.
  const known = backends.tags.length === 0 || mayLackTags || isContested(path) ? tagsOf(path) : [];
  // A new traffic policy or IP brings a new rule. Without the tag of a VM that is left alone, it would cut that VM off.
  const inherited = mayLackTags ? trafficRulesOf(situation).flatMap(tagsOf) : [];
  const tags = [...new Set([...backends.tags, ...known, ...inherited])];
  return tags.length > 0 || path === paths.firewall ? tags : tagsOf(paths.firewall);
}

/** The paths of the rules that admit the Service's traffic, in both designs and both families. */
function trafficRulesOf({ place, service, endpoints }: Situation): string[] {
  const pairs = Object.values(endpoints?.paths.firewalls ?? {}).flat();
  return [trafficFirewallPath(place.network, service.uid), ...pairs.map(({ allow }) => allow)];
}

export function firewallSteps(situation: Situation, frontend: Frontend, check: CheckPaths): Step[] {
  const { spec, paths, place, service } = situation;
  const { ip, reservedBy } = frontend;
  if (!situation.managesFirewalls) return [];
  const before = situation.existing<Firewall>(paths.firewall);
  const closing = closingSteps(paths.firewall, before, service.settings.ports, spec.sources);
  // With no reserved address, the IP is known only once the forwarding rule exists, so firewall rules follow it.
  if (reservedBy === "none" && (ip === undefined || ruleInService(situation) === undefined)) return closing;
  const closed = before && { ...before, ...closing[0]?.body };
  const destination = ip ?? NEW_IP;
  const forService = destinationFields(situation, destination);
  const traffic = {
    ...forService,
    sourceRanges: sourcesToAdmit(situation, before),
    allowed: [{ IPProtocol: spec.protocol.toLowerCase(), ports: portRuns(spec.ports) }],
  };
  const health = {
    sourceRanges: HEALTH_CHECK_SOURCES,
    allowed: [{ IPProtocol: "tcp", ports: [String(spec.healthPort)] }],
    // The shared rule serves every Service's IP, so it names none.
    ...(spec.scheme === "external" && (spec.local ? forService : { description: describeCluster(place.clusterId) })),
  };
  const steps = [
    // An allow rule without source ranges would admit everyone.
    ...(traffic.sourceRanges.length > 0 ? allowSteps(situation, paths.firewall, closed, traffic) : []),
    ...allowSteps(situation, check.firewall, situation.existing(check.firewall), health).map((step) => ({
      ...step,
      shared: !spec.local,
    })),
    ...denySteps(situation, forService),
  ];
  const moving = (ruleInService(situation)?.IPAddress ?? ip) !== ip;
  if (!moving) return [...closing, ...steps];
  // The old IP serves until its forwarding rule is deleted, and again if that is put back. So the Service's existing
  // firewall rules only move to the new IP, and admit nothing more until the new forwarding rule exists.
  const harmless = steps.filter((step) => step.kind === "create" || step.shared);
  return [...closing, ...harmless, ...retargetSteps(situation, destination, spec.scheme)];
}

/**
 * While an annotation is ambiguous, the rule may be narrowed but admits no more sources than it did, which may leave
 * none. A new rule, for another design or IP, admits no more than the one that it succeeds.
 */
export function sourcesToAdmit(situation: Situation, before: Firewall | undefined): string[] {
  const { spec, place, service, endpoints, existing, family = 4 } = situation;
  if (spec.ambiguities.length === 0) return [...spec.sources.ranges];
  const predecessors = [
    ...(family === 4 ? [trafficFirewallPath(place.network, service.uid)] : []),
    ...(endpoints?.paths.firewalls[family].map(({ allow }) => allow) ?? []),
  ];
  const known = before ?? predecessors.map((path) => existing<Firewall>(path)).find(Boolean);
  return (known && (closedSources(known, spec.sources) ?? known.sourceRanges)) || [...spec.sources.ranges];
}

function destinationFields(situation: Situation, ip: string): Firewall {
  return { description: describeService(serviceName(situation), ip), destinationRanges: [ip] };
}

/** Moves the firewall rules to another IP, after the old forwarding rule is deleted and before the next is made. */
export function retargetSteps(situation: Situation, ip: string, scheme: Scheme): Step[] {
  const { paths } = situation;
  const others = scheme === "external" ? [paths.checks.external.own.firewall, paths.denyFirewall] : [];
  const body = destinationFields(situation, ip);
  return [paths.firewall, ...others].flatMap((path): Step[] => {
    const actual = situation.existing<Firewall>(path);
    const why = actual && differences({ destinationRanges: [hostRanges(actual.destinationRanges), [ip]] });
    return why ? [{ kind: "patch", stage: "rebuildBackend", path, body, why }] : [];
  });
}

/** Makes the rules that exist cover the present Nodes, and changes nothing else about them. */
export function retagSteps(situation: Situation, scheme: Scheme): Step[] {
  const { paths } = situation;
  const { own, shared } = paths.checks[scheme];
  return [
    ...retagStepsOf(situation, [paths.firewall, own.firewall, paths.denyFirewall], false),
    ...retagStepsOf(situation, [shared.firewall], true),
  ];
}

export function retagStepsOf(situation: Situation, firewalls: readonly string[], shared: boolean): Step[] {
  return firewalls.flatMap((path): Step[] => {
    const actual = situation.existing<Firewall>(path);
    const targetTags = targetTagsOf(situation, path);
    const why = actual && differences({ targetTags: [actual.targetTags ?? [], targetTags] });
    if (!why || targetTags.length === 0 || targetTags.length > MAX_TARGET_TAGS) return [];
    const stage = path === situation.paths.denyFirewall ? "attach" : "build";
    return [{ kind: "patch", stage, path, body: { targetTags }, why, shared }];
  });
}

/** We make no deny rule, but a deny rule that upstream made goes on guarding the Service's external IP. */
function denySteps(situation: Situation, forService: Firewall): Step[] {
  const path = situation.paths.denyFirewall;
  const actual = situation.existing<Firewall>(path);
  if (actual === undefined) return [];
  if (situation.spec.scheme === "internal") {
    return [{ kind: "delete", stage: "deleteBackends", path, why: "the load balancer is no longer external" }];
  }
  const targetTags = [...targetTagsOf(situation, path)];
  const why = differences({
    destinationRanges: [hostRanges(actual.destinationRanges), forService.destinationRanges],
    targetTags: [actual.targetTags ?? [], targetTags],
  });
  // The deny rule changes after the allow rules, or it would block VMs or an IP that they do not cover yet.
  return why === undefined ? [] : [{ kind: "patch", stage: "attach", path, body: { ...forService, targetTags }, why }];
}

/** Makes or corrects an allow rule, which gets the Nodes' tags besides these fields. */
export function allowSteps(situation: Situation, path: string, actual: Firewall | undefined, fields: Firewall): Step[] {
  const { paths, place, spec } = situation;
  // The shared rule keeps its raised priority, since another Service may still have a deny rule.
  const staysAbove = path === paths.checks.external.shared.firewall && actual?.priority === PRIORITY_ABOVE_DENY;
  const usual = spec.scheme === "external" ? PRIORITY : undefined;
  const priority =
    fields.priority ?? (staysAbove || situation.existing(paths.denyFirewall) ? PRIORITY_ABOVE_DENY : usual);
  const wanted = {
    ...fields,
    network: linkOf(place.network.path),
    targetTags: [...targetTagsOf(situation, path)],
    priority,
  };
  if (actual === undefined) {
    const why = situation.isUnreadable(path) ? "it cannot be read" : "it is missing";
    return [{ kind: "create", stage: "build", path, body: wanted, why }];
  }

  const why = differences({
    description: [actual.description, wanted.description],
    allowed: [allowedOf(actual), allowedOf(wanted)],
    sourceRanges: [hostRanges(actual.sourceRanges), hostRanges(wanted.sourceRanges)],
    sourceTags: [actual.sourceTags ?? [], []],
    destinationRanges: [hostRanges(actual.destinationRanges), hostRanges(wanted.destinationRanges)],
    targetTags: [actual.targetTags ?? [], wanted.targetTags],
    priority: [actual.priority ?? PRIORITY, priority ?? actual.priority ?? PRIORITY],
    disabled: [Boolean(actual.disabled), false],
  });
  // A patch leaves alone whatever it does not name.
  const cleared = {
    description: "",
    destinationRanges: [],
    sourceTags: [],
    ...(actual.disabled && { disabled: false }),
  };
  const body = { ...cleared, ...wanted, priority: priority ?? actual.priority };
  return why === undefined ? [] : [{ kind: "patch", stage: "build", path, body, why }];
}
