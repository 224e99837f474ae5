import type { Settings } from "../../config/settings.ts";
import type { ControllerDefinition } from "../definition.ts";
import { EVENTS, LEASES } from "../needs.ts";
import { engagesBrake } from "./brake.ts";
import { LifecycleController } from "./controller.ts";
import { explainLifecycle } from "./explain.ts";
import { hingesOnKubelet, type LifecyclePolicy } from "./plan.ts";

/** Deletes the Nodes whose VMs are gone, and taints those whose VMs have stopped. */
export const lifecycleController: ControllerDefinition = {
  name: "cloud-node-lifecycle-controller",
  account: "node-controller",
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
  async inspect({ settings, fleet, nodes }) {
    const policy = policyOf(settings);
    const gone = nodes.filter((node) => fleet.readingOf(node)?.kind === "gone");
    const manyGone = engagesBrake(gone.length, nodes.length);
    return {
      waitsForKubelet(node) {
        const reading = fleet.readingOf(node);
        return reading !== undefined && hingesOnKubelet(node, reading, policy);
      },
      findingOf: ({ node, kubelet }) =>
        explainLifecycle(node, fleet.ownershipOf(node), fleet.readingOf(node), kubelet, policy, manyGone),
    };
  },
};

function policyOf({ flags }: Settings): LifecyclePolicy {
  return {
    // A single pass reads each VM once.
    monitorPeriodMs: flags.once ? Infinity : flags.nodeMonitorPeriodMs,
    deleteUnmatchedAfterMs: flags.deleteUnmatchedNodesAfterMs,
    outOfServiceTaint: flags.outOfServiceTaint,
  };
}
