import { type ForwardingRule, schemeOf } from "../resources.ts";
import type { Scheme } from "../scheme.ts";
import { Finalizer } from "../services.ts";
import { holdsOf } from "./addresses.ts";
import type { Situation, Stage, Step } from "./steps.ts";

/**
 * Deletes whatever the Service can have had, other than `wanted`. It goes by what exists and never
 * by the spec, which may have changed in any way since.
 */
export function leftoverSteps(situation: Situation, wanted: ReadonlySet<string>, why: string): Step[] {
  const { paths, spec } = situation;
  const steps: Step[] = [];
  // Of the firewall rules that we cannot read, the administrator is asked to delete those that we asked for.
  const published = [paths.firewall, paths.checks[spec.scheme][spec.local ? "own" : "shared"].firewall];
  const mayExistUnseen = (path: string): boolean =>
    wanted.size === 0 && published.includes(path) && situation.isUnreadable(path);
  const remove = (path: string, stage: Stage, shared = false): boolean => {
    if (wanted.has(path) || (shared && situation.isKept(path))) return false;
    if (situation.existing(path) !== undefined || mayExistUnseen(path)) {
      steps.push({ kind: "delete", stage, path, shared, why });
    }
    return true;
  };

  // The allow rule goes first, or it would admit our sources to whoever gets the IP next.
  remove(paths.firewall, "close");
  remove(paths.rule, "deleteRule");
  for (const path of [paths.pool, paths.backendService, ...holdsOf(situation).keys()]) remove(path, "deleteBackends");
  // Only once the rule is gone, since the deny rule may be what keeps traffic out.
  for (const path of [paths.oldFirewall, paths.denyFirewall]) remove(path, "deleteBackends");
  for (const scheme of ["external", "internal"] as const) {
    const { own, shared } = paths.checks[scheme];
    if (remove(own.check, "deleteChecks")) remove(own.firewall, "deleteCheckFirewalls");
    if (!hasUsed(situation, scheme)) continue;
    if (remove(shared.check, "deleteChecks", true)) remove(shared.firewall, "deleteCheckFirewalls");
    if (scheme === "external") continue;
    // Asking who wants one goes through every Service.
    for (const path of paths.sharedBackendServices.filter(situation.existing)) remove(path, "deleteBackends", true);
    for (const path of paths.groups.values()) remove(path, "deleteChecks", true);
  }
  return steps;
}

/** Other controllers use some of the shared names too, so only a Service of that kind clears them away. */
function hasUsed({ service, spec, paths, existing }: Situation, scheme: Scheme): boolean {
  const rule = existing<ForwardingRule>(paths.rule);
  const ruleScheme = rule && schemeOf(rule);
  return service.finalizers.includes(Finalizer[scheme]) || spec.scheme === scheme || ruleScheme === scheme;
}
