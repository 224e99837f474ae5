import type { Compute } from "../gce/compute.ts";
import { ComputeError, isComputeError } from "../gce/errors.ts";
import { nameFilters, PAGE_SIZE } from "../gce/name-filters.ts";
import { projectPath, vmPath } from "../gce/names.ts";
import type { RateLimiter } from "../runtime/rate-limiter.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { escapeRegExp, messageOf } from "../runtime/text.ts";
import type { Priority } from "../runtime/wait-line.ts";
import { parseVm, type Vm, VM_FIELDS } from "./vm.ts";

/** A filter that passes over more than 10,000 VMs draws on a small quota of its own. */
const FREE_FILTER_PAGES = 19;
const RETRY_DENIED_LIST_MS = 5 * 60_000;

export interface Found {
  readonly kind: "found";
  /** When the request was sent, on our clock. The reading is no older than that. */
  readonly startedAt: number;
  readonly vm: Vm;
}

/** A 404 that names the VM. */
export interface Gone {
  readonly kind: "gone";
  readonly startedAt: number;
  /** When the first of an unbroken run of 404s arrived. */
  readonly since: number;
  readonly reply: string;
}

export type Reading = Found | Gone;

/** Absence from a list proves nothing: a correct server can miss a VM that is being recreated. */
export type Lookup = Reading | { readonly kind: "unlisted"; readonly startedAt: number };

export interface ZoneReaderOptions {
  readonly compute: Compute;
  readonly project: string;
  readonly zone: string;
  readonly namePrefix: string | undefined;
  /** Shared by all zones, for filters that may cost Compute's filter quota. */
  readonly filterAllowance: RateLimiter;
}

/** Reads the VMs of one zone by whichever takes the fewest calls: gets, lists by name, or the whole list. */
export class ZoneReader {
  /** Every call made so far, which is how a sweep learns its cost. */
  calls = 0;
  /** The pages of the whole list when we last read it, by name prefix ("" for none). */
  private readonly pageCounts = new Map<string, number>();
  private listDeniedUntil = -Infinity;

  constructor(
    private readonly options: ZoneReaderOptions,
    private readonly runtime: Runtime,
  ) {}

  async get(name: string, priority: Priority, signal: AbortSignal): Promise<Reading> {
    const { compute, project, zone } = this.options;
    const path = vmPath({ project, zone, name });
    this.calls++;
    const result = await compute.transport.trySend(
      { method: "GET", path, query: { fields: VM_FIELDS }, priority },
      signal,
    );
    const startedAt = result.sentAt;
    if ("error" in result) {
      if (result.error.kind !== "notFound") throw result.error;
      return { kind: "gone", startedAt, since: this.runtime.clock.now(), reply: result.error.message };
    }
    const vm = parseVm(project, zone, result.body);
    if (vm?.name !== name) throw new ComputeError("transient", `Compute API, ${path}: the reply is not this VM`);
    return { kind: "found", startedAt, vm };
  }

  /** Lists the names if that is cheaper than a get for each. Undefined means: use gets. */
  async listIfCheaper(
    names: ReadonlySet<string>,
    priority: Priority,
    signal: AbortSignal,
  ): Promise<((name: string) => Lookup) | undefined> {
    if (names.size <= 1 || this.runtime.clock.now() < this.listDeniedUntil) return undefined;
    const { namePrefix = "" } = this.options;
    const prefix = [...names].every((name) => name.startsWith(namePrefix)) ? namePrefix : "";
    const filters = nameFilters([...names].map((name) => ({ pattern: escapeRegExp(name), vms: 1 })));
    const wanted = (vm: Vm): boolean => names.has(vm.name);
    const startedAt = this.runtime.clock.now();
    try {
      let readings: Found[];
      if (this.mayFilter(filters.length, prefix, priority)) {
        readings = (await Promise.all(filters.map((filter) => this.list(filter, wanted, priority, signal)))).flatMap(
          (list) => list.readings,
        );
      } else if ((this.pageCounts.get(prefix) ?? Math.ceil(names.size / PAGE_SIZE)) < names.size) {
        readings = await this.listAll(prefix, wanted, priority, signal);
      } else return undefined;
      const byName = new Map(readings.map((reading) => [reading.vm.name, reading]));
      return (name) => byName.get(name) ?? { kind: "unlisted", startedAt };
    } catch (error) {
      if (isComputeError(error, "denied")) {
        this.listDeniedUntil = this.runtime.clock.now() + RETRY_DENIED_LIST_MS;
        // A lookup falls back to gets when a list fails. A sweep does not, as a get for each VM would add to an outage.
      } else if (priority === "background" || !isComputeError(error, "transient", "invalid")) throw error;
      this.runtime.log.warn({ error: messageOf(error) }, "VMs could not be listed; reading them one by one");
      return undefined;
    }
  }

  /** The wanted ones among all VMs whose name starts with `prefix`. */
  async listAll(
    prefix: string,
    wanted: (vm: Vm) => boolean,
    priority: Priority,
    signal: AbortSignal,
  ): Promise<Found[]> {
    const filter = prefix === "" ? undefined : `name eq ${escapeRegExp(prefix)}.*`;
    const { readings, pages } = await this.list(filter, wanted, priority, signal);
    this.pageCounts.set(prefix, pages);
    return readings;
  }

  private mayFilter(calls: number, prefix: string, priority: Priority): boolean {
    if (calls > (this.pageCounts.get(prefix) ?? Infinity)) return false;
    if ((this.pageCounts.get("") ?? Infinity) <= FREE_FILTER_PAGES) return true;
    // Sweeps may not use the allowance: they are frequent enough to leave none for Nodes that are joining.
    return priority === "foreground" && this.options.filterAllowance.tryTake(calls);
  }

  private async list(
    filter: string | undefined,
    wanted: (vm: Vm) => boolean,
    priority: Priority,
    signal: AbortSignal,
  ): Promise<{ readings: Found[]; pages: number }> {
    const { compute, project, zone } = this.options;
    const path = projectPath(project, "zones", zone, "instances");
    const readings: Found[] = [];
    let startedAt = Infinity;
    let pages = 0;
    for await (const page of compute.pages(path, { filter, fields: VM_FIELDS, priority }, signal)) {
      this.calls++;
      pages++;
      // Later pages may come from a snapshot that the first one took.
      startedAt = Math.min(startedAt, page.sentAt);
      for (const item of page.items) {
        const vm = parseVm(project, zone, item);
        if (vm && wanted(vm)) readings.push({ kind: "found", startedAt, vm });
      }
    }
    return { readings, pages };
  }
}
