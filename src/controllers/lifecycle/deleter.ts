import { nodeSubject } from "../../kube/events.ts";
import { type Heartbeats, isSilent, isUnheard } from "../../fleet/heartbeats.ts";
import type { NodeWriter } from "../../kube/node-writer.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { withDeadline } from "../../runtime/abort.ts";
import { reportBug } from "../../runtime/bugs.ts";
import { logChange } from "../../runtime/changes.ts";
import type { Labels } from "../../runtime/metrics.ts";
import { messageOf } from "../../runtime/text.ts";
import { Semaphore } from "../../runtime/wait-line.ts";
import type { Outcome } from "../../runtime/work-queue.ts";
import type { ControllerParts } from "../controller.ts";
import { deletion, type DeletionReason } from "./plan.ts";

/** How long a reading may justify a deletion. It is less than a new VM needs to boot and take the Node over. */
const EVIDENCE_VALID_MS = 5000;
/** With more than this, readings would grow too old while deletions wait in the API client's queue. */
const DELETIONS_AT_ONCE = 64;

/** The result of fresh gets that allow a deletion. */
export interface Proof {
  /** The Node as it was judged. The deletion fails if the Node has changed since. */
  readonly node: NodeView;
  readonly reason: DeletionReason;
  readonly why: string;
  readonly startedAt: number;
  readonly evidence: object;
  /** Judges once more, after the Lease has been read again. If it returns true, the deletion is sent at once. */
  commit?(): boolean;
  onDeleted?(): void;
}

/** The only code that deletes a Node. */
export class NodeDeleter {
  private readonly slots = new Semaphore(DELETIONS_AT_ONCE);
  private readonly countDeletion: (labels: Labels) => void;

  constructor(
    private readonly parts: ControllerParts,
    private readonly heartbeats: Heartbeats,
    private readonly writer: NodeWriter,
  ) {
    this.countDeletion = parts.runtime.metrics.counter(
      {
        name: "gce_ccm_node_deletions_total",
        help: "Nodes deleted, by reason.",
        labelNames: ["reason"],
      },
      (["vmGone", "vmReplaced", "unmatched"] satisfies DeletionReason[]).map((reason) => ({ reason })),
    );
  }

  /** `prove` asks the cloud. If it proves nothing or anything fails, the caller starts again from the beginning. */
  deleteIfProven(prove: () => Promise<Proof | undefined>, signal: AbortSignal): Promise<Outcome> {
    return this.slots.run(signal, async () => {
      const proof = await prove();
      if (proof === undefined) return "done";
      const isQuiet = proof.reason === "vmReplaced" ? isUnheard : isSilent;
      if (!(await this.heartbeats.confirmSilent(proof.node, signal, isQuiet))) return "done";
      return proof.commit?.() === false ? "done" : this.delete(proof, signal);
    });
  }

  private async delete(
    { node, reason, why, startedAt, evidence, onDeleted }: Proof,
    signal: AbortSignal,
  ): Promise<Outcome> {
    const { events, runtime } = this.parts;
    const remainingMs = (): number => startedAt + EVIDENCE_VALID_MS - runtime.clock.now();
    if (remainingMs() <= 0) return "retry";
    logChange(runtime.log, deletion(node, { reason, why }, evidence));
    // The evidence's age is checked again as the request leaves. A process that was frozen may send the request
    // before the deadline's timer has fired.
    const guard = (): void => {
      runtime.guardWrite();
      if (remainingMs() <= 0) throw new Error("the evidence grew too old");
    };
    try {
      if (!(await withDeadline(remainingMs(), signal, (deadline) => this.writer.delete(node, guard, deadline)))) {
        return "retry";
      }
    } catch (error) {
      signal.throwIfAborted();
      reportBug(runtime, error, { node: node.name });
      const message = `Failed deleting node ${node.name}: ${messageOf(error)}. The evidence will be gathered again.`;
      events.record(nodeSubject(node), { type: "Warning", reason: "DeletingNodeFailed", message }, signal);
      return "retry";
    }
    this.countDeletion({ reason });
    const message = `Deleted node ${node.name} because ${why}.${node.providerId ? ` Its providerID was ${node.providerId}.` : ""}`;
    onDeleted?.();
    events.record(nodeSubject(node), { type: "Normal", reason: "DeletingNode", message }, signal);
    return "done";
  }
}
