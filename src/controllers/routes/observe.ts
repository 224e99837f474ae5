import { type IpRange, parseRange } from "../../runtime/ip-range.ts";
import type { VmRef } from "../../gce/names.ts";
import type { Network } from "../../gce/network.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { TaintKey } from "../../kube/well-known.ts";
import { attachmentOf } from "./next-hop.ts";
import type { RoutedNode } from "./plan.ts";

// Each plan covers every Node, and parsing their ranges would be most of its cost.
const parsed = new WeakMap<readonly string[], IpRange[]>();

export function routedNodesOf(fleet: Fleet, network: Network | undefined): RoutedNode[] {
  return [...fleet.nodes.values()].map((node) => ({
    name: node.name,
    uid: node.uid,
    createdAtEpochMs: node.createdAtEpochMs,
    podCidrs: rangesOf(node),
    vm: confirmedVmOf(fleet, node),
    attachment: attachmentOf(fleet.readingOf(node), network),
  }));
}

/** Until a Node is initialised, nothing has confirmed that its providerID names the right VM. */
export function confirmedVmOf(fleet: Fleet, node: NodeView): VmRef | undefined {
  const ownership = fleet.ownershipOf(node);
  return ownership.kind === "ours" && !hasTaint(node, TaintKey.uninitialized) ? ownership.ref : undefined;
}

export function rangesOf({ podCidrs }: NodeView): IpRange[] {
  const ranges = parsed.get(podCidrs) ?? podCidrs.flatMap((text) => parseRange(text) ?? []);
  parsed.set(podCidrs, ranges);
  return ranges;
}
