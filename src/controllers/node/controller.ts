import { isDeepStrictEqual } from "node:util";
import { claimsOf } from "../../fleet/fleet.ts";
import { chooseVm } from "../../fleet/match.ts";
import type { Found } from "../../fleet/zone-reader.ts";
import { nodeSubject, REMIND_MS } from "../../kube/events.ts";
import type { Heartbeats } from "../../fleet/heartbeats.ts";
import { NodeWriter, type WriteResult } from "../../kube/node-writer.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { Annotation, TaintKey } from "../../kube/well-known.ts";
import { Backlog } from "../../runtime/backlog.ts";
import { logChange } from "../../runtime/changes.ts";
import { Pacer } from "../../runtime/pacer.ts";
import { type Outcome, WorkQueue } from "../../runtime/work-queue.ts";
import type { ControllerParts, Worker } from "../controller.ts";
import { NodeMetrics } from "./metrics.ts";
import { type Observation, observeNode } from "./observe.ts";
import { OwnNode } from "./own-node.ts";
import { changeOf, hasWrites, isBookkeeping, type NodePlan, type NodePolicy, planNode } from "./plan.ts";
import { lookupFailed, type Refusal, updateFailed } from "./refusals.ts";

/** A cached reading older than this can show that a Node needs no change, but is never written to one. */
const USABLE_READING_MS = 5000;
const RETRY_UNTAINTED_MS = 10 * 60_000;
/** A renewal of the Lease queues nothing, yet it may be the first sign of a kubelet on a new VM. */
const AWAIT_KUBELET_MS = 2000;
const METADATA_SERVER = "the metadata server";
const WRITES_PER_PASS = 12;
/** Enough that lookups share full lists. More would only hold memory, as when every Node waits at a cold start. */
const LOOKUPS = { size: 750, holdMs: 5000 };
/** Every Node needs this after a move from upstream, and nothing waits for it. Such writes may yield for 15 seconds. */
const BOOKKEEPING = { size: 8, holdMs: 30_000 };
/** A Node takes two writes. Without this limit, every first write of a burst would be ahead of any second one. */
const INITIALIZING_AT_ONCE = 32;
/** A Node whose writes take longer makes room for the next. */
const SLOW_MS = 3000;

/** cloud-node: initialises Nodes, then keeps their addresses and labels equal to their VMs'. */
export class NodeController implements Worker {
  private readonly queue: WorkQueue;
  private readonly writer: NodeWriter;
  private readonly metrics: NodeMetrics;
  private readonly ownNode: OwnNode;
  /** Nodes whose VM must be read again: it has rebooted, or only the metadata server has described it. */
  private readonly readDue = new Set<string>();
  /** A Node keeps this turn until the writes that follow its lookup are done. */
  private readonly lookups: Backlog;
  private readonly bookkeeping: Backlog;
  private readonly initializing: Pacer;
  private startedAt = Infinity;

  constructor(
    private readonly parts: ControllerParts,
    private readonly policy: NodePolicy,
    private readonly heartbeats: Heartbeats | undefined,
  ) {
    const { fleet, client, runtime } = parts;
    this.writer = new NodeWriter(client, fleet.nodes);
    const queue = (name: string): void => this.queue.add(name);
    this.lookups = new Backlog({ ...LOOKUPS, queue }, runtime.clock);
    this.bookkeeping = new Backlog({ ...BOOKKEEPING, queue }, runtime.clock);
    this.initializing = new Pacer(INITIALIZING_AT_ONCE, SLOW_MS, runtime.clock);
    this.ownNode = new OwnNode(fleet.cloud, policy.podsNodeName, runtime);
    this.metrics = new NodeMetrics(runtime.metrics, fleet.nodes);
    const reconcile = (name: string, signal: AbortSignal): Promise<Outcome> =>
      this.reconcile(name, signal).finally(() => {
        this.lookups.endTurn(name);
        this.bookkeeping.endTurn(name);
      });
    this.queue = new WorkQueue({ name: "Nodes", firstBackoffMs: 500, longestBackoffMs: 120_000, reconcile }, runtime);
    fleet.changes.add(queue);
    fleet.nodes.changes.add((current, previous) => {
      if (current && previous && current.bootId !== previous.bootId) this.readDue.add(current.name);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    this.startedAt = this.parts.runtime.clock.now();
    void this.ownNode.warmUp(signal);
    await this.queue.run(signal);
    this.lookups.clear();
    this.bookkeeping.clear();
  }

  private async reconcile(name: string, signal: AbortSignal): Promise<Outcome> {
    const { fleet, runtime } = this.parts;
    const node = fleet.nodes.get(name);
    const readDue = this.readDue.delete(name);
    if (node === undefined || node.deleting) return this.settled(name);

    let observation = readDue ? undefined : this.fromCache(node);
    try {
      observation ??= await this.fromMetadata(node, signal);
      if (observation === undefined && !this.lookups.takeTurn(name)) {
        if (readDue) this.readDue.add(name);
        return "done";
      }
      observation ??= await observeNode(node, fleet, signal);
    } catch (error) {
      signal.throwIfAborted();
      if (readDue) this.readDue.add(name);
      if (hasTaint(node, TaintKey.uninitialized)) this.refuse(node, lookupFailed(error, name, runtime), signal);
      throw error;
    }
    if (observation.kind === "leftAlone") {
      this.settled(name);
      return observation.final ? "done" : { againInMs: RETRY_UNTAINTED_MS };
    }
    if (observation.kind === "refused") {
      const outcome = this.refuse(node, observation.refusal, signal);
      if (!observation.final) return outcome;
      const stuck = hasTaint(node, TaintKey.uninitialized) && fleet.ownershipOf(node).kind !== "otherProject";
      return stuck ? { againInMs: REMIND_MS } : "done";
    }
    const isJoining = hasTaint(node, TaintKey.uninitialized);
    if (!isJoining && isBookkeeping(this.plan(node, observation.found)) && !this.bookkeeping.takeTurn(name)) {
      return "done";
    }
    const apply = (): Promise<Outcome> => this.apply(node, observation, signal);
    return (isJoining ? this.initializing.run(signal, apply) : apply()).catch((error: unknown) => {
      signal.throwIfAborted();
      return this.refuse(node, updateFailed(error, name, runtime), signal);
    });
  }

  private async fromMetadata(node: NodeView, signal: AbortSignal): Promise<Observation | undefined> {
    const { kind } = this.parts.fleet.ownershipOf(node);
    if (!hasTaint(node, TaintKey.uninitialized) || (kind !== "ours" && kind !== "unidentified")) return undefined;
    const found = await this.ownNode.find(node, signal);
    // A Node is refused only on what Compute says, so it is then looked up like any other.
    if (found === undefined || this.plan(node, found).refusal) return undefined;
    return { kind: "vm", found, matchedBy: METADATA_SERVER };
  }

  private plan(node: NodeView, { vm }: Found): NodePlan {
    return planNode(node, vm, this.policy, this.heartbeats?.kubeletOf(node));
  }

  /** Undefined when the cloud must be asked. */
  private fromCache(node: NodeView): Observation | undefined {
    const { fleet, runtime } = this.parts;
    if (hasTaint(node, TaintKey.uninitialized) || fleet.ownershipOf(node).kind !== "ours") return undefined;
    const found = fleet.readingOf(node);
    if (found?.kind !== "found") {
      // The first sweep reads the Nodes that were there at the start, in far fewer calls.
      const swept = found !== undefined || node.seenAt <= this.startedAt;
      return swept ? { kind: "leftAlone", why: "the inventory has no VM for it", final: true } : undefined;
    }
    const plan = this.plan(node, found);
    // A Node that waits for its bookkeeping had a recent reading when it began to wait.
    const recent =
      runtime.clock.now() - found.startedAt < USABLE_READING_MS ||
      (isBookkeeping(plan) && this.bookkeeping.has(node.name));
    const decisive = plan.purpose === "replace" || plan.patch?.spec !== undefined;
    // An old reading may show that nothing is to be done. Only a recent one may cause a write or a warning, and
    // a change of the Node's spec or VM always gets a reading of its own.
    const hasEffect = hasWrites(plan) || plan.refusal !== undefined;
    const trusted = !hasEffect || (recent && !(hasWrites(plan) && decisive));
    return trusted ? { kind: "vm", found, matchedBy: "providerID" } : undefined;
  }

  /** Plans again before each write, from the Node as the last write or conflict returned it. */
  private async apply(
    observed: NodeView,
    { found, matchedBy }: Observation & { kind: "vm" },
    signal: AbortSignal,
  ): Promise<Outcome> {
    const { fleet, events, runtime } = this.parts;
    const { vm } = found;
    let node = fleet.nodes.get(observed.name);
    for (let writes = 0; writes < WRITES_PER_PASS; writes++) {
      // Whatever changed the Node has also queued it again, so this pass can end.
      if (node === undefined || !this.stillMatches(node, observed, found)) return "done";
      const plan = this.plan(node, found);
      if (!hasWrites(plan) && plan.purpose === "replace") return { againInMs: AWAIT_KUBELET_MS };
      if (!hasWrites(plan)) {
        if (plan.refusal && plan.purpose === "update") this.metrics.mismatched.set(node.name, plan.refusal.reason);
        return plan.refusal ? this.refuse(node, plan.refusal, signal) : this.settled(node.name);
      }
      if (writes === 0) logChange(runtime.log, changeOf(node, vm, plan));

      const result = await this.writeNext(node, plan, signal);
      if (result.kind === "gone") return "done";
      if (result.kind === "written" && (plan.addresses === undefined || plan.patch === undefined)) {
        // The metadata server omits fields that the other controllers need, so its reading is not shared with them.
        if (matchedBy !== METADATA_SERVER) fleet.inventory.record(vm, found);
        else this.readDue.add(node.name);
        if (plan.purpose === "initialize") this.metrics.initialized(node);
        if (plan.event) events.record(nodeSubject(node), plan.event, signal);
        return this.settled(node.name);
      }
      node = result.node;
    }
    throw new Error(`it changed under us ${WRITES_PER_PASS} times in a row`);
  }

  private writeNext(node: NodeView, plan: NodePlan, signal: AbortSignal): Promise<WriteResult> {
    const { addresses, patch = {} } = plan;
    const pending = patch.spec?.providerID && { [Annotation.providerIdPending]: patch.spec.providerID };
    if (addresses) return this.writer.setAddresses(node, addresses, signal, pending || undefined);
    return this.writer.patch(node, patch, isBookkeeping(plan) ? "background" : "foreground", signal);
  }

  /** Whether nothing that led us to this VM has changed while we were waiting. */
  private stillMatches(node: NodeView, observed: NodeView, found: Found): boolean {
    const { fleet } = this.parts;
    if (node.uid !== observed.uid || node.providerId !== observed.providerId) return false;
    if (fleet.ownershipOf(node).kind !== fleet.ownershipOf(observed).kind) return false;
    if (node.providerId !== undefined) return true;
    // Without the taint, a Node needs more than its name to match.
    if (hasTaint(node, TaintKey.uninitialized) !== hasTaint(observed, TaintKey.uninitialized)) return false;
    const [now, then] = [claimsOf(node), claimsOf(observed)];
    return (
      now.zoneLabel === then.zoneLabel &&
      isDeepStrictEqual(now.nodeIps, then.nodeIps) &&
      chooseVm(now, [found]).kind === "matched"
    );
  }

  private refuse(node: NodeView, refusal: Refusal, signal: AbortSignal): Outcome {
    this.parts.events.record(nodeSubject(node), { type: "Warning", ...refusal }, signal);
    if (hasTaint(node, TaintKey.uninitialized)) this.metrics.waiting.set(node.name, refusal.reason);
    // The sweep will notice a change of the VM's alias ranges, so only the event needs repeating.
    return refusal.reason === "PodCIDRMismatch" ? { againInMs: REMIND_MS } : "retry";
  }

  private settled(name: string): Outcome {
    this.metrics.waiting.delete(name);
    this.metrics.mismatched.delete(name);
    return "done";
  }
}
