import { providerIdOf, type VmRef } from "../../gce/names.ts";
import type { Vm } from "../../fleet/vm.ts";
import { nodeSubject } from "../../kube/events.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { type Outcome, WorkQueue } from "../../runtime/work-queue.ts";
import type { ControllerParts } from "../controller.ts";

const JOIN_WITHIN_MS = 10 * 60_000;
/** A stopped VM may be started again much later, but cannot be remembered for ever. */
const REMEMBER_STOPPED_MS = 24 * 60 * 60_000;

export const NO_NODE_ADVICE =
  "If its kubelet is running, restart it; otherwise check the VM's serial console and start-up script.";

/** How long until a VM that runs without a Node is overdue. Without a start time, the wait runs from the deletion. */
export function msUntilOverdue(vm: Vm, deletedAtEpochMs: number): number {
  return (vm.startedAtEpochMs ?? deletedAtEpochMs) + JOIN_WITHIN_MS - Date.now();
}

interface Deleted {
  readonly node: Pick<NodeView, "name" | "uid">;
  readonly ref: VmRef;
  readonly atEpochMs: number;
  /** When to read the VM, on our own clock. */
  readAt: number;
  overdue: boolean;
}

/** Follows the VMs whose Nodes we deleted, and reports those that run under the same name but never join again. */
export class RejoinWatch {
  private readonly queue: WorkQueue;
  /** By providerID. */
  private readonly deleted = new Map<string, Deleted>();

  constructor(private readonly parts: ControllerParts) {
    const { runtime } = parts;
    const reconcile = (key: string, signal: AbortSignal): Promise<Outcome> => this.reconcile(key, signal);
    const options = { name: "deletedNodes", firstBackoffMs: 10_000, longestBackoffMs: JOIN_WITHIN_MS, reconcile };
    this.queue = new WorkQueue(options, runtime);
    runtime.metrics.gauge(
      {
        name: "gce_ccm_vms_without_node",
        help: "VMs that have run for 10 minutes since we deleted their Node, and have none.",
      },
      () => [[[...this.deleted.values()].filter((each) => each.overdue && !this.hasJoined(each)).length]],
    );
  }

  run(signal: AbortSignal): Promise<void> {
    return this.queue.run(signal);
  }

  /** `successor` is the VM that has the name now, if there is one. */
  follow({ name, uid }: NodeView, ref: VmRef, successor: Vm | undefined): void {
    const atEpochMs = Date.now();
    const readAt = this.parts.runtime.clock.now() + (successor ? msUntilOverdue(successor, atEpochMs) : JOIN_WITHIN_MS);
    this.deleted.set(providerIdOf(ref), { node: { name, uid }, ref, atEpochMs, readAt, overdue: false });
    this.queue.add(providerIdOf(ref));
  }

  private async reconcile(key: string, signal: AbortSignal): Promise<Outcome> {
    const { fleet, events, runtime } = this.parts;
    const entry = this.deleted.get(key);
    if (entry === undefined) return "done";
    if (entry.readAt > runtime.clock.now()) return { againInMs: entry.readAt - runtime.clock.now() };
    // A list is enough, and costs a whole wave of deleted Nodes only a few calls.
    const lookup = this.hasJoined(entry) ? undefined : await fleet.inventory.lookup(entry.ref, signal);
    if (this.deleted.get(key) !== entry) return "done";
    const running = lookup?.kind === "found" && lookup.vm.status === "RUNNING";
    if (
      lookup?.kind !== "found" ||
      this.hasJoined(entry) ||
      (!running && Date.now() - entry.atEpochMs > REMEMBER_STOPPED_MS)
    ) {
      this.deleted.delete(key);
      return "done";
    }

    const waitMs = running ? msUntilOverdue(lookup.vm, entry.atEpochMs) : JOIN_WITHIN_MS;
    entry.overdue = waitMs <= 0;
    if (!entry.overdue) return { againInMs: waitMs };
    const message = `VM ${key} has been running for over 10 minutes, and has had no Node since the old one was deleted. ${NO_NODE_ADVICE}`;
    events.record(nodeSubject(entry.node), { type: "Warning", reason: "InstanceWithoutNode", message }, signal);
    return { againInMs: JOIN_WITHIN_MS };
  }

  /**
   * Looks for a Node with another UID, since the cache may still hold the one that we deleted. It looks under the old
   * name too, since a Node that has just registered has no providerID.
   */
  private hasJoined({ node, ref }: Deleted): boolean {
    const { fleet } = this.parts;
    const names = [node.name, ...fleet.nodeNamesOf(ref)];
    return names.some((name) => (fleet.nodes.get(name)?.uid ?? node.uid) !== node.uid);
  }
}
