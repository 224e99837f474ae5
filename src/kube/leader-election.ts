import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { V1ObjectMeta } from "@kubernetes/client-node";
import { withScope } from "../runtime/abort.ts";
import { logFailure, reportBug } from "../runtime/bugs.ts";
import { repeat } from "../runtime/clock.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { messageOf } from "../runtime/text.ts";
import type { KubeClient, KubeRequest } from "./client.ts";
import { isKubeError } from "./errors.ts";
import type { EventSubject } from "./events.ts";
import { WatchCache } from "./watch-cache.ts";

/** How often a standby that cannot watch the Lease reads it. */
const POLL_MS = 400;
const CLOCK_MARGIN_MS = 100;

export interface ElectionOptions {
  readonly namespace: string;
  readonly name: string;
  readonly leaseDurationMs: number;
  readonly renewDeadlineMs: number;
  readonly retryPeriodMs: number;
}

interface Lease {
  readonly metadata: V1ObjectMeta;
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly leaseDurationSeconds?: number;
    readonly acquireTime?: string;
    readonly renewTime?: string;
    readonly leaseTransitions?: number;
  };
}

class LeadershipLostError extends Error {
  constructor(why: string) {
    super(`leaderelection lost: ${why}`);
  }
}

/** Leader election on a Lease, by the same rules as client-go, so that upstream can be a contender. */
export class LeaderElection {
  readonly identity: string = `${hostname()}_${randomUUID()}`;
  private readonly collection: string;
  private lease: Lease | undefined;
  /** When we last saw the Lease's spec change, on our clock. The timestamps in the Lease are never trusted. */
  private changedAt = 0;
  /** When we sent the first renewal whose `renewTime` falls in the same whole second as the latest. */
  private secondStartedAt = 0;
  private leadsUntil = -Infinity;
  private reachedAt = -Infinity;

  constructor(
    private readonly client: KubeClient,
    readonly options: ElectionOptions,
    private readonly runtime: Runtime,
  ) {
    this.collection = `/apis/coordination.k8s.io/v1/namespaces/${options.namespace}/leases`;
    runtime.metrics.gauge(
      { name: "leader_election_master_status", help: "1 while this replica leads, else 0.", labelNames: ["name"] },
      () => [[Number(this.leading), { name: options.name }]],
    );
  }

  /** Read from the clock rather than set by a timer, so that a process that was frozen knows at once that it lost. */
  get leading(): boolean {
    return this.runtime.clock.now() < this.leadsUntil;
  }

  /** Whether the Lease could be read lately, so that this replica could take over. */
  get inContact(): boolean {
    return this.runtime.clock.now() - this.reachedAt < this.options.leaseDurationMs;
  }

  get subject(): EventSubject {
    const { namespace, name } = this.options;
    return {
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      namespace,
      name,
      uid: this.lease?.metadata.uid ?? "",
    };
  }

  /** Resolves on becoming leader. It outlasts an API server that is not up yet. */
  acquire(signal: AbortSignal): Promise<void> {
    return withScope(signal, async (scope) => {
      const { clock, log } = this.runtime;
      const watch = this.watchLease();
      void watch.run(scope);
      let lastState = "";
      let triedAt = -Infinity;
      while (true) {
        const free = watch.health.state !== "current" || !watch.get(this.options.name)?.held;
        const expired = this.expiresAt() <= clock.now();
        if (clock.now() - triedAt >= (free || expired ? POLL_MS : this.options.retryPeriodMs)) {
          triedAt = clock.now();
          const state = await this.readAndClaim(scope).then(
            () => `standing by for ${this.lease?.spec?.holderIdentity}`,
            (error: unknown) => {
              reportBug(this.runtime, error, {});
              return `waiting for the API server: ${messageOf(error)}`;
            },
          );
          if (this.leading) return;
          scope.throwIfAborted();
          if (state !== lastState) log.info({ identity: this.identity, state }, "Not the leader");
          lastState = state;
        }
        await clock.sleep(50, scope);
      }
    });
  }

  /** Renews until the signal aborts. Rejects with a LeadershipLostError as soon as leadership ends. */
  hold(signal: AbortSignal): Promise<void> {
    const { clock } = this.runtime;
    return withScope(signal, async (scope) => {
      const expiry = repeat(clock, scope, () => {
        if (!this.leading) throw new LeadershipLostError("the Lease could not be renewed in time");
        return this.leadsUntil - clock.now();
      });
      const renewals = repeat(clock, scope, async () => {
        try {
          if (this.leading) await this.renew(scope);
          return this.options.retryPeriodMs;
        } catch (error) {
          if (error instanceof LeadershipLostError || scope.aborted) throw error;
          logFailure(this.runtime, error, {}, "The leader's Lease could not be renewed");
          return Math.min(this.options.retryPeriodMs, POLL_MS);
        }
      });
      await Promise.all([expiry, renewals]);
    });
  }

  /** Lets a standby take over at once. Call it only after every write has stopped. */
  async release(signal: AbortSignal): Promise<void> {
    this.leadsUntil = -Infinity;
    // A renewal that was cancelled may have landed all the same, before this read or after it.
    for (let attempt = 1; attempt <= 3; attempt++) {
      await this.read(signal);
      if (this.lease?.spec?.holderIdentity !== this.identity) return;
      const now = microTime();
      const spec = {
        ...this.lease.spec,
        holderIdentity: "",
        leaseDurationSeconds: 1,
        acquireTime: now,
        renewTime: now,
      };
      if (await this.write(spec, signal)) return;
    }
  }

  private async renew(signal: AbortSignal): Promise<void> {
    if (await this.claim(signal)) return;
    await this.read(signal);
    const holder = this.lease?.spec?.holderIdentity;
    // A deleted or emptied Lease is free to all, so another replica may have led in the meantime.
    if (holder !== this.identity) {
      this.leadsUntil = -Infinity;
      throw new LeadershipLostError(holder ? `${holder} holds the Lease` : "the Lease was deleted or emptied");
    }
    if (!(await this.claim(signal))) throw new Error("someone else keeps changing the Lease");
  }

  private async readAndClaim(signal: AbortSignal): Promise<void> {
    await this.read(signal);
    if (this.expiresAt() <= this.runtime.clock.now()) await this.claim(signal);
  }

  /** When we may take the Lease. */
  private expiresAt(): number {
    const { holderIdentity, leaseDurationSeconds = 0 } = this.lease?.spec ?? {};
    return !holderIdentity || holderIdentity === this.identity
      ? -Infinity
      : this.changedAt + leaseDurationSeconds * 1000;
  }

  private async claim(signal: AbortSignal): Promise<boolean> {
    const { leaseDurationMs, renewDeadlineMs } = this.options;
    const before = this.lease?.spec;
    const renewing = before?.holderIdentity === this.identity;
    const renewTime = microTime();
    const spec = {
      ...before,
      holderIdentity: this.identity,
      leaseDurationSeconds: Math.floor(leaseDurationMs / 1000),
      acquireTime: renewing ? before.acquireTime : renewTime,
      renewTime,
      leaseTransitions: (before?.leaseTransitions ?? 0) + Number(this.lease !== undefined && !renewing),
    };
    const sentAt = this.runtime.clock.now();
    if (!(await this.write(spec, signal))) return false;
    // client-go compares whole seconds, so a standby does not notice a further renewal within the same second.
    if (!renewing || before.renewTime?.slice(0, 19) !== renewTime.slice(0, 19)) this.secondStartedAt = sentAt;
    const takeoverAt = this.secondStartedAt + spec.leaseDurationSeconds * 1000 - CLOCK_MARGIN_MS;
    this.leadsUntil = Math.min(sentAt + renewDeadlineMs, takeoverAt);
    return true;
  }

  private async read(signal: AbortSignal): Promise<void> {
    try {
      await this.send({ method: "GET", path: `${this.collection}/${this.options.name}` }, signal);
    } catch (error) {
      if (!isKubeError(error, "notFound")) throw error;
      // Whoever held a Lease that was deleted goes on leading until it next tries to renew.
      if (this.expiresAt() <= this.runtime.clock.now()) this.lease = undefined;
    }
  }

  /** False when someone else wrote first. */
  private async write(spec: Lease["spec"], signal: AbortSignal): Promise<boolean> {
    const { name } = this.options;
    const request: KubeRequest = this.lease
      ? { method: "PUT", path: `${this.collection}/${name}`, body: { metadata: this.lease.metadata, spec } }
      : { method: "POST", path: this.collection, body: { metadata: { name }, spec } };
    try {
      await this.send(request, signal);
      return true;
    } catch (error) {
      if (isKubeError(error, "conflict") || (this.lease && isKubeError(error, "notFound"))) return false;
      throw error;
    }
  }

  private async send(request: KubeRequest, signal: AbortSignal): Promise<void> {
    const timeoutMs = Math.max(1000, this.options.renewDeadlineMs / 2);
    const lease = await this.client.request<Lease>(
      { ...request, priority: "immediate", timeoutMs, guardWrite: () => {} },
      signal,
    );
    this.reachedAt = this.runtime.clock.now();
    if (JSON.stringify(lease.spec) !== JSON.stringify(this.lease?.spec)) this.changedAt = this.reachedAt;
    this.lease = lease;
  }

  /** The watch only hints that the Lease has been released. Decisions rest on direct reads. */
  private watchLease(): WatchCache<Lease, { uid: string; resourceVersion: string; held: boolean }> {
    return new WatchCache(
      this.client,
      {
        path: this.collection,
        query: { fieldSelector: `metadata.name=${this.options.name}` },
        project: ({ metadata: { uid = "", resourceVersion = "" }, spec }: Lease) => ({
          uid,
          resourceVersion,
          held: Boolean(spec?.holderIdentity),
        }),
      },
      this.runtime,
    );
  }
}

/** The API server takes exactly six fraction digits. */
function microTime(): string {
  return new Date().toISOString().replace("Z", "000Z");
}
