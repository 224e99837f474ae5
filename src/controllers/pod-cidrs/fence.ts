import { randomUUID } from "node:crypto";
import { isKubeError } from "../../kube/errors.ts";
import { nodeSubject } from "../../kube/events.ts";
import type { NodeWriter } from "../../kube/node-writer.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { Annotation } from "../../kube/well-known.ts";
import { backoffMs } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/text.ts";
import type { ControllerParts } from "../controller.ts";
import { adviceAfter } from "../advice.ts";

const PATIENT_ATTEMPTS = 4;

/**
 * An earlier leader's write may still be on its way to a Node that has no CIDR yet, with a block that looks free to
 * us. Such a write succeeds only on the Node's present resource version, so this changes the Node to make it fail.
 */
export async function fence(
  { fleet, events, runtime }: ControllerParts,
  writer: NodeWriter,
  node: NodeView,
  signal: AbortSignal,
): Promise<void> {
  for (let attempt = 1; fleet.nodes.get(node.name)?.resourceVersion === node.resourceVersion; attempt++) {
    try {
      await writer.patch(node, { annotations: { [Annotation.podCidrPending]: randomUUID() } }, "foreground", signal);
      return;
    } catch (error) {
      signal.throwIfAborted();
      const advice = adviceAfter(error, node.name, "the API server and the controller's RBAC", runtime);
      if (attempt >= PATIENT_ATTEMPTS) {
        // Admission would refuse the late write too, and one such Node must not hold up the rest.
        if (isRefusedByAdmission(error)) return;
        const message = `No pod CIDRs are assigned until this Node can be written to or is deleted, as an earlier leader's write may still reach it: ${messageOf(error)}. ${advice}`;
        events.record(nodeSubject(node), { type: "Warning", reason: "CIDRAssignmentFailed", message }, signal);
      }
      await runtime.clock.sleep(backoffMs(attempt, 250, 2000), signal);
    }
  }
}

/** Admission may answer with any status, so the text is what tells it from an outage. */
function isRefusedByAdmission(error: unknown): boolean {
  return isKubeError(error, "invalid") || /(admission|calling) webhook|AdmissionPolicy/.test(messageOf(error));
}
