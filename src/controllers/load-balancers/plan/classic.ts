import type { EventText } from "../../../kube/events.ts";
import { sharedBackendService } from "../names.ts";
import { planHolds, releaseSteps } from "./addresses.ts";
import { planBackendService, planPool } from "./backend.ts";
import { departureSteps } from "./endpoints/leftovers.ts";
import { familyView } from "./family.ts";
import { firewallSteps } from "./firewalls.ts";
import { planFrontend } from "./frontend.ts";
import { planGroups } from "./groups.ts";
import { healthCheckSteps } from "./health-check.ts";
import { leftoverSteps } from "./leftovers.ts";
import { obstacleOf, refusedPlan } from "./refusal.ts";
import { ruleSteps, wantedRule } from "./rule.ts";
import { conflictOf, otherUsersOf } from "./sharing.ts";
import { beforeDeletingRules, inOrder, type Plan, ruleInService, type Situation, UNUSED } from "./steps.ts";
import { warningsOf } from "./warnings.ts";

/** Upstream's design: one forwarding rule to a target pool, or to a backend service on instance groups. */
export function planClassic(situation: Situation): Plan {
  const { spec, paths, place, history } = situation;
  const external = spec.scheme === "external";
  const groups = external ? undefined : planGroups(situation);
  const warnings = (): EventText[] => warningsOf(situation, groups);
  const refuse = (message: string, dependsOn?: readonly string[]): Plan =>
    refusedPlan(situation, warnings, message, dependsOn);

  const view = familyView(situation, 4);
  const obstacle = history.failure ?? obstacleOf(view);
  if (obstacle !== undefined) return refuse(obstacle);
  const frontend = planFrontend(view);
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
  const newRule = ofRule.length > 0 ? { ...wanted, name: paths.name } : undefined;
  const reserves = ruleInService(view) ?? spec.addressName ?? spec.requestedIp;
  const dependsOn = newRule && reserves ? [paths.addresses, ...otherUsersOf(situation, frontend.ip)] : [];
  const holds = newRule
    ? (conflictOf(view, newRule) ?? planHolds(view, frontend))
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
    ...leftoverSteps(situation, new Set([...inUse, ...(groups?.wanted ?? [])]), UNUSED),
    ...departureSteps(situation, frontend.ip, newRule !== undefined),
  ]);
  return {
    steps: holds.mustWait ? beforeDeletingRules(steps) : steps,
    ips: newRule || frontend.ip === undefined ? undefined : [frontend.ip],
    newRules: newRule && [newRule],
    dependsOn,
    warnings,
  };
}
