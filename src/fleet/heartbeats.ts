import type { V1Lease } from "@kubernetes/client-node";
import { repeat } from "../runtime/clock.ts";
import type { Query } from "../runtime/http.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { KubeClient } from "../kube/client.ts";
import { isKubeError } from "../kube/errors.ts";
import type { NodeCache, NodeView } from "../kube/nodes.ts";
import { type ObjectView, WatchCache } from "../kube/watch-cache.ts";

const LEASES_PATH = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const SCAN_PERIOD_MS = 1000;
/** A Lease may be deleted or shortened, so even the longest is looked at this often. */
const MOST_SCANS_SKIPPED = 10;
/** A scan this late means that we were frozen, and it is not the kubelets that went quiet. */
const STALL_MS = 5000;
/** We hear of a renewal a little after it was made. */
const WATCH_LAG_MS = 1000;
/** Part of that lag is our own: 5,000 kubelets renew 500 times a second, which is read in batches. */
const WATCH_REST_MS = 250;
const DEFAULT_LEASE_SECONDS = 40;

interface LeaseView extends ObjectView {
  readonly renewTime: string;
  readonly renewTimeEpochMs: number;
  readonly overdueAfterMs: number;
  /** When we first saw this `renewTime`. */
  readonly changedAt: number;
  /** False until we see `renewTime` change: a Lease may be long dead when we first see it. */
  readonly renewed: boolean;
  /** When we last saw a renewal as it was made. One that we learn of after a gap in the watch may be of any age. */
  readonly witnessedAt: number | undefined;
}

export interface Kubelet {
  /** "unknown" until it renews or is overdue, and while we cannot watch. */
  readonly state: "alive" | "silent" | "unknown";
  readonly basis: "lease" | "condition";
  /**
   * Whether the Node has gone without a Lease for longer than a kubelet takes to make one. A kubelet often makes its
   * first only 10 seconds after it registers, so one that dies young leaves no Lease to fall silent.
   */
  readonly leaseMissing?: boolean;
  /** Since the last sign of life, or since we began to look. */
  readonly quietForMs: number;
  /** The last renewal that we saw, on our clock. */
  readonly renewedAt: number | undefined;
  /** Whether we learnt of that renewal after a gap in the watch, so that it may be much older. */
  readonly renewalSeenLate?: boolean;
  /** The Lease's last renewal by the kubelet's clock, or the last that we saw as it was made, whichever is later. */
  readonly lastSignAtEpochMs?: number | undefined;
}

export function isSilent({ state }: Kubelet): boolean {
  return state === "silent";
}

/** This is weaker than silence. It is reason to read the VM, but deletes a Node only if that VM was replaced. */
export function isUnheard({ state, leaseMissing }: Kubelet): boolean {
  return state === "silent" || leaseMissing === true;
}

/** Tells which kubelets have gone silent, on our own clock, from their Leases. */
export class Heartbeats {
  /** A Node's kubelet became unheard or silent, or is no longer known to be. */
  readonly changes = new Listeners<[nodeName: string]>();
  readonly leases: WatchCache<V1Lease, LeaseView>;
  /** The state of each kubelet that is unheard. */
  private readonly unheard = new Map<string, Kubelet["state"]>();
  /** For each Node, the number of the next scan that must look at it. Its Lease cannot be overdue before then. */
  private readonly nextScans = new Map<string, number>();
  private scans = 0;
  private scannedAt = Infinity;
  private stalledAt = -Infinity;

  constructor(
    private readonly client: KubeClient,
    private readonly nodes: NodeCache,
    private readonly runtime: Runtime,
    query?: Query,
  ) {
    const project = (lease: V1Lease, previous: LeaseView | undefined): LeaseView => {
      const now = runtime.clock.now();
      // A watch that has just resumed first tells what it missed.
      return projectLease(lease, previous, now, now - this.watchedSince(now) > WATCH_LAG_MS);
    };
    this.leases = new WatchCache(client, { path: LEASES_PATH, query, project, restMs: WATCH_REST_MS }, runtime);
    nodes.changes.add((current, previous) => {
      if (current) this.nextScans.set(current.name, 0);
      else for (const each of [this.nextScans, this.unheard]) each.delete(previous?.name ?? "");
    });
  }

  /** Why no kubelet can be found silent for now, however long one waits. */
  get whyBlind(): string | undefined {
    if (this.leases.health.state === "failing") return "the kubelets' Leases cannot be watched";
    if (this.nodes.health.state !== "denied") return undefined;
    return "Nodes may not be watched, so no kubelet counts as silent. Grant list and watch on nodes";
  }

  /** As of the last scan. */
  get unheardNodes(): Pick<ReadonlySet<string>, "has"> {
    return this.unheard;
  }

  kubeletOf(node: NodeView): Kubelet {
    const now = this.runtime.clock.now();
    const { health } = this.leases;
    const lease = health.state === "denied" ? undefined : this.leases.get(node.name);
    const watchedSince = this.watchedSince(now);
    if (lease === undefined) {
      const quietForMs = Math.max(0, now - Math.max(node.readySince, watchedSince));
      // Live kubelets write Ready=False too; only Unknown says that one has stopped reporting.
      const state = watchedSince > now ? "unknown" : node.ready === "Unknown" ? "silent" : "alive";
      const leaseMissing = health.state === "current" && quietForMs > overdueAfterMs(DEFAULT_LEASE_SECONDS);
      return { state, basis: "condition", leaseMissing, quietForMs, renewedAt: undefined };
    }
    const renewedAt = lease.renewed ? lease.changedAt : undefined;
    const quietForMs = Math.max(0, now - Math.max(node.seenAt, lease.changedAt, watchedSince));
    const recent = renewedAt !== undefined && now - renewedAt <= lease.overdueAfterMs;
    const state = quietForMs > lease.overdueAfterMs ? "silent" : recent ? "alive" : "unknown";
    const { witnessedAt } = lease;
    const seenAtEpochMs = witnessedAt === undefined ? 0 : Date.now() - (now - witnessedAt) - WATCH_LAG_MS;
    const lastSignAtEpochMs = Math.max(lease.renewTimeEpochMs, seenAtEpochMs);
    return {
      state,
      basis: "lease",
      quietForMs,
      renewedAt,
      renewalSeenLate: renewedAt !== witnessedAt,
      lastSignAtEpochMs,
    };
  }

  /** Asks the API server itself, since our watch may be behind or dead. `isQuiet` is what must still hold then. */
  async confirmSilent(node: NodeView, signal: AbortSignal, isQuiet: typeof isSilent = isSilent): Promise<boolean> {
    const { renewedAt } = this.kubeletOf(node);
    try {
      // A list needs no permission beyond the watch's own.
      const query = { fieldSelector: `metadata.name=${node.name}` };
      const [lease] = await this.client.list<V1Lease>(LEASES_PATH, query, signal);
      const view = lease && this.leases.accept(lease);
      if (lease && !view) return false;
      // Without a watch the Node's condition decides, but a Lease that was renewed lately still shows a live kubelet.
      const now = this.runtime.clock.now();
      if (view && now - Math.max(view.changedAt, this.watchedSince(now)) <= view.overdueAfterMs) return false;
    } catch (error) {
      if (!isKubeError(error, "denied") || this.leases.health.state !== "denied") throw error;
    }
    // During a slow read the kubelet may have renewed its Lease and gone silent again, which voids the evidence.
    const kubelet = this.kubeletOf(node);
    return isQuiet(kubelet) && kubelet.renewedAt === renewedAt;
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.leases.run(signal), repeat(this.runtime.clock, signal, () => this.scan())]);
  }

  /** Infinity while we cannot watch: kubelets cannot renew during an outage of the API server. */
  private watchedSince(now: number): number {
    const nodes = this.nodes.health;
    const leases = this.leases.health;
    if (nodes.state !== "current" || now - this.scannedAt > STALL_MS) return Infinity;
    if (leases.state === "current") return Math.max(nodes.since, leases.since, this.stalledAt);
    return leases.state === "denied" ? Math.max(nodes.since, this.stalledAt) : Infinity;
  }

  private scan(): number {
    const now = this.runtime.clock.now();
    if (now - this.scannedAt > STALL_MS) this.stalledAt = now;
    this.scannedAt = now;
    const scan = this.scans++;
    for (const [name, due] of this.nextScans) {
      if (due <= scan) this.nextScans.set(name, scan + 1 + this.examine(name, now));
    }
    return SCAN_PERIOD_MS;
  }

  /** Returns how many scans can pass the Node by. */
  private examine(name: string, now: number): number {
    const node = this.nodes.get(name);
    const kubelet = node && this.kubeletOf(node);
    const state = kubelet && isUnheard(kubelet) ? kubelet.state : undefined;
    if (state !== this.unheard.get(name)) {
      if (state) this.unheard.set(name, state);
      else this.unheard.delete(name);
      this.changes.notify(name);
    }
    const lease = kubelet?.basis === "lease" ? this.leases.get(name) : undefined;
    const leftMs = lease ? lease.changedAt + lease.overdueAfterMs - now : 0;
    return Math.max(0, Math.min(MOST_SCANS_SKIPPED, Math.floor(leftMs / SCAN_PERIOD_MS) - 1));
  }
}

/** A kubelet renews every quarter of the duration, plus up to 4% of jitter. */
function overdueAfterMs(leaseSeconds: number): number {
  const durationMs = leaseSeconds * 1000;
  return durationMs / 4 + Math.max(1000, durationMs / 20);
}

function projectLease(lease: V1Lease, previous: LeaseView | undefined, now: number, caughtUp: boolean): LeaseView {
  const renewTime = String(lease.spec?.renewTime);
  const unchanged = previous?.renewTime === renewTime;
  return {
    uid: previous?.uid ?? lease.metadata?.uid ?? "",
    resourceVersion: lease.metadata?.resourceVersion ?? "",
    renewTime,
    renewTimeEpochMs: Date.parse(renewTime) || 0,
    overdueAfterMs: overdueAfterMs(lease.spec?.leaseDurationSeconds || DEFAULT_LEASE_SECONDS),
    changedAt: unchanged ? previous.changedAt : now,
    renewed: unchanged ? previous.renewed : previous !== undefined,
    witnessedAt: previous && !unchanged && caughtUp ? now : previous?.witnessedAt,
  };
}
