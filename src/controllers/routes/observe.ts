import { type IpRange, parseRange } from "../../config/ip-range.ts";
import type { Fleet } from "../../instances/fleet.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { TaintKey } from "../../kube/well-known.ts";
import type { RoutedNode } from "./plan.ts";

// Each plan covers every Node, and parsing their ranges would be most of its cost.
const parsed = new WeakMap<readonly string[], IpRange[]>();

export function routedNodesOf(fleet: Fleet): RoutedNode[] {
  return [...fleet.nodes.values()].map((node) => {
    const ownership = fleet.ownershipOf(node);
    // Until it is initialised, nothing has confirmed that the providerID names the right VM.
    const confirmed = ownership.kind === "ours" && !hasTaint(node, TaintKey.uninitialized);
    return { name: node.name, uid: node.uid, podCidrs: rangesOf(node), vm: confirmed ? ownership.ref : undefined };
  });
}

export function rangesOf({ podCidrs }: NodeView): IpRange[] {
  const ranges = parsed.get(podCidrs) ?? podCidrs.flatMap((text) => parseRange(text) ?? []);
  parsed.set(podCidrs, ranges);
  return ranges;
}
