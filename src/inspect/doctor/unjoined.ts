import type { CoreV1Event } from "@kubernetes/client-node";
import { msUntilOverdue, NO_NODE_ADVICE } from "../../controllers/lifecycle/rejoin.ts";
import { parseProviderId } from "../../gce/names.ts";
import { Inventory } from "../../fleet/inventory.ts";
import type { Connection } from "../../fleet/connect.ts";
import type { NodeExplanation } from "../nodes.ts";
import { messageOf } from "../../runtime/text.ts";
import { type Diagnosis, fault, unchecked } from "./diagnosis.ts";

const REASONS = ["DeletingNode", "InstanceWithoutNode"];

/** VMs that run under the name of a Node that we deleted, and have not joined. Only our events remember such Nodes. */
export async function checkUnjoinedVms(
  { client, cloud, runtime }: Connection,
  nodes: readonly NodeExplanation[],
  signal: AbortSignal,
): Promise<Diagnosis[]> {
  const joined = new Set(nodes.flatMap(({ node, vm }) => [node, vm]));
  const inventory = new Inventory(cloud, () => false, runtime);
  try {
    const lists = REASONS.map((reason) =>
      client.list<CoreV1Event>("/api/v1/namespaces/default/events", { fieldSelector: `reason=${reason}` }, signal),
    );
    const deletedAt = new Map<string, number>();
    for (const { message = "", involvedObject, firstTimestamp } of (await Promise.all(lists)).flat()) {
      const providerId = /gce:\/\/[^/]+\/[^/]+\/[-a-z0-9]+/.exec(message)?.[0];
      if (providerId === undefined || joined.has(providerId) || joined.has(involvedObject.name)) continue;
      deletedAt.set(providerId, Date.parse(String(firstTimestamp)));
    }
    const found = [...deletedAt].map(async ([providerId, at]): Promise<Diagnosis[]> => {
      const ref = parseProviderId(providerId);
      const lookup = ref && (await inventory.lookup(ref, signal));
      if (lookup?.kind !== "found" || lookup.vm.status !== "RUNNING" || msUntilOverdue(lookup.vm, at) > 0) return [];
      return [fault("nodes", `VM ${providerId} has been running for over 10 minutes without a Node`, NO_NODE_ADVICE)];
    });
    return (await Promise.all(found)).flat();
  } catch (error) {
    const message = `VMs that did not join again could not be looked for: ${messageOf(error)}`;
    return [unchecked("nodes", message, "Run doctor as a user who may list events in the namespace default.")];
  }
}
