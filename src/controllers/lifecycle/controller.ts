import type { VmRef } from "../../gce/names.ts";
import { isStopped } from "../../fleet/vm.ts";
import type { Lookup, Reading } from "../../fleet/zone-reader.ts";
import { nodeSubject } from "../../kube/events.ts";
import type { Heartbeats } from "../../fleet/heartbeats.ts";
import { NodeWriter } from "../../kube/node-writer.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { logChange } from "../../runtime/changes.ts";
import { repeat } from "../../runtime/clock.ts";
import { getOrInsert } from "../../runtime/collections.ts";
import { type Outcome, WorkQueue } from "../../runtime/work-queue.ts";
import type { ControllerParts, Worker } from "../controller.ts";
import { Brake } from "./brake.ts";
import { NodeDeleter, type Proof } from "./deleter.ts";
import {
  changesTaint,
  describeEvidence,
  isOurTaint,
  judge,
  type LifecyclePolicy,
  mayDeleteUnmatched,
  type TaintAction,
  taintChange,
  taintsAfter,
  type Verdict,
  warningOf,
} from "./plan.ts";
import { RejoinWatch } from "./rejoin.ts";
import { proveUnmatched, zonesWithoutVm } from "./unmatched.ts";

/** How long we poll the VM of a silent Node while that VM stays stopped or running. Then only sweeps read it. */
const CLOSE_WATCH_MS = 3 * 60_000;
const RETRY_UNMATCHED_MS = 60_000;

const EVENT_REASONS: Readonly<Record<TaintAction, string>> = {
  taint: "InstanceShutdown",
  markOutOfService: "NodeOutOfService",
  untaint: "InstanceRunning",
};

/** What we remember of one Node's VM. */
interface Memory {
  vmSeen: boolean;
  state: string;
  /** When `state`, or the kubelet's silence, last changed. */
  changedAt: number;
  readDue: boolean;
}

/** cloud-node-lifecycle: deletes the Nodes of VMs that are gone, and taints those of stopped ones. */
export class LifecycleController implements Worker {
  private readonly queue: WorkQueue;
  private readonly writer: NodeWriter;
  private readonly deleter: NodeDeleter;
  private readonly brake: Brake;
  private readonly rejoins: RejoinWatch;
  /** By Node UID. */
  private readonly memories = new Map<string, Memory>();

  constructor(
    private readonly parts: ControllerParts,
    private readonly heartbeats: Heartbeats,
    private readonly policy: LifecyclePolicy,
  ) {
    const { fleet, client, runtime } = parts;
    this.writer = new NodeWriter(client, fleet.nodes);
    this.deleter = new NodeDeleter(parts, heartbeats, this.writer);
    this.brake = new Brake(fleet.nodes, runtime.clock);
    this.rejoins = new RejoinWatch(parts);
    const reconcile = (name: string, signal: AbortSignal): Promise<Outcome> => this.reconcile(name, signal);
    this.queue = new WorkQueue(
      { name: "nodeLifecycle", firstBackoffMs: 250, longestBackoffMs: 60_000, reconcile },
      runtime,
    );
    fleet.changes.add((name) => this.queue.add(name));
    fleet.nodes.changes.add((current, previous) => {
      if (previous && !current) this.memories.delete(previous.uid);
    });
    heartbeats.changes.add((name) => {
      const node = fleet.nodes.get(name);
      if (node) Object.assign(this.memoryOf(node), { changedAt: runtime.clock.now(), readDue: true });
      this.queue.add(name);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.queue.run(signal),
      this.rejoins.run(signal),
      repeat(this.parts.runtime.clock, signal, () => this.monitor()),
    ]);
  }

  /** Queues the watched Nodes together, so that their reads share a few lists. */
  private monitor(): number {
    const { fleet, runtime } = this.parts;
    for (const node of fleet.nodes.values()) {
      if (!this.heartbeats.unheardNodes.has(node.name) && !node.taints.some(isOurTaint)) continue;
      const memory = this.memoryOf(node);
      const reading = fleet.readingOf(node);
      // Only a reading from after the kubelet fell silent counts. During an outage of Compute we have no other.
      const steady =
        reading?.kind === "found" &&
        reading.startedAt >= memory.changedAt &&
        (isStopped(reading.vm) || reading.vm.status === "RUNNING");
      if (node.providerId === undefined || (steady && runtime.clock.now() - memory.changedAt > CLOSE_WATCH_MS)) {
        continue;
      }
      memory.readDue = true;
      this.queue.add(node.name);
    }
    return this.policy.monitorPeriodMs;
  }

  private async reconcile(name: string, signal: AbortSignal): Promise<Outcome> {
    const { fleet } = this.parts;
    const node = fleet.nodes.get(name);
    if (node === undefined || node.deleting) return "done";
    const ownership = fleet.ownershipOf(node);
    if (ownership.kind === "unidentified") return this.reconcileUnmatched(node, signal);
    if (ownership.kind !== "ours") return "done";

    const memory = this.memoryOf(node);
    const cached = fleet.readingOf(node);
    const hint = cached && this.verdictOn(node, cached, signal);
    if (!memory.readDue && (hint?.action ?? "keep") === "keep") {
      // A kubelet that renews its Lease after its VM has gone deserves a Warning. Renewals queue no pass, so we poll.
      return cached?.kind === "gone" ? { againInMs: this.policy.monitorPeriodMs } : "done";
    }
    memory.readDue = false;

    const { ref } = ownership;
    const lookup = await this.readFor(hint, ref, signal);
    const latest = this.latest(node);
    if (latest === undefined) return "done";
    const verdict = lookup.kind === "unlisted" ? undefined : this.verdictOn(latest, lookup, signal);
    // While the brake holds this Node, not even a 404 would delete it, so we save the get.
    if (lookup.kind === "unlisted" && hint?.action === "keep" && hint.braked) return "done";
    if (lookup.kind === "unlisted" || verdict?.action === "delete") {
      return this.deleter.deleteIfProven(() => this.prove(node, ref, signal), signal);
    }
    // This reading may come from a list. The next pass expects the out-of-service taint, and so makes a get.
    if (verdict?.action === "markOutOfService" && hint?.action !== verdict.action) return "retry";
    return changesTaint(verdict) ? this.retaint(latest, lookup, verdict, signal) : "done";
  }

  private readFor(hint: Verdict | undefined, ref: VmRef, signal: AbortSignal): Promise<Lookup> {
    const { inventory } = this.parts.fleet;
    // The out-of-service taint detaches volumes by force, so a list, which may be stale, is not enough for it.
    if (hint?.action === "markOutOfService") return inventory.get(ref, signal);
    // If a list omits the VM, `read` follows up with a get, so that a change of taints is not delayed.
    // Otherwise `lookup` is enough, since a deletion makes a get of its own.
    return changesTaint(hint) ? inventory.read(ref, signal) : inventory.lookup(ref, signal);
  }

  private async prove(suspect: NodeView, ref: VmRef, signal: AbortSignal): Promise<Proof | undefined> {
    const reading = await this.parts.fleet.inventory.get(ref, signal);
    const node = this.latest(suspect);
    const verdict = node && this.verdictOn(node, reading, signal);
    if (node === undefined || verdict?.action !== "delete") return undefined;
    const evidence = describeEvidence(node, this.heartbeats.kubeletOf(node), reading);
    // The deletion is counted in the same tick as its last verdict, since many are under way at once.
    const commit = (): boolean => {
      const holds = this.verdictOn(node, reading, signal).action === "delete";
      if (holds && verdict.reason === "vmGone") this.brake.count(node.uid);
      return holds;
    };
    const onDeleted = (): void => this.rejoins.follow(node, ref, reading.kind === "found" ? reading.vm : undefined);
    const { reason, why } = verdict;
    return { node, reason, why, startedAt: reading.startedAt, evidence, commit, onDeleted };
  }

  private async reconcileUnmatched(node: NodeView, signal: AbortSignal): Promise<Outcome> {
    const { fleet, runtime } = this.parts;
    const afterMs = this.policy.deleteUnmatchedAfterMs;
    const kubelet = this.heartbeats.kubeletOf(node);
    if (afterMs === undefined || kubelet.state !== "silent") return "done";
    if (kubelet.quietForMs < afterMs) return { againInMs: afterMs - kubelet.quietForMs + 1 };
    if (!mayDeleteUnmatched(node, kubelet, afterMs)) return "done";
    const zones = await zonesWithoutVm(node, fleet, signal);
    if (zones === undefined) return { againInMs: RETRY_UNMATCHED_MS };
    const outcome = await this.deleter.deleteIfProven(async () => {
      const proof = await proveUnmatched(node, kubelet, zones, fleet, runtime.clock.now(), signal);
      // During the search the kubelet may have renewed its Lease and gone silent again, which restarts the wait.
      return mayDeleteUnmatched(node, this.heartbeats.kubeletOf(node), afterMs) ? proof : undefined;
    }, signal);
    // The monitor passes over Nodes without a providerID, so nothing else would look again.
    return outcome === "done" ? { againInMs: Math.min(afterMs, RETRY_UNMATCHED_MS) } : outcome;
  }

  private async retaint(
    node: NodeView,
    reading: Reading,
    verdict: Verdict & { action: TaintAction },
    signal: AbortSignal,
  ): Promise<Outcome> {
    const { events, runtime } = this.parts;
    if (verdict.action === "markOutOfService" && !(await this.heartbeats.confirmSilent(node, signal))) return "done";
    const change = taintChange(node, verdict, describeEvidence(node, this.heartbeats.kubeletOf(node), reading));
    logChange(runtime.log, change);
    const patch = { spec: { taints: taintsAfter(verdict.action, node.taints) } };
    const result = await this.writer.patch(node, patch, "foreground", signal);
    if (result.kind === "conflict") return "retry";
    if (result.kind === "written") {
      const message = `${change.action}: ${verdict.why}.`;
      events.record(nodeSubject(node), { type: "Normal", reason: EVENT_REASONS[verdict.action], message }, signal);
    }
    return "done";
  }

  private verdictOn(node: NodeView, reading: Reading, signal: AbortSignal): Verdict {
    const { events, runtime } = this.parts;
    const memory = this.memoryOf(node);
    const state = reading.kind === "found" ? reading.vm.status : reading.kind;
    if (state !== memory.state) Object.assign(memory, { state, changedAt: runtime.clock.now() });
    memory.vmSeen ||= reading.kind === "found";
    const braked = reading.kind === "gone" && node.ready === "True" && this.brake.holds(node.uid);
    const verdict = judge(
      { node, kubelet: this.heartbeats.kubeletOf(node), reading, vmSeen: memory.vmSeen, braked },
      this.policy,
    );
    const warning = warningOf(node, verdict);
    if (warning) events.record(nodeSubject(node), { type: "Warning", ...warning }, signal);
    return verdict;
  }

  /** The Node as it is after a wait, if it is the same one and still ours. */
  private latest({ name, uid }: NodeView): NodeView | undefined {
    const { fleet } = this.parts;
    const node = fleet.nodes.get(name);
    return node?.uid === uid && fleet.ownershipOf(node).kind === "ours" ? node : undefined;
  }

  private memoryOf({ uid }: NodeView): Memory {
    const changedAt = this.parts.runtime.clock.now();
    return getOrInsert(this.memories, uid, () => ({ vmSeen: false, state: "", changedAt, readDue: false }));
  }
}
