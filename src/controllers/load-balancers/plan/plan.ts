import { getOrInsert } from "../../../runtime/collections.ts";
import type { Backends } from "../backends.ts";
import { isHandedOff, whyNotServed } from "../gke.ts";
import { sharedBackendService } from "../names.ts";
import type { ForwardingRule } from "../resources.ts";
import { Finalizer, gkeClassOf } from "../services.ts";
import type { LoadBalancerSpec } from "../spec.ts";
import { planClassic } from "./classic.ts";
import { planEndpointGroups } from "./endpoints/groups.ts";
import { teardownSteps } from "./endpoints/leftovers.ts";
import { planEndpoints } from "./endpoints/plan.ts";
import { planGroups } from "./groups.ts";
import { leftoverSteps } from "./leftovers.ts";
import { inOrder, type Plan, type Situation } from "./steps.ts";

export function planLoadBalancer(situation: Situation): Plan {
  const { service, spec, gke, endpoints } = situation;
  if (belongsToGke(situation)) {
    const message = whyNotServed(service, spec.scheme, gke);
    const warning = { type: "Warning", reason: "GKEServiceNotServed" } as const;
    return { steps: [], handedOff: true, warnings: () => (message ? [{ ...warning, message }] : []) };
  }
  const planned = { ...situation, backends: backendsToPlanWith(situation) };
  return spec.design === "endpoints" && endpoints ? planEndpoints({ ...planned, endpoints }) : planClassic(planned);
}

/**
 * A leaving Node joins no load balancer, but it may have a Local Service's only Pod. So it is taken along while one that
 * serves is built anew, as in a move between the designs or when its target pool is replaced.
 */
function backendsToPlanWith({ service, spec, paths, endpoints, backends, existing }: Situation): Backends {
  const hasRule = spec.design === "classic" ? existing(paths.rule) : endpoints?.rules.size;
  const isBuiltAnew = service.statusIps.length > 0 && !hasRule;
  return (spec.local && isBuiltAnew && backends.withLeaving) || backends;
}

/** Whether one of GKE's controllers looks after this Service's load balancer, so that we must not touch it. */
function belongsToGke({ service, spec, gke, paths, existing }: Situation): boolean {
  const marked = isHandedOff(service, spec.scheme, gke);
  const rule = existing<ForwardingRule>(paths.rule);
  if (spec.scheme === "internal") return marked && (rule === undefined || gkeClassOf(service.settings) !== undefined);
  // Our external forwarding rule of that name points at a target pool, and GKE's at a backend service.
  const hasGkeRule = Boolean(rule?.backendService) && rule?.loadBalancingScheme !== "INTERNAL";
  return marked || (hasGkeRule && !service.finalizers.includes(Finalizer.external));
}

export function planTeardown(situation: Situation): Plan {
  const { service, spec, paths, endpoints } = situation;
  // What has our finalizer is torn down whatever the flag says, since nothing else would remove that finalizer.
  const ours =
    [Finalizer.internal, Finalizer[spec.scheme]].some((name) => service.finalizers.includes(name)) ||
    (spec.scheme === "internal" && situation.existing(paths.rule)) ||
    endpoints?.rules.size;
  if (!ours && isHandedOff(service, spec.scheme, "gkeRuns")) return { steps: [], handedOff: true, warnings: () => [] };
  const why = "the Service no longer has a load balancer";
  return {
    steps: inOrder([...leftoverSteps(situation, new Set(), why), ...teardownSteps(situation, why)]),
    warnings: () => [],
  };
}

/** Makes the test of whether a Service with a given spec needs a shared resource. It plans each set of groups once. */
export function sharedResourceTest(situation: Situation): (spec: LoadBalancerSpec, path: string) => boolean {
  const { place, paths, endpoints } = situation;
  const planned = new Map<string, readonly string[]>();
  const groupsOf = ({ design, scheme }: LoadBalancerSpec): readonly string[] =>
    getOrInsert(planned, `${design} ${scheme}`, () =>
      design === "endpoints" && endpoints
        ? planEndpointGroups({ ...situation, endpoints }, scheme, "shared").wanted
        : planGroups(situation).wanted,
    );
  return (spec, path) => {
    if (spec.design === "endpoints") {
      if (spec.local || endpoints === undefined) return false;
      return endpoints.paths.kindOfGroup(path)
        ? groupsOf(spec).includes(path)
        : path === endpoints.paths.probes.shared.check;
    }
    if (path === paths.checks[spec.scheme].shared.check) return !spec.local;
    if (spec.scheme !== "internal") return false;
    return path.includes("/instanceGroups/")
      ? groupsOf(spec).includes(path)
      : spec.sharesBackend && path === sharedBackendService(place, spec);
  };
}
