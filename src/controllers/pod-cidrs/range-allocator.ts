import type { PodNetwork } from "../../config/pod-network.ts";
import { NEW_POD_CIDR_ADVICE } from "../../kube/advice.ts";
import { nodeSubject } from "../../kube/events.ts";
import { NodeWriter } from "../../kube/node-writer.ts";
import { type NodeView, onNodeChange } from "../../kube/nodes.ts";
import { Annotation } from "../../kube/well-known.ts";
import type { Labels } from "../../runtime/metrics.ts";
import { type Outcome, WorkQueue } from "../../runtime/work-queue.ts";
import type { Progress, Worker } from "../../runtime/worker.ts";
import type { ControllerParts } from "../controller.ts";
import { assignPodCidrs, REMIND_MS } from "./assign.ts";
import { fence } from "./fence.ts";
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

  get progress(): Progress {
    return this.queue;
  }

  async run(signal: AbortSignal): Promise<void> {
    const pending = [...this.parts.fleet.nodes.values()].filter((node) => this.wantsCidrs(node));
    if (!this.parts.changes.dryRun) {
      await Promise.allSettled(pending.map((node) => fence(this.parts, this.writer, node, signal)));
    }
    await this.queue.run(signal);
  }

  private async reconcile(name: string, signal: AbortSignal): Promise<Outcome> {
    const { fleet, events } = this.parts;
    const node = fleet.nodes.get(name);
    const cidrs = node && this.wantsCidrs(node) ? this.pool.reserve(node) : undefined;
    if (node && cidrs === undefined && this.wantsCidrs(node)) {
      this.waiting.add(name);
      if (this.pool.holds(node)) this.waitingWithBlocks.add(name);
      const message = `Every block of ${this.pool.exhausted?.cluster.text} is in use. This Node gets the next one that is freed: delete unused Nodes, or widen --cluster-cidr.`;
      events.record(nodeSubject(node), { type: "Warning", reason: "CIDRNotAvailable", message }, signal);
      return { againInMs: REMIND_MS };
    }
    this.waitingWithBlocks.delete(name);
    if (this.waiting.delete(name)) this.serveNext();
    if (node === undefined) return "done";
    if (cidrs === undefined) return this.check(node, signal);
    const outcome = await assignPodCidrs(this.parts, this.writer, node, cidrs, {}, signal);
    if (fleet.nodes.get(name)?.podCidrs[0] === cidrs[0]) {
      for (const { cluster } of this.pool.families) this.countAllocation({ clusterCIDR: cluster.text });
    }
    return outcome;
  }

  /** Looks over a Node that needs no block. */
  private async check(node: NodeView, signal: AbortSignal): Promise<Outcome> {
    const { changes, events } = this.parts;
    if (node.podCidrs.length === 0) {
      if (this.pool.withdraw(node)) this.serveNext();
      return "done";
    }
    if (node.annotations[Annotation.podCidrPending] !== undefined && !changes.dryRun) {
      await this.writer.patch(node, { annotations: { [Annotation.podCidrPending]: null } }, "background", signal);
    }
    const others = this.pool.overlapsOf(node);
    if (others.length === 0) return "done";
    const message = `The pod CIDR ${node.podCidrs.join(",")} overlaps that of ${others.slice(0, 5).join(", ")}, and cannot be changed. Check that kube-controller-manager does not allocate too; then ${NEW_POD_CIDR_ADVICE}.`;
    events.record(nodeSubject(node), { type: "Warning", reason: "CIDROverlap", message }, signal);
    return { againInMs: REMIND_MS };
  }

  /** Each Node that is served wakes the next, for as long as blocks are free. */
  private serveNext(): void {
    const [longestWaiting] = this.waiting;
    if (longestWaiting !== undefined && !this.pool.exhausted) this.queue.add(longestWaiting);
    // One that holds a reservation may need no free block, or one of a single family.
    for (const name of this.pool.exhausted ? this.waitingWithBlocks : []) this.queue.add(name);
  }

  /** The pool is the cluster's and not the cloud's, so it serves another provider's Nodes too. */
  private wantsCidrs(node: NodeView): boolean {
    return node.podCidrs.length === 0 && !node.deleting && this.parts.fleet.ownershipOf(node).kind !== "optedOut";
  }
}
