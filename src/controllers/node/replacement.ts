import { parseCidr } from "../../config/cidr.ts";
import type { PodNetwork } from "../../config/pod-network.ts";
import { aliasRangesOf } from "../../instances/addresses.ts";
import type { Vm } from "../../instances/vm.ts";
import type { EventText } from "../../kube/events.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { Annotation, TaintKey } from "../../kube/well-known.ts";

/** The Node's pod CIDR that came from an earlier VM's alias range, and that this VM does not have. */
export function strandedPodCidr(node: NodeView, vm: Vm, allocator: PodNetwork["allocator"]): string | undefined {
  if (allocator === "RangeAllocator") return undefined;
  const ranges = aliasRangesOf(vm.nics).flatMap((range) => parseCidr(range) ?? []);
  const fromAliases = allocator === "CloudAllocator" || hasTaint(node, TaintKey.podCidrMismatch);
  return node.podCidrs.find((text) => {
    const podCidr = parseCidr(text);
    if (podCidr === undefined || ranges.some((range) => range.text === podCidr.text)) return false;
    // When someone else allocates, an alias range of the same size is the sign that they use those.
    return (
      fromAliases ||
      ranges.some(({ family, prefixLength }) => family === podCidr.family && prefixLength === podCidr.prefixLength)
    );
  });
}

export function replacementEvent(node: NodeView, vm: Vm, stranded: string | undefined): EventText {
  const sentences = [
    `VM ${vm.name} was replaced (id ${node.annotations[Annotation.instanceId]} is now ${vm.id}), and the new one has taken over this Node.`,
    node.unschedulable && `It has inherited a cordon; lift that with "kubectl uncordon ${node.name}".`,
    stranded &&
      `The Node's pod CIDR ${stranded} is not an alias range of the new VM and cannot be changed, so the Node is tainted ${TaintKey.podCidrMismatch}. Drain it, delete it and restart its kubelet.`,
  ];
  const type = node.unschedulable || stranded ? "Warning" : "Normal";
  return { type, reason: "InstanceReplaced", message: sentences.filter(Boolean).join(" ") };
}
