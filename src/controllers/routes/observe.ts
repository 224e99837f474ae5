import { type IpRange, parseRange } from "../../runtime/ip-range.ts";
import type { Network } from "../../gce/network.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { NodeView } from "../../kube/nodes.ts";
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
    vm: fleet.confirmedVmOf(node),
    attachment: attachmentOf(fleet.readingOf(node), network),
  }));
}

export function rangesOf({ podCidrs }: NodeView): IpRange[] {
  const ranges = parsed.get(podCidrs) ?? podCidrs.flatMap((text) => parseRange(text) ?? []);
  parsed.set(podCidrs, ranges);
  return ranges;
}
