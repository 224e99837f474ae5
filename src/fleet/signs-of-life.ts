import type { Kubelet } from "./heartbeats.ts";
import type { NodeView } from "../kube/nodes.ts";
import { Annotation } from "../kube/well-known.ts";
import { isUnbooted, type Vm } from "./vm.ts";

/** Whether the VM is not the one that the Node was last seen on. */
export function isSuccessor(node: NodeView, vm: Vm): boolean {
  return (node.annotations[Annotation.instanceId] ?? vm.id) !== vm.id;
}

/**
 * Whether a kubelet may have been running on this VM since it last started. If none has, the next one will
 * register when it starts, so deleting the Node harms nobody. A VM is RUNNING long before its kubelet is, so its
 * status says little. This compares clocks of different machines, which is safe as a boot takes many seconds.
 */
export function hasKubeletRunOn(vm: Vm, node: NodeView, kubelet: Kubelet | undefined): boolean {
  if (vm.startedAtEpochMs === undefined) return !isUnbooted(vm);
  const signs = [node.statusPostedAtEpochMs, node.rebootSeenAtEpochMs, kubelet?.lastSignAtEpochMs];
  return signs.some((at) => at !== undefined && at >= (vm.startedAtEpochMs ?? 0));
}
