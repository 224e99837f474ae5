import type { PodNetwork } from "../../config/pod-network.ts";
import { nodeSubject, REMIND_MS } from "../../kube/events.ts";
import { NodeWriter } from "../../kube/node-writer.ts";
import { type NodeView, onNodeChange } from "../../kube/nodes.ts";
import { Annotation } from "../../kube/well-known.ts";
import type { Labels } from "../../runtime/metrics.ts";
import { type Outcome, WorkQueue } from "../../runtime/work-queue.ts";
import type { ControllerParts, Worker } from "../controller.ts";
import { assignPodCidrs } from "./assign.ts";
import { fence } from "./fence.ts";
import { planFromPool, wantsBlocks } from "./plan.ts";
import { PodCidrPool } from "./pool.ts";

/** node-ipam from a pool: gives each Node a block of each cluster CIDR. */
export class RangeAllocator implements Worker {
  private readonly queue: WorkQueue;
  private readonly writer: NodeWriter;
  private readonly pool: PodCidrPool;
  /** Nodes that found the pool empty, longest wait first. */
  private readonly waiting = new Set<string>();
  private readonly waitingWithBlocks = new Set<string>();
  private readonly countAllocation: (labels: Labels) => void;

  constructor(
    private readonly parts: ControllerParts,
    network: PodNetwork,
  ) {
    const { fleet, client, runtime } = parts;
    const { metrics } = runtime;
    this.writer = new NodeWriter(client, fleet.nodes);
    this.pool = new PodCidrPool(network);
    const reconcile = (name: string, signal: AbortSignal): Promise<Outcome> => this.reconcile(name, signal);
    this.queue = new WorkQueue(
      { name: "rangeCIDRAllocator", firstBackoffMs: 250, longestBackoffMs: 60_000, reconcile },
      runtime,
    );

    const labelNames = ["clusterCIDR"];
    this.countAllocation = metrics.counter({
      name: "node_ipam_controller_cidrset_cidrs_allocations_total",
      help: "Blocks taken from the pool.",
      labelNames,
    });
    const countRelease = metrics.counter({
      name: "node_ipam_controller_cidrset_cidrs_releases_total",
      help: "Blocks returned to the pool.",
      labelNames,
    });
    metrics.gauge(
      { name: "node_ipam_controller_cidrset_usage_cidrs", help: "The share of the pool's blocks in use.", labelNames },
      () => this.pool.families.map(({ used, count, cluster }) => [used / count, { clusterCIDR: cluster.text }]),
    );

    fleet.nodes.changes.add((current, previous) => {
      const freed = this.pool.observe(current, previous);
      if (freed.length === 0) return;
      for (const { cluster } of this.pool.families) {
        if (freed.some(({ family }) => family === cluster.family)) countRelease({ clusterCIDR: cluster.text });
      }
      this.serveNext();
    });
    onNodeChange(fleet.nodes, (name) => this.queue.add(name));
  }

  async run(signal: AbortSignal): Promise<void> {
    const { fleet } = this.parts;
    const pending = [...fleet.nodes.values()].filter((node) => wantsBlocks(node, fleet.ownershipOf(node)));
    await Promise.allSettled(pending.map((node) => fence(this.parts, this.writer, node, signal)));
    await this.queue.run(signal);
  }

  private async reconcile(name: string, signal: AbortSignal): Promise<Outcome> {
    const { fleet, events } = this.parts;
    const node = fleet.nodes.get(name);
    const ownership = node && fleet.ownershipOf(node);
    const plan = node && ownership && planFromPool(node, ownership, this.pool.stateFor(node, ownership));
    if (node && plan?.kind === "blocked" && plan.reason === "CIDRNotAvailable") {
      this.waiting.add(name);
      if (this.pool.holds(node)) this.waitingWithBlocks.add(name);
    } else {
      this.waitingWithBlocks.delete(name);
      if (this.waiting.delete(name)) this.serveNext();
    }
    if (node === undefined || plan === undefined) return "done";
    if (plan.kind === "assign") return this.assign(node, plan.cidrs, signal);

    if (node.podCidrs.length > 0 && node.annotations[Annotation.podCidrPending] !== undefined) {
      await this.writer.patch(node, { annotations: { [Annotation.podCidrPending]: null } }, "background", signal);
    }
    if (plan.kind === "blocked") {
      events.record(nodeSubject(node), { type: "Warning", reason: plan.reason, message: plan.message }, signal);
      return { againInMs: REMIND_MS };
    }
    if (node.podCidrs.length === 0 && this.pool.withdraw(node)) this.serveNext();
    return "done";
  }

  private async assign(node: NodeView, cidrs: readonly string[], signal: AbortSignal): Promise<Outcome> {
    const outcome = await assignPodCidrs(this.parts, this.writer, node, cidrs, undefined, signal);
    if (this.parts.fleet.nodes.get(node.name)?.podCidrs[0] === cidrs[0]) {
      for (const { cluster } of this.pool.families) this.countAllocation({ clusterCIDR: cluster.text });
    }
    return outcome;
  }

  /** Each Node that is served wakes the next, for as long as blocks are free. */
  private serveNext(): void {
    const [longestWaiting] = this.waiting;
    if (longestWaiting !== undefined && !this.pool.exhausted) this.queue.add(longestWaiting);
    // A Node that has blocks reserved may be served though one family has none free.
    for (const name of this.pool.exhausted ? this.waitingWithBlocks : []) this.queue.add(name);
  }
}
