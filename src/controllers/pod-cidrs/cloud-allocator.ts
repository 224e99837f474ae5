import type { AliasPolicy } from "../../fleet/alias-ranges.ts";
import type { Reading } from "../../fleet/zone-reader.ts";
import type { VmRef } from "../../gce/names.ts";
import { nodeSubject, REMIND_MS } from "../../kube/events.ts";
import { conditionChange } from "../../kube/network-condition.ts";
import { NodeWriter } from "../../kube/node-writer.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { logChange } from "../../runtime/changes.ts";
import { type Outcome, WorkQueue } from "../../runtime/work-queue.ts";
import type { ControllerParts, Worker } from "../controller.ts";
import { assignPodCidrs } from "./assign.ts";
import { planFromAliases, planNetworkCondition } from "./plan.ts";
import { Twins } from "./twins.ts";

/** A pod CIDR cannot be changed, so it is never taken from a reading older than this. */
const USABLE_READING_MS = 5000;

/** node-ipam from alias ranges, for Nodes that did not get theirs when they were initialised. */
export class CloudAllocator implements Worker {
  private readonly queue: WorkQueue;
  private readonly writer: NodeWriter;
  private readonly twins = new Twins();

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

  run(signal: AbortSignal): Promise<void> {
    return this.queue.run(signal);
  }

  private async reconcile(name: string, signal: AbortSignal): Promise<Outcome> {
    const { fleet, events, runtime } = this.parts;
    const node = fleet.nodes.get(name);
    const ref = node && fleet.confirmedVmOf(node);
    if (!node || !ref || node.deleting) return "done";
    // A Node that has its pod CIDRs costs no call: each new reading of its VM queues it again.
    const reading = node.podCidrs.length > 0 ? fleet.inventory.cached(ref) : await this.readRecent(node, ref, signal);
    const vm = reading?.kind === "found" ? reading.vm : undefined;

    const plan = planFromAliases(node, vm, this.twins.of(node), this.policy);
    if (plan.kind === "assign") {
      return assignPodCidrs(this.parts, this.writer, node, plan.cidrs, node.providerId, signal);
    }
    if (plan.kind === "blocked") {
      events.record(nodeSubject(node), { type: "Warning", reason: plan.reason, message: plan.message }, signal);
    }
    const condition = this.marksNetwork && planNetworkCondition(node, vm);
    if (condition) {
      logChange(runtime.log, conditionChange(node, condition));
      await this.writer.setCondition(node, condition, signal);
    }
    return plan.kind === "blocked" ? { againInMs: REMIND_MS } : "done";
  }

  private async readRecent(node: NodeView, ref: VmRef, signal: AbortSignal): Promise<Reading> {
    const { fleet, runtime } = this.parts;
    const cached = fleet.readingOf(node);
    const isRecent = cached && runtime.clock.now() - cached.startedAt < USABLE_READING_MS;
    return isRecent ? cached : fleet.inventory.read(ref, signal);
  }
}
