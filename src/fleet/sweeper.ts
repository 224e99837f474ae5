import { parseProviderId, type VmRef } from "../gce/names.ts";
import { logFailure } from "../runtime/bugs.ts";
import { backoffMs, repeat, waitAtMost } from "../runtime/clock.ts";
import { getOrInsert } from "../runtime/collections.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Fleet } from "./fleet.ts";

const PERIOD_PER_CALL_MS = 1000;
/** Parsing VMs is a large part of an idle manager's CPU time, so a very large cluster is read less often. */
const PERIOD_PER_VM_MS = 12;
const SHORTEST_PERIOD_MS = 30_000;
const LONGEST_PERIOD_MS = 5 * 60_000;

/** A sweep is repeated less often the more calls it takes, and the more VMs it reads. */
export function sweepPeriodMs(calls: number, vms: number): number {
  return Math.min(LONGEST_PERIOD_MS, Math.max(SHORTEST_PERIOD_MS, calls * PERIOD_PER_CALL_MS, vms * PERIOD_PER_VM_MS));
}

/** Refreshes the VM of every Node. */
export class Sweeper {
  private completedAt: number;
  private failures = 0;
  /** Zones that are being read. Later sweeps skip a zone whose reading hangs, so that it cannot delay them. */
  private readonly busy = new Set<string>();
  /** The calls that each zone's last complete reading took. */
  private readonly costs = new Map<string, number>();

  constructor(
    private readonly fleet: Fleet,
    private readonly fixedPeriodMs: number | undefined,
    private readonly runtime: Runtime,
  ) {
    this.completedAt = runtime.clock.now();
    runtime.metrics.gauge(
      {
        name: "gce_ccm_inventory_age_seconds",
        help: "Time since the start of the last sweep that read every Node's VM.",
      },
      () => [[(runtime.clock.now() - this.completedAt) / 1000]],
    );
  }

  run(signal: AbortSignal): Promise<void> {
    return repeat(this.runtime.clock, signal, () => this.sweep(signal));
  }

  /** Returns the time until the next sweep. One zone's failure leaves the others to finish. */
  async sweep(signal: AbortSignal): Promise<number> {
    const { clock, log } = this.runtime;
    const startedAt = clock.now();
    const whole = this.busy.size === 0;
    let failed = false;
    const zones = this.zones();
    const sweeps = [...zones].map(async ([key, { place, names }]) => {
      if (this.busy.has(key)) return;
      this.busy.add(key);
      try {
        this.costs.set(key, await this.fleet.inventory.sweep(place, names, signal));
      } catch (error) {
        if (signal.aborted) return;
        failed = true;
        const { project, zone } = place;
        logFailure(this.runtime, error, { project, zone }, "A zone's VMs could not all be read");
      } finally {
        this.busy.delete(key);
      }
    });
    const finished = Promise.all(sweeps).then(() => {
      if (whole && !failed) this.completedAt = startedAt;
    });
    await waitAtMost(clock, this.fixedPeriodMs ?? SHORTEST_PERIOD_MS, finished);
    signal.throwIfAborted();
    const calls = [...zones.keys()].reduce((sum, key) => sum + (this.costs.get(key) ?? 0), 0);
    log.debug({ calls, tookMs: Math.round(clock.now() - startedAt) }, "Swept the inventory");
    const vms = [...zones.values()].reduce((sum, { names }) => sum + names.size, 0);
    const periodMs = this.fixedPeriodMs ?? sweepPeriodMs(calls, vms);
    this.failures = failed ? this.failures + 1 : 0;
    if (!failed) return periodMs;
    return Math.min(periodMs, Math.max(calls * PERIOD_PER_CALL_MS, backoffMs(this.failures, 5000, LONGEST_PERIOD_MS)));
  }

  private zones(): Map<string, { place: VmRef; names: Set<string> }> {
    const zones = new Map<string, { place: VmRef; names: Set<string> }>();
    for (const providerId of this.fleet.providerIds()) {
      const place = parseProviderId(providerId);
      if (place === undefined) continue;
      getOrInsert(zones, `${place.project}/${place.zone}`, () => ({ place, names: new Set<string>() })).names.add(
        place.name,
      );
    }
    return zones;
  }
}
