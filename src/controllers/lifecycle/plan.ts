import { isStopped, isUnbooted } from "../../instances/vm.ts";
import type { Reading } from "../../instances/zone-reader.ts";
import type { Kubelet } from "../../kube/heartbeats.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { Annotation, TaintKey } from "../../kube/well-known.ts";

/** All that is known about a Node that is ours. */
export interface Evidence {
  readonly node: NodeView;
  readonly kubelet: Kubelet;
  readonly reading: Reading;
  /** Whether this process has ever found the Node's VM. */
  readonly vmSeen: boolean;
}

export type DeletionReason = "vmGone" | "vmReplaced" | "unmatched";

export type Verdict =
  | { readonly action: "delete"; readonly reason: DeletionReason; readonly why: string }
  | { readonly action: "taint" | "untaint"; readonly why: string }
  /** `alarming` when the operator should hear of it. */
  | { readonly action: "keep"; readonly why: string; readonly alarming?: true };

export function judge({ node, kubelet, reading, vmSeen }: Evidence): Verdict {
  const silent = kubelet.state === "silent";
  const recordedId = node.annotations[Annotation.instanceId];
  if (reading.kind === "gone") {
    const outlivedVm = (kubelet.renewedAt ?? -Infinity) > reading.since;
    if (!silent) {
      const why = "its VM does not exist, but its kubelet is not silent";
      return outlivedVm ? { action: "keep", why, alarming: true } : { action: "keep", why };
    }
    // Either sign suggests a wrong providerID, where a kubelet's pause would cost it its Node.
    const doubtful = outlivedVm || (!vmSeen && recordedId === undefined);
    if (doubtful && node.ready === "True") {
      const doubt = outlivedVm ? "its kubelet has run since then" : "it has never been seen to exist";
      return { action: "keep", why: `its VM does not exist, but ${doubt} and the Node is still Ready` };
    }
    return { action: "delete", reason: "vmGone", why: "its VM does not exist and its kubelet is silent" };
  }

  const { vm } = reading;
  if (silent && isUnbooted(vm) && recordedId !== undefined && recordedId !== vm.id) {
    return {
      action: "delete",
      reason: "vmReplaced",
      why: "its VM was replaced by one that has not booted yet, and its kubelet is silent",
    };
  }
  const tainted = hasTaint(node, TaintKey.shutdown);
  if (!tainted && silent && isStopped(vm)) {
    return { action: "taint", why: `its VM is ${vm.status} and its kubelet is silent` };
  }
  if (tainted && vm.status === "RUNNING") return { action: "untaint", why: "its VM is running again" };
  return { action: "keep", why: `its VM exists and is ${vm.status}` };
}

export function changesTaint(verdict: Verdict | undefined): verdict is Verdict & { action: "taint" | "untaint" } {
  return verdict?.action === "taint" || verdict?.action === "untaint";
}

/** Whether a Node without a providerID has met every condition for deletion but the cloud's own. */
export function mayDeleteUnmatched(node: NodeView, kubelet: Kubelet, afterMs: number | undefined): boolean {
  const waited = afterMs !== undefined && kubelet.state === "silent" && kubelet.quietForMs >= afterMs;
  return waited && node.providerId === undefined && hasTaint(node, TaintKey.uninitialized) && node.ready !== "True";
}

/** The one line that is logged before each deletion or taint. */
export function describeEvidence(node: NodeView, kubelet: Kubelet, reading: Reading | string): object {
  const found = typeof reading !== "string" && reading.kind === "found" ? reading.vm : undefined;
  return {
    uid: node.uid,
    providerID: node.providerId,
    ready: node.ready,
    recordedVmId: node.annotations[Annotation.instanceId],
    currentVmId: found?.id,
    silenceBasis: kubelet.basis,
    leaseAgeSeconds: Math.round(kubelet.quietForMs / 100) / 10,
    cloudReply: typeof reading === "string" ? reading : reading.kind === "gone" ? reading.reply : reading.vm.status,
  };
}
