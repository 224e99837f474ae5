import type { Settings } from "../config/settings.ts";
import type { InspectorParts, Subject } from "../controllers/definition.ts";
import type { Finding, InspectedNode, Inspector } from "../controllers/inspector.ts";
import { type Observation, observeNode } from "../controllers/node/observe.ts";
import { lookupFailed } from "../controllers/node/refusals.ts";
import type { Connection } from "../fleet/connect.ts";
import { Fleet } from "../fleet/fleet.ts";
import { Heartbeats, isUnheard } from "../fleet/heartbeats.ts";
import { createNodeCache, type NodeView, onNodeChange } from "../kube/nodes.ts";
import { RequiredCaches } from "../manager/caches.ts";
import { definitionsOf } from "../manager/definitions.ts";
import { withScope } from "../runtime/abort.ts";
import { grouped } from "../runtime/collections.ts";

/** Longer than the 12 seconds in which a kubelet with the usual Lease renews it or counts as silent. */
const KUBELET_WAIT_MS = 20_000;
const KUBELET_POLL_MS = 100;

export interface Report {
  readonly nodes: readonly InspectedNode[];
  /** By object, in the order of the controllers. */
  readonly findings: ReadonlyMap<string, readonly Finding[]>;
}

/** Reads the cluster and asks each controller for its findings. `explain`, `doctor` and dry runs all print these. */
export class Inspection {
  readonly caches = new RequiredCaches();
  readonly fleet: Fleet;
  readonly heartbeats: Heartbeats;
  private readonly inspectors: readonly Inspector[];
  private readonly nodeName: string | undefined;
  /** When each Node, or what we know of its kubelet, last changed. */
  private readonly changedAt = new Map<string, number>();

  constructor(
    settings: Settings,
    private readonly connection: Connection,
    subject?: Subject,
  ) {
    const { cloud, client, runtime } = connection;
    const definitions = definitionsOf(settings.controllers).filter(
      ({ explains }) => subject === undefined || explains === subject.kind,
    );
    this.nodeName = subject?.kind === "node" ? subject.name : undefined;
    const query = { fieldSelector: this.nodeName && `metadata.name=${this.nodeName}` };
    const needsAllNodes = definitions.some(({ comparesNodes }) => comparesNodes);
    const nodes = this.caches.add("Nodes", createNodeCache(client, runtime, needsAllNodes ? undefined : query));
    this.fleet = new Fleet(cloud, nodes, settings.flags.enableMultiProject, runtime);
    this.heartbeats = new Heartbeats(client, nodes, runtime, query);
    const noteChange = (name: string): void =>
      void (nodes.get(name) ? this.changedAt.set(name, runtime.clock.now()) : this.changedAt.delete(name));
    onNodeChange(nodes, noteChange);
    this.heartbeats.changes.add(noteChange);
    const require: InspectorParts["require"] = (kind, create) => this.caches.add(kind, create(client, runtime));
    const parts = { settings, fleet: this.fleet, client, runtime, subject, require };
    this.inspectors = definitions.map((definition) => definition.inspector(parts));
  }

  /** Inspects for a command that someone waits for. If the API server is down, this throws instead of retrying. */
  once(signal: AbortSignal, kubeletWaitMs?: number): Promise<Report> {
    return withScope(signal, async (scope) => {
      await Promise.all(this.caches.all.map((cache) => cache.list(scope)));
      // A kubelet counts as silent only while its Node is watched too.
      if (this.watchesKubelets) for (const watch of [this.fleet.nodes, this.heartbeats]) void watch.run(scope);
      return this.report(scope, kubeletWaitMs);
    });
  }

  get watchesKubelets(): boolean {
    return this.inspectors.some(({ waitsForKubelet }) => waitsForKubelet);
  }

  /** From the Nodes and Services that the caches hold now. */
  async report(signal: AbortSignal, kubeletWaitMs: number = KUBELET_WAIT_MS): Promise<Report> {
    // Whether project-id is wrong depends on all the Nodes' projects, so those are known before any Node is observed.
    const projectErrors = await this.fleet.resolveProjects(signal);
    const chosen = [...this.fleet.nodes.values()].filter(({ name }) => name === (this.nodeName ?? name));
    const observed = await Promise.all(
      chosen.map(async (node) => ({ node, observation: await this.observe(node, projectErrors, signal) })),
    );
    await this.waitForKubelets(chosen, kubeletWaitMs, signal);
    const nodes = observed.map(({ node, observation }) => ({
      node,
      observation,
      vm: observation.kind === "vm" ? observation.found.vm : undefined,
      kubelet: this.heartbeats.kubeletOf(node),
    }));
    const findings = await Promise.all(this.inspectors.map((inspector) => inspector.inspect(nodes, signal)));
    // An inspector turns an abort into a failure of one object, which must not pass for a complete report.
    signal.throwIfAborted();
    return { nodes, findings: grouped(findings.flatMap((each) => [...each])) };
  }

  private async observe(
    node: NodeView,
    projectErrors: ReadonlyMap<string, unknown>,
    signal: AbortSignal,
  ): Promise<Observation> {
    const { fleet, heartbeats } = this;
    // A running dry run reuses the reading of the last sweep, unless the Node has changed since. Another controller
    // manager may have updated the Node from a newer reading, and ours would then seem to call for undoing that.
    const found = fleet.readingOf(node);
    const isCurrent = found?.kind === "found" && found.startedAt >= (this.changedAt.get(node.name) ?? Infinity);
    if (isCurrent && !isUnheard(heartbeats.kubeletOf(node))) return { kind: "vm", found, matchedBy: "providerID" };
    try {
      const ownership = fleet.ownershipOf(node);
      if (ownership.kind === "unresolvedProject" && projectErrors.has(ownership.project)) {
        throw projectErrors.get(ownership.project);
      }
      return await observeNode(node, fleet, signal);
    } catch (error) {
      signal.throwIfAborted();
      return { kind: "refused", refusal: lookupFailed(error, node.name, this.connection.runtime), final: false };
    }
  }

  private async waitForKubelets(nodes: readonly NodeView[], waitMs: number, signal: AbortSignal): Promise<void> {
    const { heartbeats } = this;
    const { clock } = this.connection.runtime;
    const awaited = nodes.filter((node) => this.inspectors.some((inspector) => inspector.waitsForKubelet?.(node)));
    const giveUpAt = clock.now() + waitMs;
    while (awaited.some((node) => heartbeats.kubeletOf(node).state === "unknown")) {
      if (heartbeats.whyBlind !== undefined || clock.now() >= giveUpAt) return;
      await clock.sleep(KUBELET_POLL_MS, signal);
    }
  }
}

/** Why the Node's VM could not be read, if it could not. */
export function lookupFailureOf({ observation }: InspectedNode): string | undefined {
  const refusal = observation.kind === "refused" ? observation.refusal : undefined;
  return refusal?.reason === "CloudLookupFailed" ? refusal.message : undefined;
}
