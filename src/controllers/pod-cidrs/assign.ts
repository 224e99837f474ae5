import { nodeSubject } from "../../kube/events.ts";
import type { NodeWriter } from "../../kube/node-writer.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { Annotation } from "../../kube/well-known.ts";
import { logChange } from "../../runtime/changes.ts";
import { messageOf } from "../../runtime/text.ts";
import type { Outcome } from "../../runtime/work-queue.ts";
import type { ControllerParts } from "../controller.ts";
import { adviceAfter } from "../advice.ts";
import { assignment } from "./plan.ts";

/** Writes a Node's pod CIDRs. The write carries the version of `node`, so it never overwrites any. */
export async function assignPodCidrs(
  { events, runtime }: ControllerParts,
  writer: NodeWriter,
  node: NodeView,
  podCIDRs: readonly string[],
  vm: string | undefined,
  signal: AbortSignal,
): Promise<Outcome> {
  logChange(runtime.log, assignment(node, podCIDRs, vm));
  const patch = { annotations: { [Annotation.podCidrPending]: null }, spec: { podCIDR: podCIDRs[0], podCIDRs } };
  try {
    const { kind } = await writer.patch(node, patch, "foreground", signal);
    // After a conflict the cache has the newer Node. That queues no pass unless a field that we read has changed.
    return kind === "conflict" ? { againInMs: 10 } : "done";
  } catch (error) {
    signal.throwIfAborted();
    const advice = adviceAfter(error, node.name, "the controller's RBAC and any admission webhook on Nodes", runtime);
    const message = `The pod CIDRs ${podCIDRs.join(",")} could not be written: ${messageOf(error)}. ${advice}`;
    events.record(nodeSubject(node), { type: "Warning", reason: "CIDRAssignmentFailed", message }, signal);
    throw error;
  }
}
