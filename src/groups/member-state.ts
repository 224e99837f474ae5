import type { NodeView } from "../kube/nodes.ts";
import { Annotation } from "../kube/well-known.ts";
import type { Member } from "./groups.ts";

export type NodeFinder = (member: Member) => NodeView | undefined;

/** Whether a VM with this status is stopped or suspended, or on its way there. */
export function isHalted(status: string | null | undefined): boolean {
  return /^(STOP|SUSPEND|TERMINATED)/.test(status ?? "");
}

/** Whether the member's VM is up, and so may hold Pods. */
export function isRunning({ state, status }: Member): boolean {
  return state === "running" && !isHalted(status);
}

/** Whether the member needs an update: the provider decides, unless the Node's kOps annotation asks for one. */
export function updateOf(member: Member, node: NodeView | undefined): Member["update"] {
  const asked = node?.annotations[Annotation.kopsNeedsUpdate] !== undefined && member.update.state !== "outdated";
  return asked
    ? { state: "outdated", why: `its Node has the annotation ${Annotation.kopsNeedsUpdate}` }
    : member.update;
}
