import { lastSegment } from "../gce/names.ts";
import type { NodeView } from "../kube/nodes.ts";
import { Annotation } from "../kube/well-known.ts";
import type { Member } from "./groups.ts";

/** Joins members to Nodes. On AWS the instance ID alone names a VM, and providerIDs vary in form. */
export function nodeFinder(nodes: Iterable<NodeView>): (member: Pick<Member, "providerID">) => NodeView | undefined {
  const keyOf = (providerId: string): string => (providerId.startsWith("aws:") ? lastSegment(providerId) : providerId);
  const byKey = new Map<string, NodeView>();
  for (const node of nodes) if (node.providerId) byKey.set(keyOf(node.providerId), node);
  return ({ providerID }) => (providerID === undefined ? undefined : byKey.get(keyOf(providerID)));
}

/** The provider's verdict, unless the Node asks for an update itself. */
export function updateOf(member: Member, node: NodeView | undefined): Member["update"] {
  const asked = node?.annotations[Annotation.kopsNeedsUpdate] !== undefined && member.update.state !== "outdated";
  return asked
    ? { state: "outdated", why: `its Node has the annotation ${Annotation.kopsNeedsUpdate}` }
    : member.update;
}
