import { parseCidr } from "../../runtime/cidr.ts";
import type { PodNetwork } from "../../config/pod-network.ts";
import { aliasRangesOf, isAliased } from "../../fleet/addresses.ts";
import type { Vm } from "../../fleet/vm.ts";
import { NEW_POD_CIDR_ADVICE } from "../../kube/advice.ts";
import type { EventText } from "../../kube/events.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { Annotation, TaintKey } from "../../kube/well-known.ts";

const AUTOSCALER_TAINTS = [TaintKey.toBeDeleted, TaintKey.deletionCandidate];

/** A pod CIDR of the Node that should be in an alias range of its VM, and is not. */
export function strandedPodCidr(
  node: NodeView,
  vm: Vm,
  allocator: PodNetwork["allocator"],
  replaced: boolean,
): string | undefined {
  const fromAliases = allocator === "CloudAllocator" || hasTaint(node, TaintKey.podCidrMismatch);
  if (allocator === "RangeAllocator" || !(fromAliases || replaced)) return undefined;
  // When another program allocates pod CIDRs, an alias range of the same size shows that it takes them from aliases.
  const sizeOf = (text: string): string => `${parseCidr(text)?.family}/${parseCidr(text)?.prefixLength}`;
  const hasAliasLike = (podCidr: string): boolean => aliasRangesOf(vm.nics).map(sizeOf).includes(sizeOf(podCidr));
  return node.podCidrs.find((podCidr) => !isAliased(vm.nics, podCidr) && (fromAliases || hasAliasLike(podCidr)));
}

export function strandedMessage(vm: Vm, podCidr: string): string {
  return `The Node's pod CIDR ${podCidr} is not an alias range of VM ${vm.name} and cannot be changed, so the Node is tainted ${TaintKey.podCidrMismatch}. Give the VM that range, or ${NEW_POD_CIDR_ADVICE}.`;
}

export function replacementEvent(node: NodeView, vm: Vm, stranded: string | undefined): EventText {
  const taints = AUTOSCALER_TAINTS.filter((key) => hasTaint(node, key));
  const inherited = [
    node.unschedulable && `It has inherited a cordon; lift that with "kubectl uncordon ${node.name}".`,
    ...taints.map(
      (key) => `It has inherited the taint ${key}; remove that with "kubectl taint node ${node.name} ${key}-".`,
    ),
    stranded && strandedMessage(vm, stranded),
  ].filter(Boolean);
  const news = `VM ${vm.name} was replaced (id ${node.annotations[Annotation.instanceId]} is now ${vm.id}), and the new one's kubelet has taken over this Node.`;
  const type = inherited.length > 0 ? "Warning" : "Normal";
  return { type, reason: "InstanceReplaced", message: [news, ...inherited].join(" ") };
}
