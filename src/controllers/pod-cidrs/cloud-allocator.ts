import { providerIdOf, type VmRef } from "../../gce/names.ts";
import { isAliased } from "../../fleet/addresses.ts";
import { nodeSubject } from "../../kube/events.ts";
import { networkConditionFor } from "../../kube/network-condition.ts";
import { NodeWriter } from "../../kube/node-writer.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { Annotation, TaintKey } from "../../kube/well-known.ts";
import { type Outcome, WorkQueue } from "../../runtime/work-queue.ts";
import type { Progress, Worker } from "../../runtime/worker.ts";
import type { ControllerParts } from "../controller.ts";
import { type AliasPolicy, podCidrsOfVm } from "../../fleet/alias-ranges.ts";
import { assignPodCidrs, REMIND_MS } from "./assign.ts";
import { Twins } from "./twins.ts";

/** A pod CIDR is for good, so it is never taken from a reading older than this. */
const USABLE_READING_MS = 5000;

/** node-ipam from alias ranges, for Nodes that did not get theirs when they were initialised. */
export class CloudAllocator implements Worker {
  private readonly queue: WorkQueue;
  private readonly writer: NodeWriter;
  private readonly twins = new Twins();

  /** `marksNetwork` is false when the route controller runs, and so owns the condition. */
  constructor(
    private readonly parts: ControllerParts,
    private readonly policy: AliasPolicy,
    private readonly marksNetwork: boolean,
  ) {
    const { fleet, client, runtime } = parts;
    this.writer = new NodeWriter(client, fleet.nodes);
    const reconcile = (name: string, signal: AbortSignal): Promise<Outcome> => this.reconcile(name, signal);
    this.queue = new WorkQueue(
      { name: "cloudCIDRAllocator", firstBackoffMs: 1000, longestBackoffMs: 5 * 60_000, reconcile },
      runtime,
    );
    fleet.changes.add((name) => this.queue.add(name));
    fleet.nodes.changes.add((current, previous) => {
      this.twins.observe(current, previous);
      const isNew = current && current.podCidrs.length !== previous?.podCidrs.length;
      for (const name of isNew ? this.twins.of(current) : []) this.queue.add(name);
    });
  }

  get progress(): Progress {
    return this.queue;
  }

  run(signal: AbortSignal): Promise<void> {
    return this.queue.run(signal);
  }

  private async reconcile(name: string, signal: AbortSignal): Promise<Outcome> {
    const { fleet } = this.parts;
    const node = fleet.nodes.get(name);
    const ownership = node && fleet.ownershipOf(node);
    // Until it is initialised, nothing has confirmed that the providerID names the right VM.
    if (!node || node.deleting || ownership?.kind !== "ours" || hasTaint(node, TaintKey.uninitialized)) return "done";
    if (node.podCidrs.length === 0) return this.allocate(node, ownership.ref, signal);
    const message = this.twins.describe(node);
    if (message) {
      this.parts.events.record(nodeSubject(node), { type: "Warning", reason: "CIDROverlap", message }, signal);
    }
    await this.markNetwork(node, ownership.ref, signal);
    return message ? { againInMs: REMIND_MS } : "done";
  }

  private async allocate(node: NodeView, ref: VmRef, signal: AbortSignal): Promise<Outcome> {
    const { fleet, events, runtime } = this.parts;
    const cached = fleet.readingOf(node);
    const recent = cached && runtime.clock.now() - cached.startedAt < USABLE_READING_MS;
    const reading = recent ? cached : await fleet.inventory.read(ref, signal);
    // The other controllers deal with a VM that is gone or replaced, and that queues the Node again.
    if (reading.kind === "gone" || (node.annotations[Annotation.instanceId] ?? reading.vm.id) !== reading.vm.id) {
      return "done";
    }
    const found = podCidrsOfVm(reading.vm, this.policy);
    if (found.cidrs) {
      return assignPodCidrs(this.parts, this.writer, node, found.cidrs, { vm: providerIdOf(ref) }, signal);
    }
    events.record(nodeSubject(node), { type: "Warning", reason: "CIDRNotAvailable", message: found.problem }, signal);
    // A range that is added later shows in the next sweep, which queues the Node.
    return { againInMs: REMIND_MS };
  }

  private async markNetwork(node: NodeView, ref: VmRef, signal: AbortSignal): Promise<void> {
    // The VM's first reading queues the Node, so this costs no call.
    const reading = this.parts.fleet.inventory.cached(ref);
    const routed =
      this.marksNetwork && reading?.kind === "found" && node.podCidrs.every((cidr) => isAliased(reading.vm.nics, cidr));
    const condition = routed ? networkConditionFor(node, true, "The VM's alias range routes its pod CIDR") : undefined;
    const change = { object: `node/${node.name}`, action: "Marking the Node's network available", details: {} };
    if (condition && this.parts.changes.proceed(change)) await this.writer.setCondition(node, condition, signal);
  }
}
