import { type ForwardingRule, schemeOf } from "../resources.ts";
import type { Scheme } from "../scheme.ts";
import { Finalizer } from "../services.ts";
import { holdsOf } from "./addresses.ts";
import type { Situation, Stage, Step } from "./steps.ts";

/**
 * Deletes the Service's resources other than `wanted`. It goes by what exists and never by the spec, which may have
 * changed in any way since they were made.
 *
 * Some resources are shared by all Services and named after the cluster ID: the Nodes' health checks with their
 * firewall rules, the instance groups, and the shared backend services. Nothing stores who uses them. Any Service
 * that needs one creates it, and any Service that no longer needs it deletes it, unless another Service's spec wants
 * it (`sharedResourceTest`). Compute has the last word: it refuses to delete a resource that another refers to, and
 * `Refusals.isInUse` then pauses the attempts. Nothing refers to a firewall rule, so a health check's firewall rule
 * is deleted only in a later stage, once the check itself is gone.
 */
export function leftoverSteps(situation: Situation, wanted: ReadonlySet<string>, why: string): Step[] {
  const { paths, spec } = situation;
  const steps: Step[] = [];
  // A Shared VPC may hide firewall rules from us. Its administrator is asked to delete those that we had asked for.
  const published = [paths.firewall, paths.checks[spec.scheme][spec.local ? "own" : "shared"].firewall];
  const mayExistUnseen = (path: string): boolean =>
    wanted.size === 0 && spec.design === "classic" && published.includes(path) && situation.isUnreadable(path);
  const remove = (path: string, stage: Stage, shared = false): boolean => {
    if (wanted.has(path) || (shared && situation.isNeededByOthers(path))) return false;
    if (situation.existing(path) !== undefined || mayExistUnseen(path)) {
      steps.push({ kind: "delete", stage, path, shared, why });
    }
    return true;
  };

  // The allow rule goes first, or it would admit our sources to whoever gets the IP next.
  remove(paths.firewall, "close");
  remove(paths.rule, "deleteRule");
  for (const path of [paths.pool, paths.backendService, ...holdsOf(situation).keys()]) remove(path, "deleteBackends");
  // These wait until the forwarding rule is gone, since the deny rule may be what keeps traffic out.
  for (const path of [paths.oldFirewall, paths.denyFirewall]) remove(path, "deleteBackends");
  for (const scheme of ["external", "internal"] as const) {
    const { own, shared } = paths.checks[scheme];
    if (remove(own.check, "deleteChecks")) remove(own.firewall, "deleteCheckFirewalls");
    if (!hasUsed(situation, scheme)) continue;
    if (remove(shared.check, "deleteChecks", true)) remove(shared.firewall, "deleteCheckFirewalls");
    if (scheme === "external") continue;
    // Only those that exist are considered, since finding out whether one is wanted looks at every Service.
    for (const path of paths.sharedBackendServices.filter(situation.existing)) remove(path, "deleteBackends", true);
    for (const path of paths.groups.values()) remove(path, "deleteChecks", true);
  }
  return steps;
}

/** Other controllers use some of the shared names too, so a Service deletes only those of a scheme that it has had. */
function hasUsed({ service, spec, paths, existing }: Situation, scheme: Scheme): boolean {
  const rule = existing<ForwardingRule>(paths.rule);
  const ruleScheme = rule && schemeOf(rule);
  return (
    service.finalizers.includes(Finalizer[scheme]) ||
    (spec.design === "classic" && spec.scheme === scheme) ||
    ruleScheme === scheme
  );
}
