import type { Ownership } from "../../fleet/ownership.ts";
import type { Vm } from "../../fleet/vm.ts";
import type { NodeView } from "../../kube/nodes.ts";
import type { Finding } from "../controller.ts";
import { type AliasPolicy, podCidrsOfVm } from "../../fleet/alias-ranges.ts";
import type { PodCidrPool } from "./pool.ts";
import type { Twins } from "./twins.ts";

const topic = "Pod CIDR";
const action = "assign pod CIDR";
const DELETING: Finding = { topic, why: "It gets none: it is being deleted." };

export function explainAliasCidrs(node: NodeView, vm: Vm | undefined, policy: AliasPolicy, twins: Twins): Finding {
  const shared = twins.describe(node);
  if (shared) return { topic, blockedBy: "CIDROverlap", why: shared };
  if (node.podCidrs.length > 0) return { topic, why: `It has ${node.podCidrs.join(", ")}.` };
  if (node.deleting) return DELETING;
  if (vm === undefined) return { topic, why: "It gets none until it is managed and its VM is known." };
  const found = podCidrsOfVm(vm, policy);
  if (found.cidrs) return { topic, action, why: `It will get ${found.cidrs.join(", ")} from its VM.` };
  return { topic, blockedBy: "CIDRNotAvailable", why: found.problem };
}

/** `pool` must have observed every Node. */
export function explainPoolCidrs(node: NodeView, ownership: Ownership, pool: PodCidrPool): Finding {
  if (node.podCidrs.length > 0) {
    const others = pool.overlapsOf(node);
    const has = `It has ${node.podCidrs.join(", ")}`;
    return others.length === 0
      ? { topic, why: `${has}.` }
      : { topic, blockedBy: "CIDROverlap", why: `${has}, which overlaps that of ${others.join(", ")}.` };
  }
  if (node.deleting) return DELETING;
  if (ownership.kind === "optedOut") return { topic, why: `It gets none: it has the label ${ownership.label}=true.` };
  if (pool.reserve(node)) return { topic, action, why: "It will get a free block of the cluster CIDR." };
  return {
    topic,
    blockedBy: "CIDRNotAvailable",
    why: `It waits for a block: all of ${pool.exhausted?.cluster.text} is in use.`,
  };
}
