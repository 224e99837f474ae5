import type { Settings } from "../../config/settings.ts";
import { aliasPolicyOf, podCidrsOfVm } from "../../fleet/alias-ranges.ts";
import type { ControllerDefinition } from "../definition.ts";
import { EVENTS, PATCH_NODE_STATUS, PATCH_NODES } from "../needs.ts";
import { NodeController } from "./controller.ts";
import { nodeInspector } from "./inspect.ts";
import type { NodePolicy } from "./plan.ts";

/** Initialises Nodes, and keeps their addresses and labels in step with their VMs. */
export const nodeController: ControllerDefinition = {
  name: "cloud-node-controller",
  account: "node-controller",
  explains: "node",
  needs: { reads: [], writes: [PATCH_NODES, PATCH_NODE_STATUS, EVENTS], compute: [] },
  start(parts) {
    // Leases are watched only when the lifecycle controller runs. This controller then uses them too.
    const watchesLeases = parts.settings.controllers.has("cloud-node-lifecycle-controller");
    return [new NodeController(parts, policyOf(parts.settings), watchesLeases ? parts.heartbeats : undefined)];
  },
  inspector: ({ settings }) => nodeInspector(policyOf(settings)),
};

function policyOf({ gce, podNetwork, podsNodeName }: Settings): NodePolicy {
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
