import { isDeepStrictEqual } from "node:util";
import type { KubeClient } from "../../kube/client.ts";
import { repeat } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/text.ts";
import { type Outcome, WorkQueue } from "../../runtime/work-queue.ts";
import { combinedProgress, type Progress, type Worker } from "../../runtime/worker.ts";
import type { ControllerParts } from "../controller.ts";
import { backendsOf } from "./backends.ts";
import { Executor } from "./executor.ts";
import { Observer } from "./observer.ts";
import { type Cause, InvalidServiceError, Reconciler } from "./reconciler.ts";
import { ServiceWriter } from "./service-writer.ts";
import {
  isPaused,
  needsTeardown,
  type ServiceCache,
  serviceSubject,
  type ServiceView,
  type ServiceWishes,
  wantsLoadBalancer,
} from "./services.ts";

/** Nodes come and go in waves, and each change costs a call for every Service. */
const NODE_CHANGE_DELAY_MS = 500;
const FIRST_SWEEP_WAIT_MS = 10_000;
const POLL_MS = 250;
const ALL = "all";

/** service-lb-controller: decides when each Service's load balancer is looked at. */
export class LoadBalancerController implements Worker {
  private readonly queue: WorkQueue;
  private readonly backendChanges: WorkQueue;
  private readonly observer: Observer;
  private readonly reconciler: Reconciler;
  private readonly countSync: () => void;
  /** All by Service UID. `built` holds the wishes that were last met. */
  private readonly built = new Map<string, ServiceWishes>();
  private readonly driftDue = new Set<string>();
  private readonly tornDown = new Set<string>();
  /** Services that went without waiting for us, because someone took their finalizers off. */
  private readonly vanished = new Map<string, ServiceView>();
  private started = false;

  /** `providerClient` reads and writes the cluster ID. */
  constructor(
    private readonly parts: ControllerParts,
    private readonly services: ServiceCache,
    providerClient: KubeClient,
    private readonly driftPeriodMs: number,
  ) {
    const { fleet, changes, runtime } = parts;
    this.observer = new Observer(fleet, services, providerClient, changes, runtime.clock);
    const executor = new Executor(fleet.cloud, this.observer.store);
    this.reconciler = new Reconciler(
      { ...parts, observer: this.observer, executor, kept: new Map() },
      services,
      new ServiceWriter(parts, services),
    );
    this.countSync = runtime.metrics.counter({
      name: "service_controller_loadbalancer_sync_total",
      help: "Passes over a Service's load balancer.",
    });
    const backoff = { firstBackoffMs: 1000, longestBackoffMs: 5 * 60_000 };
    this.queue = new WorkQueue(
      { name: "service", ...backoff, reconcile: (uid, signal) => this.reconcile(uid, signal) },
      runtime,
    );
    this.backendChanges = new WorkQueue(
      { name: "loadBalancerBackends", ...backoff, reconcile: (_, signal) => this.followNodes(signal) },
      runtime,
    );
    fleet.changes.add(() => this.backendChanges.add(ALL));
    services.changes.add((current, previous) => this.onServiceChange(current, previous));
  }

  get progress(): Progress {
    const { state } = this.services.health;
    const unwatchable = state === "denied" || state === "failing";
    const watch = { busy: !this.started && !unwatchable, failures: unwatchable ? ["Services cannot be watched"] : [] };
    return this.started ? combinedProgress([watch, this.queue, this.backendChanges]) : watch;
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.services.run(signal), this.work(signal)]);
  }

  private async work(signal: AbortSignal): Promise<void> {
    const { clock } = this.parts.runtime;
    await this.services.synced(signal);
    // Starting with half of the VMs known would be safe, but would take two rounds of calls.
    const startAt = clock.now() + FIRST_SWEEP_WAIT_MS;
    while ((this.observer.backends = backendsOf(this.parts.fleet)).unread && clock.now() < startAt) {
      await clock.sleep(POLL_MS, signal);
    }
    const checkDrift = (): number => {
      if (this.started) for (const uid of this.built.keys()) this.driftDue.add(uid);
      // All at once, so that they share one list of each collection.
      for (const uid of this.driftDue) this.queue.add(uid);
      this.started = true;
      return this.driftPeriodMs * (0.9 + Math.random() / 5);
    };
    await Promise.all([this.queue.run(signal), this.backendChanges.run(signal), repeat(clock, signal, checkDrift)]);
  }

  private onServiceChange(current: ServiceView | undefined, previous: ServiceView | undefined): void {
    const service = current ?? previous;
    if (service === undefined) return;
    if (
      current === undefined &&
      !this.tornDown.delete(service.uid) &&
      (needsTeardown({ ...service, deleting: true }) || this.built.has(service.uid))
    ) {
      this.vanished.set(service.uid, { ...service, deleting: true });
    }
    const same =
      current && previous && isDeepStrictEqual(current, { ...previous, resourceVersion: current.resourceVersion });
    if (!same) this.queue.add(service.uid);
  }

  private async followNodes(signal: AbortSignal): Promise<Outcome> {
    await this.parts.runtime.clock.sleep(NODE_CHANGE_DELAY_MS, signal);
    const { observer } = this;
    const [before, now] = [observer.backends, backendsOf(this.parts.fleet)];
    if (isDeepStrictEqual(before, now)) return "done";
    // A VM that is back under its name may have been dropped from pools while we still count it.
    const returned = ([member, id]: [string, string]): boolean =>
      before.members.get(member) !== id && observer.store.hasMember(member);
    if ([...now.members].some(returned)) observer.store.doubtMembers();
    observer.backends = now;
    for (const service of this.services.values()) if (wantsLoadBalancer(service)) this.queue.add(service.uid);
    return "done";
  }

  private async reconcile(uid: string, signal: AbortSignal): Promise<Outcome> {
    const service = this.services.get(uid) ?? this.vanished.get(uid);
    const drift = this.driftDue.delete(uid);
    const wanted = service !== undefined && wantsLoadBalancer(service);
    if (
      service === undefined ||
      isPaused(service) ||
      !(wanted || needsTeardown(service) || this.vanished.has(uid) || this.built.has(uid))
    ) {
      return this.forget(uid);
    }
    const cause: Cause = !isDeepStrictEqual(this.built.get(uid), service.wishes)
      ? "service"
      : drift
        ? "drift"
        : "nodes";
    this.countSync();
    try {
      if (wanted) {
        this.tornDown.delete(uid);
        const outcome = await this.reconciler.ensure(service, cause, signal);
        if (outcome) this.built.set(uid, service.wishes);
        return outcome ?? "done";
      }
      if (!(await this.reconciler.tearDown(service, signal))) return "done";
      if (this.services.get(uid)) this.tornDown.add(uid);
      return this.forget(uid);
    } catch (error) {
      signal.throwIfAborted();
      if (cause === "drift") this.driftDue.add(uid);
      const reason = this.vanished.has(uid)
        ? "DeleteLoadBalancerFailed"
        : wanted && cause === "nodes"
          ? "UpdateLoadBalancerFailed"
          : "SyncLoadBalancerFailed";
      const message = `Error ${wanted ? "syncing" : "deleting"} load balancer: ${messageOf(error)}`;
      this.parts.events.record(serviceSubject(service), { type: "Warning", reason, message }, signal);
      // The next pass reads everything again, since what we had did not work.
      if (cause !== "drift") this.built.delete(uid);
      if (error instanceof InvalidServiceError) return "retry";
      throw error;
    }
  }

  private forget(uid: string): Outcome {
    this.built.delete(uid);
    this.vanished.delete(uid);
    this.observer.forget(uid);
    return "done";
  }
}
