import type { Ownership } from "../../fleet/ownership.ts";
import type { Reading } from "../../fleet/zone-reader.ts";
import type { Kubelet } from "../../fleet/heartbeats.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { TaintKey } from "../../kube/well-known.ts";
import { formatDuration } from "../../config/duration.ts";
import type { Finding } from "../controller.ts";
import { BRAKE_CAVEAT } from "./brake.ts";
import {
  describeEvidence,
  hingesOnKubelet,
  judge,
  type LifecyclePolicy,
  type Verdict,
  verdictAfterTaint,
} from "./plan.ts";

const topic = "Lifecycle";

const OUTCOMES: Readonly<Record<Verdict["action"], { action?: string; outcome: string }>> = {
  delete: { action: "delete", outcome: "It will be deleted" },
  taint: { action: "taint", outcome: "It will be kept, with the shutdown taint" },
  markOutOfService: { action: "mark out of service", outcome: "It will get the out-of-service taint" },
  untaint: { action: "untaint", outcome: "The taints for its stopped VM will be removed" },
  keep: { outcome: "It will be neither deleted nor tainted" },
};

const STAYS_TAINTED = { action: undefined, outcome: "It is kept, and its shutdown taint stays" };
const BOTH_TAINTS = {
  action: "taint, mark out of service",
  outcome: "It will be kept, with the shutdown and out-of-service taints",
};

/** `manyGone` is whether enough VMs are known to be gone to engage the brake. */
export function explainLifecycle(
  node: NodeView,
  ownership: Ownership,
  reading: Reading | undefined,
  kubelet: Kubelet,
  policy: LifecyclePolicy,
  manyGone: boolean,
): Finding {
  if (node.deleting) return { topic, why: "It is being deleted already, and waits for its finalizers." };
  if (ownership.kind === "unidentified") return { topic, why: withoutProviderId(node, policy) };
  if (ownership.kind !== "ours") return { topic, why: "It is never deleted or tainted: it is not managed." };
  if (reading === undefined) return { topic, why: `${OUTCOMES.keep.outcome}: its VM could not be read.` };
  const evidence = { node, kubelet, reading, vmSeen: false };
  const verdict = judge(evidence, policy);
  const usual =
    verdict.action === "keep" && hasTaint(node, TaintKey.shutdown) ? STAYS_TAINTED : OUTCOMES[verdict.action];
  const { action, outcome } = verdictAfterTaint(evidence, policy) ? BOTH_TAINTS : usual;
  const details = hingesOnKubelet(node, reading, policy) ? describeEvidence(node, kubelet, reading) : undefined;
  const why = `${outcome}: ${verdict.why}.`;
  if (verdict.action !== "delete" || judge({ ...evidence, braked: true }, policy).action === "delete") {
    return { topic, action, why, details };
  }
  // The caveat is always given, since only the leader knows how many Nodes it has just deleted.
  return { topic, action: manyGone ? "delete (may be held)" : action, why: `${why} ${BRAKE_CAVEAT}`, details };
}

function withoutProviderId(node: NodeView, { deleteUnmatchedAfterMs: afterMs }: LifecyclePolicy): string {
  if (afterMs === undefined || !hasTaint(node, TaintKey.uninitialized)) {
    return "It is never deleted or tainted while it has no providerID.";
  }
  return `It has no providerID. It is deleted only if it matches no VM, is not Ready, and its kubelet stays silent for ${formatDuration(afterMs)}.`;
}
