import { rangeOf } from "../config/ip-range.ts";
import type { Settings } from "../config/settings.ts";
import type { LifecyclePolicy } from "../controllers/lifecycle/plan.ts";
import type { NodePolicy } from "../controllers/node/plan.ts";
import { aliasPolicyOf, podCidrsOfVm } from "../controllers/pod-cidrs/aliases.ts";
import type { RouteControllerPolicy } from "../controllers/routes/controller.ts";

const ROUTE_DRIFT_PERIOD_MS = 5 * 60_000;

export function nodePolicyOf({ gce, podNetwork, podsNodeName }: Settings): NodePolicy {
  const { allocator } = podNetwork;
  const aliases = aliasPolicyOf(podNetwork, gce.secondaryRangeName);
  const podCidrsOf: NodePolicy["podCidrsOf"] = (vm) => podCidrsOfVm(vm, aliases).cidrs;
  return {
    stackType: gce.stackType,
    podsNodeName,
    allocator,
    podCidrsOf: allocator === "CloudAllocator" ? podCidrsOf : undefined,
  };
}

export function routePolicyOf({ flags, podNetwork }: Settings): RouteControllerPolicy {
  return {
    clusterName: flags.clusterName,
    clusterCidrs: podNetwork.clusterCidrs.map(rangeOf),
    multiProject: flags.enableMultiProject,
    driftPeriodMs: flags.once ? Infinity : (flags.routeReconciliationPeriodMs ?? ROUTE_DRIFT_PERIOD_MS),
  };
}

export function lifecyclePolicyOf({ flags }: Settings): LifecyclePolicy {
  return {
    // A single pass reads each VM once.
    monitorPeriodMs: flags.once ? Infinity : flags.nodeMonitorPeriodMs,
    deleteUnmatchedAfterMs: flags.deleteUnmatchedNodesAfterMs,
    outOfServiceTaint: flags.outOfServiceTaint,
  };
}
