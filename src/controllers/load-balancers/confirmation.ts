import { isFirewallStep, isMemberStep, type Plan, type Situation } from "./plan/steps.ts";
import { isFinished } from "./service-updates.ts";
import { Finalizer, isBegun } from "./services.ts";
import type { Cause } from "./state.ts";
import type { ResourceStore } from "./store.ts";

/**
 * What must be read with a get before a plan is acted on. Plans start from lists and from the cache, which are
 * cheap but can be stale or leave things out. That is good enough for members. Any other write needs the
 * resource itself, and the rule and addresses that keep the IP. `resources` are those that we look after.
 */
export function unconfirmedPaths(
  plan: Plan,
  { service, spec, paths, endpoints, existing, backendServices }: Situation,
  resources: readonly string[],
  store: ResourceStore,
  pass: { readonly cause: Cause; readonly startedAt: number; readonly wasSettled: boolean },
): string[] {
  const { steps, dependsOn = [], problem } = plan;
  // A finalizer is the only record that a Service may have resources of its design, so all must be seen to be gone.
  const ofOtherDesign = spec.design === "classic" ? [Finalizer.endpoints] : [Finalizer.external, Finalizer.internal];
  const leavesDesign = isFinished(plan) && ofOtherDesign.some((name) => service.finalizers.includes(name));
  const changes = steps.filter((step) => !isMemberStep(step));
  const isEdit = pass.cause === "edit" && pass.wasSettled;
  const own = [
    ...changes.map(({ path }) => path),
    ...(changes.length > 0 || isEdit ? [paths.rule, ...paths.holds] : []),
    ...(changes.length > 0 && endpoints ? [...endpoints.rules.keys(), ...endpoints.paths.holds[6]] : []),
    ...(leavesDesign ? resources.filter((path) => path.includes(paths.name)) : []),
    // The allow rules' priority depends on whether upstream left a deny rule.
    ...(changes.some(isFirewallStep) ? [paths.denyFirewall] : []),
    ...(isEdit ? resources.filter((path) => path.includes(paths.name) && existing(path)) : []),
  ];
  const isSure = (path: string): boolean => {
    // A Service that nobody has touched has nothing for a list to leave out.
    if (!isBegun(service)) return store.knows(path);
    // One that never served has nothing to lose, and may be retried often, so an earlier get will do.
    return store.isConfirmed(path, service.statusIps.length > 0 ? pass.startedAt : -Infinity);
  };
  const others = [
    ...(problem && pass.cause === "routine" ? [] : dependsOn),
    ...(changes.some(({ replaces }) => replaces) ? backendServices() : []),
  ];
  return [
    ...new Set([
      ...own.filter((path) => resources.includes(path) && !isSure(path)),
      ...others.filter((path) => !store.isConfirmed(path, pass.startedAt)),
    ]),
  ];
}
