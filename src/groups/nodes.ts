import { lastSegment } from "../gce/names.ts";
import type { NodeView } from "../kube/nodes.ts";
import { Annotation } from "../kube/well-known.ts";
import type { Member } from "./groups.ts";

export type NodeFinder = (member: Pick<Member, "providerID">) => NodeView | undefined;

/** Joins members to Nodes. On AWS the instance ID alone names a VM, and providerIDs vary in form. */
export function nodeFinder(
  nodes: Iterable<NodeView>,
  vmOf: (node: NodeView) => string | undefined = (node) => node.providerId,
): NodeFinder {
  const keyOf = (providerId: string): string => (providerId.startsWith("aws:") ? lastSegment(providerId) : providerId);
  const byKey = new Map<string, NodeView>();
  for (const node of nodes) {
    const providerId = vmOf(node);
    if (providerId === undefined) continue;
    // A VM whose kubelet was renamed leaves a dead Node behind, and its Pods are on the live one.
    const rival = byKey.get(keyOf(providerId));
    if (rival === undefined || isLivelier(node, rival)) byKey.set(keyOf(providerId), node);
  }
  return ({ providerID }) => (providerID === undefined ? undefined : byKey.get(keyOf(providerID)));
}

function isLivelier(node: NodeView, rival: NodeView): boolean {
  const readiness = Number(node.ready === "True") - Number(rival.ready === "True");
  return (readiness || node.createdAtEpochMs - rival.createdAtEpochMs) > 0;
}

/** The provider's verdict, unless the Node asks for an update itself. */
export function updateOf(member: Member, node: NodeView | undefined): Member["update"] {
  const asked = node?.annotations[Annotation.kopsNeedsUpdate] !== undefined && member.update.state !== "outdated";
  return asked
    ? { state: "outdated", why: `its Node has the annotation ${Annotation.kopsNeedsUpdate}` }
    : member.update;
}
