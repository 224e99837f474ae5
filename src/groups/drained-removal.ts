import { InvalidInputError } from "../runtime/errors.ts";
import type { NodeView } from "../kube/nodes.ts";
import { withScope } from "../runtime/abort.ts";
import { grouped } from "../runtime/collections.ts";
import type { Member } from "./groups.ts";
import { isRunning, type NodeFinder } from "./member-state.ts";
import { drain } from "./rolling/drain.ts";
import { rollIdOf } from "./rolling/journal.ts";
import { NodeMarker } from "./rolling/node-marker.ts";
import type { DrainTimings, RollParts } from "./rolling/parts.ts";
import { missingNodesError, takesPart } from "./rolling/plan.ts";

/** Chooses the `count` members whose loss matters least. Among equals, it takes from the zone that has the most. */
export function chooseVictims(members: readonly Member[], nodeOf: NodeFinder, count: number): Member[] {
  // From least to most: a VM that is not running, a cordoned Node, a NotReady Node, a Ready Node, and last a running
  // VM without a Node, which could not be drained.
  const worth = (member: Member): number => {
    const node = nodeOf(member);
    return [!isRunning(member), node?.unschedulable, node && node.ready !== "True", node, true].findIndex(Boolean);
  };
  const byNeed = (a: Member, b: Member): number =>
    worth(a) - worth(b) || Number(b.update.state === "outdated") - Number(a.update.state === "outdated");
  const candidates = members.filter((member) => takesPart(member)).sort(byNeed);
  // Counting down within each zone puts a fuller zone's members ahead of an emptier one's.
  const ranked = [...grouped(candidates.map((member) => [member.zone, member] as const)).values()].flatMap((zone) =>
    zone.map((member, index) => ({ member, left: zone.length - index })),
  );
  return ranked
    .sort((a, b) => worth(a.member) - worth(b.member) || b.left - a.left)
    .slice(0, count)
    .map(({ member }) => member);
}

/** Drains all of the members before it deletes any. After a failure it uncordons the Nodes that it cordoned. */
export async function drainAndRemove(
  parts: RollParts<DrainTimings>,
  members: readonly Member[],
  signal: AbortSignal,
): Promise<void> {
  const { groups, group, client, join, say } = parts;
  const names = new Set(members.map(({ name }) => name));
  /** By member name, the UID of the Node that was drained. */
  const drained = new Map<string, string>();
  const claimUndrained = (current: readonly Member[]): NodeView[] => {
    const missing = current.filter((member) => isRunning(member) && !join.nodeOf(member) && !drained.has(member.name));
    if (missing.length > 0 && !parts.allowMissingNodes) throw missingNodesError(missing.map(({ name }) => name));
    return current.flatMap((member) => {
      const node = join.nodeOf(member);
      if (node === undefined || drained.get(member.name) === node.uid) return [];
      drained.set(member.name, node.uid);
      return node;
    });
  };
  // The removal has its own ID, so that a rolling update of the same group does not undo these cordons.
  const marker = new NodeMarker(client, join.nodes, `${rollIdOf(group)}-removal`);
  let nodes = claimUndrained(members);
  try {
    do {
      await drainAll(parts, marker, nodes, signal);
      // `targetSize` does not show a shrink whose operation is still running, so operations are waited for.
      const { targetSize } = await groups.settle(group, { signal });
      if (targetSize < group.targetSize) {
        throw new InvalidInputError(
          `group ${group.name} shrank from ${group.targetSize} to ${targetSize} during the drain, so nothing was deleted. Check its size, and run the command again`,
        );
      }
      // A member that was still booting may have a Node by now, with the very Pods that were evicted.
      const [current] = await Promise.all([groups.members(group, { signal }), join.identify(signal)]);
      nodes = claimUndrained(current.filter(({ name }) => names.has(name)));
    } while (nodes.length > 0);
    await groups.remove(group, [...names]);
  } catch (error) {
    const failure = await marker.tidyUp();
    if (failure) say(`The Nodes could not be uncordoned: ${failure}`);
    throw error;
  }
}

async function drainAll(
  parts: RollParts<DrainTimings>,
  marker: NodeMarker,
  nodes: readonly NodeView[],
  signal: AbortSignal,
): Promise<void> {
  await withScope(signal, async (scope) => {
    // All are cordoned first, so that no Pod moves to a Node that is about to go.
    await Promise.all(nodes.map((node) => marker.add(node, ["cordon", "exclude"], scope)));
    for (const { name } of nodes) parts.say(`${name}: cordoning and draining`);
    await Promise.all(nodes.map(({ name }) => drain(parts, name, scope)));
  });
  await parts.clock.sleep(parts.timings.postDrainDelayMs, signal);
}
