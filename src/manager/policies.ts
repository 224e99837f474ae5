import type { Settings } from "../config/settings.ts";
import type { LifecyclePolicy } from "../controllers/lifecycle/plan.ts";
import type { NodePolicy } from "../controllers/node/plan.ts";

export function nodePolicyOf({ gce, podNetwork }: Settings): NodePolicy {
  return { stackType: gce.stackType, allocator: podNetwork.allocator };
}

export function lifecyclePolicyOf({ flags }: Settings): LifecyclePolicy {
  return {
    // A single pass reads each VM once.
    monitorPeriodMs: flags.once ? Infinity : flags.nodeMonitorPeriodMs,
    deleteUnmatchedAfterMs: flags.deleteUnmatchedNodesAfterMs,
    outOfServiceTaint: flags.outOfServiceTaint,
  };
}
