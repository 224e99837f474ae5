import { isDeepStrictEqual } from "node:util";
import { isComputeError } from "../../gce/errors.ts";
import { nodeSubject, REMIND_MS } from "../../kube/events.ts";
import { conditionChange } from "../../kube/network-condition.ts";
import { NodeWriter } from "../../kube/node-writer.ts";
import { onNodeChange } from "../../kube/nodes.ts";
import { logChange } from "../../runtime/changes.ts";
import { messageOf } from "../../runtime/text.ts";
import { type Outcome, WorkQueue } from "../../runtime/work-queue.ts";
import type { ControllerParts, Worker } from "../controller.ts";
import { detailsOf, routeChange, routeCondition } from "./changes.ts";
import { RouteHistory } from "./history.ts";
import { HopReader } from "./hop-reader.ts";
import { rangesOf, routedNodesOf } from "./observe.ts";
import { type NodeRouting, planRoutes, type Route, type RouteAction, type RoutePolicy } from "./plan.ts";
import { RouteTable } from "./table.ts";
import type { UnusedRoute } from "./unused.ts";

const OPERATIONS_AT_ONCE = 200;
/** A plan covers the whole cluster, so changes are gathered for a moment first. */
const PLAN_DELAY_MS = 100;
const SHARED_READING_WAIT_MS = 50;
/** The Nodes' cache announces no recovery, so a deletion that waits for one asks again this often. */
const RECHECK_DELETION_MS = 1000;
const ALL = "all";

export interface RouteControllerPolicy extends RoutePolicy {
  readonly multiProject: boolean;
  readonly driftPeriodMs: number;
}

/**
 * node-route-controller: keeps a VPC route from each pod CIDR to its Node's VM.
 *
 * One plan covers the whole cluster. Three queues read what it needs (`lists`, `vms`, `hops`), and two carry it out
 * (`actions` by route, `conditions` by Node). They are separate so that each key backs off alone, and no slow
 * operation delays a plan.
 */
export class RouteController implements Worker {
  private readonly table: RouteTable;
  private readonly history: RouteHistory;
  private readonly hopReader: HopReader;
  private readonly writer: NodeWriter;
  private readonly queues: Readonly<Record<"lists" | "vms" | "hops" | "plans" | "actions" | "conditions", WorkQueue>>;
  private readonly countSync: () => void;
  /** From the latest plan, by route name. */
  private actions = new Map<string, RouteAction>();
  private unused: ReadonlyMap<string, UnusedRoute> = new Map();
  private routings: ReadonlyMap<string, NodeRouting> = new Map();
  /** UIDs of Nodes for which a route could not be created. */
  private readonly unroutable = new Set<string>();
  /**
   * By destination range, the creations that the latest plan does not reflect. While there is one, a second route
   * for that range must wait: the next plan may find that the first has to be deleted before it.
   */
  private readonly creating = new Map<string, "running" | "ended">();
  /** Routes whose creation waits for one in `creating`. The next plan queues them again. */
  private readonly heldBack = new Set<string>();
  /** Routes that wait for room in the quota. */
  private readonly overQuota = new Set<string>();
  /** Names of the Nodes that the latest plan has not seen as they are now. */
  private readonly unplanned = new Set<string>();
  private listFailing = false;

  constructor(
    private readonly parts: ControllerParts,
    private readonly policy: RouteControllerPolicy,
  ) {
    const { fleet, client, runtime } = parts;
    this.table = new RouteTable(fleet.cloud, policy.clusterName);
    this.history = new RouteHistory(fleet.nodes);
    this.hopReader = new HopReader(fleet, policy.multiProject, runtime.clock);
    this.writer = new NodeWriter(client, fleet.nodes);
    this.countSync = runtime.metrics.counter({
      name: "route_controller_route_sync_total",
      help: "Times that the routes were listed.",
    });
    runtime.metrics.gauge(
      { name: "gce_ccm_routes_kept", help: "Routes that serve no Node and are not deleted.", labelNames: ["reason"] },
      () => [
        [this.countUnused("keep"), { reason: "mayBeInUse" }],
        [this.countUnused("cameBack"), { reason: "cameBack" }],
      ],
    );
    const queue = (name: string, reconcile: (key: string, signal: AbortSignal) => Promise<Outcome>): WorkQueue =>
      new WorkQueue(
        { name, concurrency: OPERATIONS_AT_ONCE, firstBackoffMs: 1000, longestBackoffMs: 120_000, reconcile },
        runtime,
      );
    this.queues = {
      lists: queue("routeLists", (_, signal) => this.list(signal)),
      vms: queue("routeVms", (name, signal) => this.readVm(name, signal)),
      hops: queue("routeHops", (name, signal) => this.readHop(name, signal)),
      plans: queue("routePlans", (_, signal) => this.plan(signal)),
      actions: queue("routes", (name, signal) => this.act(name, signal)),
      conditions: queue("routeConditions", (name, signal) => this.report(name, signal)),
    };
    this.queues.lists.add(ALL);
    fleet.changes.add((name) => {
      this.unplanned.add(name);
      this.queues.vms.add(name);
      this.queues.plans.add(ALL);
    });
    onNodeChange(fleet.nodes, (name) => this.queues.conditions.add(name));
    fleet.nodes.changes.add((current, previous) => {
      if (previous && previous.uid !== current?.uid) this.unroutable.delete(previous.uid);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(Object.values(this.queues).map((queue) => queue.run(signal)));
  }

  private async list(signal: AbortSignal): Promise<Outcome> {
    await this.table.refresh(this.table.known ? "background" : "foreground", signal).catch((error: unknown) => {
      this.listFailing = true;
      throw error;
    });
    this.listFailing = false;
    this.countSync();
    this.queues.plans.add(ALL);
    return { againInMs: this.policy.driftPeriodMs };
  }

  /** A new route depends on its VM's interfaces, and should not wait for a sweep to read them. */
  private async readVm(name: string, signal: AbortSignal): Promise<Outcome> {
    const { fleet, runtime } = this.parts;
    const node = fleet.nodes.get(name);
    const vm = node && fleet.confirmedVmOf(node);
    if (!node || !vm || node.podCidrs.length === 0 || fleet.readingOf(node)) return "done";
    // The node controller shares its reading when its write returns, which can be just after the watch shows that write.
    await runtime.clock.sleep(SHARED_READING_WAIT_MS, signal);
    if (fleet.readingOf(node)) return "done";
    await fleet.inventory.read(vm, signal).catch((error: unknown) => {
      if (!signal.aborted && this.routings.get(node.uid)?.state === "unknown") {
        const cause = messageOf(error).replace(/\.$/, "");
        this.warn(node, `Could not read the Node's VM, which its routes depend on: ${cause}. This is retried.`, signal);
      }
      throw error;
    });
    this.queues.plans.add(ALL);
    return "done";
  }

  /** No sweep covers a VM without a Node, so it is read as often as the routes are listed. */
  private async readHop(name: string, signal: AbortSignal): Promise<Outcome> {
    const unused = this.unused.get(name);
    if (!unused?.dependsOnHop) return "done";
    await this.history.readHop(unused.route, this.hopReader, signal).finally(() => this.queues.plans.add(ALL));
    return { againInMs: this.policy.driftPeriodMs };
  }

  private async plan(signal: AbortSignal): Promise<Outcome> {
    const { fleet, runtime } = this.parts;
    await runtime.clock.sleep(PLAN_DELAY_MS, signal);
    this.unplanned.clear();
    for (const [range, state] of this.creating) if (state === "ended") this.creating.delete(range);
    const routes = this.table.known;
    if (routes === undefined) return "done";
    const nodes = routedNodesOf(fleet, this.table.network);
    const plan = planRoutes(nodes, routes, this.policy, this.history);
    this.history.notePlan(plan);
    this.followUnused(plan.unused);
    const before = { actions: this.actions, routings: this.routings };
    this.actions = new Map(plan.actions.map((action) => [action.route.name, action]));
    this.routings = plan.nodes;
    // Only what is new is queued, so that a failing action keeps its backoff.
    for (const [name, action] of this.actions) {
      if (before.actions.get(name)?.kind !== action.kind || this.heldBack.has(name)) this.queues.actions.add(name);
    }
    this.heldBack.clear();
    for (const name of before.actions.keys()) if (!this.actions.has(name)) this.queues.actions.add(name);
    for (const { name, uid } of nodes) {
      if (!isDeepStrictEqual(before.routings.get(uid), this.routings.get(uid))) this.queues.conditions.add(name);
    }
    return "done";
  }

  /** These routes have no Node that could carry an event, so the log and a metric report them. */
  private followUnused(unused: readonly UnusedRoute[]): void {
    for (const { route, fate, why, dependsOnHop } of unused) {
      const before = this.unused.get(route.name);
      if (dependsOnHop && !before?.dependsOnHop) this.queues.hops.add(route.name);
      if ((fate === "keep" || fate === "cameBack") && why !== before?.why) {
        this.parts.runtime.log.warn({ route: route.name, ...detailsOf(route) }, why);
      }
    }
    this.unused = new Map(unused.map((each) => [each.route.name, each]));
  }

  private countUnused(fate: UnusedRoute["fate"]): number {
    return [...this.unused.values()].filter((each) => each.fate === fate).length;
  }

  private async act(name: string, signal: AbortSignal): Promise<Outcome> {
    const action = this.actions.get(name);
    this.overQuota.delete(name);
    if (action === undefined) return "done";
    const { wrongProject } = this.parts.fleet;
    if (wrongProject) throw new Error(wrongProject);
    const { route } = action;
    if (action.kind === "delete" && this.mayBeNeeded(route)) return { againInMs: RECHECK_DELETION_MS };
    if (action.kind === "create" && this.creating.has(route.destination.text)) {
      this.heldBack.add(name);
      return "done";
    }
    logChange(this.parts.runtime.log, routeChange(action));
    try {
      await (action.kind === "create" ? this.create(route, signal) : this.delete(route, signal));
    } catch (error) {
      if (!signal.aborted) this.failed(action, error, signal);
      throw error;
    }
    this.actions.delete(name);
    this.queues.plans.add(ALL);
    const [waiting] = this.overQuota;
    if (action.kind === "delete" && waiting !== undefined) this.queues.actions.add(waiting);
    return "done";
  }

  /** Whether the route may serve a Node that the cache or the latest plan does not know yet. */
  private mayBeNeeded({ destination }: Route): boolean {
    const { nodes } = this.parts.fleet;
    if (this.listFailing || nodes.health.state !== "current" || this.parts.fleet.isResolvingProjects) return true;
    return [...this.unplanned].some((name) => {
      const node = nodes.get(name);
      return node !== undefined && rangesOf(node).some(({ text }) => text === destination.text);
    });
  }

  private async create(route: Route, signal: AbortSignal): Promise<void> {
    const range = route.destination.text;
    this.creating.set(range, "running");
    this.history.noteCreation(route);
    await this.table.create(route, signal).finally(() => {
      this.creating.set(range, "ended");
      this.queues.plans.add(ALL);
    });
  }

  private async delete(route: Route, signal: AbortSignal): Promise<void> {
    await this.table.delete(route, signal);
    this.history.noteDeletion(route);
  }

  private failed(action: RouteAction, error: unknown, signal: AbortSignal): void {
    // If the write did land and its Node then goes, only a list can tell us of the route.
    if (isComputeError(error, "outcomeUnknown")) this.queues.lists.add(ALL);
    if (action.kind === "delete") return;
    const { node, route } = action;
    const overQuota = isComputeError(error, "quota");
    if (overQuota) this.overQuota.add(route.name);
    const fix = overQuota ? "Raise that quota, or delete unused routes." : "This is retried.";
    const cause = messageOf(error).replace(/\.$/, "");
    this.warn(node, `Could not create route ${route.name} for ${route.destination.text}: ${cause}. ${fix}`, signal);
    if (this.parts.fleet.nodes.get(node.name)?.uid === node.uid) this.unroutable.add(node.uid);
    this.queues.conditions.add(node.name);
  }

  private async report(name: string, signal: AbortSignal): Promise<Outcome> {
    const { fleet, runtime } = this.parts;
    const node = fleet.nodes.get(name);
    const routing = node && this.routings.get(node.uid);
    if (node === undefined || routing === undefined || fleet.ownershipOf(node).kind !== "ours") return "done";
    if (routing.state === "unknown") return "done";
    if (routing.state === "pending" && !this.unroutable.has(node.uid)) return "done";
    if (routing.state === "blocked") this.warn(node, routing.why, signal);
    const routed = routing.state === "routed";
    if (routed) this.unroutable.delete(node.uid);
    const condition = routeCondition(node, routed);
    if (condition) {
      logChange(runtime.log, conditionChange(node, condition));
      await this.writer.setCondition(node, condition, signal);
    }
    return routing.state === "blocked" ? { againInMs: REMIND_MS } : "done";
  }

  private warn(node: { name: string; uid: string }, message: string, signal: AbortSignal): void {
    this.parts.events.record(nodeSubject(node), { type: "Warning", reason: "FailedToCreateRoute", message }, signal);
  }
}
