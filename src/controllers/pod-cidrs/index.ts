import { aliasPolicyOf } from "../../fleet/alias-ranges.ts";
import type { ControllerDefinition } from "../definition.ts";
import { EVENTS, PATCH_NODE_STATUS, PATCH_NODES } from "../needs.ts";
import { CloudAllocator } from "./cloud-allocator.ts";
import { explainAliasCidrs, explainPoolCidrs } from "./explain.ts";
import { PodCidrPool } from "./pool.ts";
import { RangeAllocator } from "./range-allocator.ts";
import { Twins } from "./twins.ts";

/** Gives each Node its pod CIDRs, from its VM's alias ranges or from the cluster's pool. */
export const podCidrController: ControllerDefinition = {
  name: "node-ipam-controller",
  account: "node-controller",
  eventSource: "cidrAllocator",
  needs: { reads: [], writes: [PATCH_NODES, PATCH_NODE_STATUS, EVENTS], compute: [] },
  start(parts) {
    const { podNetwork, gce, controllers } = parts.settings;
    if (podNetwork.allocator === "RangeAllocator") return [new RangeAllocator(parts, podNetwork)];
    const aliases = aliasPolicyOf(podNetwork, gce.secondaryRangeName);
    return [new CloudAllocator(parts, aliases, !controllers.has("node-route-controller"))];
  },
  comparesNodes: true,
  async inspect({ settings: { podNetwork, gce }, fleet }) {
    if (podNetwork.allocator === "RangeAllocator") {
      const pool = new PodCidrPool(podNetwork);
      for (const node of fleet.nodes.values()) pool.observe(node, undefined);
      return { findingOf: ({ node }) => explainPoolCidrs(node, fleet.ownershipOf(node), pool) };
    }
    const aliases = aliasPolicyOf(podNetwork, gce.secondaryRangeName);
    const twins = new Twins();
    for (const node of fleet.nodes.values()) twins.observe(node, undefined);
    return { findingOf: ({ node, vm }) => explainAliasCidrs(node, vm, aliases, twins) };
  },
};
