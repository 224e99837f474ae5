import { isDeepStrictEqual } from "node:util";
import type { Cloud } from "../gce/cloud.ts";
import { providerIdOf, type VmRef } from "../gce/names.ts";
import { Batcher } from "../runtime/batcher.ts";
import { getOrInsert } from "../runtime/collections.ts";
import { Listeners } from "../runtime/listeners.ts";
import { RateLimiter } from "../runtime/rate-limiter.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { Semaphore } from "../runtime/wait-line.ts";
import { namesOf } from "./vm.ts";
import { type Found, type Lookup, type Reading, ZoneReader } from "./zone-reader.ts";

/** At most 65 filtered lists in any minute, of the 75 that Compute allows in a very large project. */
const FILTER_BURST = 50;
const FILTERS_PER_SECOND = 0.25;
const SWEEP_GETS_AT_ONCE = 16;

interface Zone {
  readonly reader: ZoneReader;
  readonly lookups: Batcher<string, Lookup>;
  readonly searches: Batcher<string, Found[]>;
}

/**
 * What we know of the VMs, shared by every controller.
 *
 * A reading is stamped with the time when its request was sent, since the reply shows the VM as it was then or later.
 * Replies can arrive out of order, so the cache keeps the reading with the latest stamp. A `cached` reading can be of
 * any age: it may prompt work, but cannot prove what is true now. `lookup`, `read`, `get` and `search` answer only
 * from a request that is sent after they were called. A list can omit a VM that exists, so "unlisted" is never cached,
 * and a VM is "gone" only when a get answers with a 404 that names it.
 */
export class Inventory {
  /** Fires when a tracked VM is read for the first time, changes, or is found to be gone. */
  readonly changes = new Listeners<[ref: VmRef]>();
  private readonly readings = new Map<string, Reading>();
  private readonly zones = new Map<string, Zone>();
  private readonly filterAllowance: RateLimiter;

  /** Only readings of VMs that `isTracked` accepts are cached, so memory follows the cluster and not the project. */
  constructor(
    private readonly cloud: Cloud,
    private readonly isTracked: (providerId: string) => boolean,
    private readonly runtime: Runtime,
  ) {
    this.filterAllowance = new RateLimiter(FILTERS_PER_SECOND, FILTER_BURST, runtime.clock);
  }

  cached(ref: VmRef): Reading | undefined {
    return this.readings.get(providerIdOf(ref));
  }

  forget(providerId: string): void {
    this.readings.delete(providerId);
  }

  /** Reads the VM with a get or a list that is shared with other lookups in the zone. */
  lookup(ref: VmRef, signal: AbortSignal): Promise<Lookup> {
    return this.zoneOf(ref).lookups.request(ref.name, signal);
  }

  /** A lookup, with absence confirmed by a get. */
  async read(ref: VmRef, signal: AbortSignal): Promise<Reading> {
    const lookup = await this.lookup(ref, signal);
    return lookup.kind === "unlisted" ? this.get(ref, signal) : lookup;
  }

  /** Reads the VM with a get that is neither batched nor shared. */
  async get(ref: VmRef, signal: AbortSignal): Promise<Reading> {
    return this.record(ref, await this.zoneOf(ref).reader.get(ref.name, "foreground", signal));
  }

  /** The VMs that go by this name or custom host name, from a list of the whole zone that starts after this call. */
  search(place: Omit<VmRef, "name">, name: string, signal: AbortSignal): Promise<Found[]> {
    return this.zoneOf(place).searches.request(name, signal);
  }

  /** Refreshes some VMs of a zone, behind other work. Returns the number of calls that it took. */
  async sweep(place: Omit<VmRef, "name">, names: ReadonlySet<string>, signal: AbortSignal): Promise<number> {
    const { reader } = this.zoneOf(place);
    const callsBefore = reader.calls;
    const listed = await reader.listIfCheaper(names, "background", signal);
    const gets = new Semaphore(SWEEP_GETS_AT_ONCE);
    const reads = [...names].map(async (name) => {
      const lookup = listed?.(name);
      const get = (): Promise<Reading> => reader.get(name, "background", signal);
      const reading = lookup?.kind === "found" ? lookup : await gets.run(signal, get);
      this.record({ project: place.project, zone: place.zone, name }, reading);
    });
    const failure = (await Promise.allSettled(reads)).find((result) => result.status === "rejected");
    if (failure) throw failure.reason;
    return reader.calls - callsBefore;
  }

  /** Caches the reading unless a newer one is cached, and returns the newer of the two. */
  record(ref: VmRef, reading: Reading): Reading {
    const key = providerIdOf(ref);
    if (!this.isTracked(key)) return reading;
    const previous = this.readings.get(key);
    if (previous && previous.startedAt > reading.startedAt) return previous;
    const same = previous && merged(previous, reading);
    this.readings.set(key, same ?? reading);
    if (!same) this.changes.notify(ref);
    return same ?? reading;
  }

  private zoneOf({ project, zone }: Omit<VmRef, "name">): Zone {
    return getOrInsert(this.zones, `${project}/${zone}`, () => this.createZone(project, zone));
  }

  private createZone(project: string, zone: string): Zone {
    const { compute, config } = this.cloud;
    const { clock } = this.runtime;
    const { filterAllowance } = this;
    const reader = new ZoneReader(
      { compute, project, zone, namePrefix: config.nodeInstancePrefix, filterAllowance },
      this.runtime,
    );
    const ready = (signal: AbortSignal): Promise<void> => compute.transport.reads.ready("foreground", signal);

    const startLookups = (names: readonly string[], signal: AbortSignal): ((name: string) => Promise<Lookup>) => {
      const listing = reader.listIfCheaper(new Set(names), "foreground", signal);
      const results = new Map<string, Promise<Lookup>>();
      const read = async (name: string): Promise<Lookup> => {
        const lookup = (await listing)?.(name) ?? (await reader.get(name, "foreground", signal));
        return lookup.kind === "unlisted" ? lookup : this.record({ project, zone, name }, lookup);
      };
      return (name) => getOrInsert(results, name, () => read(name));
    };
    const startSearch = (names: readonly string[], signal: AbortSignal): ((name: string) => Promise<Found[]>) => {
      const results = new Map(names.map((name): [string, Found[]] => [name, []]));
      const listing = reader
        .listAll("", (vm) => namesOf(vm).some((name) => results.has(name)), "foreground", signal)
        .then((readings) => {
          for (const found of readings) for (const name of namesOf(found.vm)) results.get(name)?.push(found);
        });
      return (name) => listing.then(() => results.get(name) ?? []);
    };
    return {
      reader,
      lookups: new Batcher({ firstGapMs: 40, longestGapMs: 400, ready, start: startLookups }, clock),
      searches: new Batcher({ firstGapMs: 250, longestGapMs: 4000, ready, start: startSearch }, clock),
    };
  }
}

/** If nothing has changed, the newer reading with the older one's `vm` object or `since`. Otherwise undefined. */
function merged(older: Reading, newer: Reading): Reading | undefined {
  if (older.kind === "gone" && newer.kind === "gone") return { ...newer, since: older.since };
  if (older.kind === "found" && newer.kind === "found" && isDeepStrictEqual(older.vm, newer.vm)) {
    return { ...newer, vm: older.vm };
  }
  return undefined;
}
