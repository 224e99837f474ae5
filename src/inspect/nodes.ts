import type { Settings } from "../config/settings.ts";
import { type Observation, observeNode } from "../controllers/node/observe.ts";
import { lookupFailed } from "../controllers/node/refusals.ts";
import type { Finding } from "../controllers/controller.ts";
import { providerIdOf } from "../gce/names.ts";
import { Fleet } from "../fleet/fleet.ts";
import { Heartbeats, type Kubelet } from "../fleet/heartbeats.ts";
import { createNodeCache, type NodeView } from "../kube/nodes.ts";
import { Annotation } from "../kube/well-known.ts";
import { withScope } from "../runtime/abort.ts";
import type { Connection } from "../fleet/connect.ts";
import { definitionsOf } from "../manager/definitions.ts";

/** Longer than the 12 seconds in which a kubelet with the usual Lease renews it or counts as silent. */
const KUBELET_WAIT_MS = 20_000;
const POLL_MS = 100;

export interface NodeExplanation {
  readonly node: string;
  readonly uid: string;
  readonly ready: string | undefined;
  readonly kubelet: Kubelet["state"];
  readonly vm: string | undefined;
  /** The VM's status, or "gone", "unmatched", "unmanaged" or "unreadable". */
  readonly state: string;
  readonly matchedBy: string | undefined;
  readonly vmId: string | undefined;
  readonly recordedVmId: string | undefined;
  readonly podCidrs: readonly string[];
  readonly findings: readonly Finding[];
}

/** What the controllers would make of one Node, or of all, from their own plans. It changes nothing. */
export function explainNodes(
  settings: Settings,
  { cloud, client, runtime }: Connection,
  name: string | undefined,
  signal: AbortSignal,
): Promise<NodeExplanation[]> {
  const { clock } = runtime;
  const query = { fieldSelector: name && `metadata.name=${name}` };
  const definitions = definitionsOf(settings.controllers);
  const needsAllNodes = definitions.some(({ comparesNodes }) => comparesNodes);
  const nodes = createNodeCache(client, runtime, needsAllNodes ? undefined : query);
  const fleet = new Fleet(cloud, nodes, settings.flags.enableMultiProject, runtime);
  const heartbeats = new Heartbeats(client, nodes, runtime, query);

  return withScope(signal, async (scope) => {
    await nodes.list(scope);
    for (const worker of [nodes, fleet, heartbeats]) void worker.run(scope);
    const giveUpAt = clock.now() + KUBELET_WAIT_MS;
    const until = async (done: () => boolean): Promise<void> => {
      while (!done() && clock.now() < giveUpAt) await clock.sleep(POLL_MS, scope);
    };
    await until(() => !fleet.progress.busy);
    const observe = (node: NodeView): Promise<Observation> =>
      observeNode(node, fleet, scope).catch((error: unknown): Observation => ({
        kind: "refused",
        refusal: lookupFailed(error, node.name, runtime),
        final: false,
      }));
    const chosen = [...nodes.values()].filter((node) => node.name === (name ?? node.name));
    const observed = await Promise.all(chosen.map(async (node) => ({ node, observation: await observe(node) })));
    const snapshot = { settings, fleet, nodes: chosen };
    const inspectors = await Promise.all(definitions.flatMap(({ inspect }) => inspect?.(snapshot, scope) ?? []));

    const explain = async (node: NodeView, observation: Observation): Promise<NodeExplanation> => {
      const ownership = fleet.ownershipOf(node);
      if (inspectors.some((inspector) => inspector.waitsForKubelet?.(node))) {
        await until(() => heartbeats.kubeletOf(node).state !== "unknown");
      }
      const kubelet = heartbeats.kubeletOf(node);
      const vm = observation.kind === "vm" ? observation.found.vm : undefined;
      const unreadable = observation.kind === "refused" && observation.refusal.reason === "CloudLookupFailed";
      const stateWithoutVm =
        ownership.kind === "ours" ? "gone" : ownership.kind === "unidentified" ? "unmatched" : "unmanaged";
      return {
        node: node.name,
        uid: node.uid,
        ready: node.ready,
        kubelet: kubelet.state,
        vm: vm ? providerIdOf(vm) : node.providerId,
        state: vm?.status ?? (unreadable ? "unreadable" : stateWithoutVm),
        matchedBy: observation.kind === "vm" ? observation.matchedBy : undefined,
        vmId: vm?.id,
        recordedVmId: node.annotations[Annotation.instanceId],
        podCidrs: node.podCidrs,
        findings: inspectors.map((inspector) => inspector.findingOf({ node, observation, vm, kubelet })),
      };
    };
    return Promise.all(observed.map(({ node, observation }) => explain(node, observation)));
  });
}
