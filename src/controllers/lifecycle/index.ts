import type { Settings } from "../../config/settings.ts";
import type { ControllerDefinition } from "../definition.ts";
import { EVENTS, LEASES } from "../needs.ts";
import { LifecycleController } from "./controller.ts";
import { lifecycleInspector } from "./inspect.ts";
import type { LifecyclePolicy } from "./plan.ts";

/** Deletes the Nodes whose VMs are gone, and taints those whose VMs have stopped. */
export const lifecycleController: ControllerDefinition = {
  name: "cloud-node-lifecycle-controller",
  account: "node-controller",
  explains: "node",
  needs: {
    reads: [
      {
        ...LEASES,
        verbs: ["list", "watch"],
        namespace: "kube-node-lease",
        optional: "a vanished VM is noticed only once its Node is Ready=Unknown",
      },
    ],
    writes: [{ group: "", resource: "nodes", verbs: ["get", "patch", "delete"] }, EVENTS],
    compute: [],
  },
  start: (parts) => [parts.heartbeats, new LifecycleController(parts, parts.heartbeats, policyOf(parts.settings))],
  inspector: (parts) => lifecycleInspector(parts, policyOf(parts.settings)),
};

function policyOf({ flags }: Settings): LifecyclePolicy {
  return {
    monitorPeriodMs: flags.nodeMonitorPeriodMs,
    deleteUnmatchedAfterMs: flags.deleteUnmatchedNodesAfterMs,
    outOfServiceTaint: flags.outOfServiceTaint,
  };
}
