import { isDeepStrictEqual } from "node:util";
import type { Cloud } from "../../gce/cloud.ts";
import type { Compute } from "../../gce/compute.ts";
import { ComputeError, isComputeError } from "../../gce/errors.ts";
import { lastSegment, parseResourcePath } from "../../gce/names.ts";
import { Batcher } from "../../runtime/batcher.ts";
import type { Clock } from "../../runtime/clock.ts";
import { getOrInsert, grouped } from "../../runtime/collections.ts";
import type { Lane } from "../../runtime/rate-limiter.ts";
import { NAME_FILTER } from "./names.ts";
import { type Address, memberKeyOfUrl, type MemberList } from "./resources.ts";

/** A list may lag behind a write or a get by this much. */
const LIST_LAG_MS = 5000;
/** A pool names every Node, so in a large cluster a page of 500 would be hundreds of megabytes. */
const MEMBERS_PER_PAGE = 25_000;

interface Entry {
  readonly value: object | undefined;
  /** When the request behind it started, or the write ended. */
  readonly at: number;
  /** "invalidated" follows a write that failed, and lasts until the next read. */
  readonly source: "get" | "list" | "invalidated";
  /** The host of a Shared VPC does not let us read it. */
  readonly unreadable?: true;
}

type Listed = { name?: string; instances?: string[]; subnetwork?: string | undefined };

/**
 * The load balancers' resources as last read or written. A resource that has not changed keeps its object identity. The
 * region's addresses are stored as one list under their collection's path, since they are looked up by IP too.
 */
export class ResourceStore {
  private readonly entries = new Map<string, Entry>();
  /** The paths of pools and groups. */
  private readonly memberLists = new Set<string>();
  /** Each lane has its own batcher, so that an urgent read never waits in a batch of unhurried ones. */
  private readonly batchers = new Map<Lane, Batcher<readonly string[], void>>();
  private lastMembers: ReadonlySet<string> = new Set();

  constructor(
    private readonly cloud: Cloud,
    private readonly clock: Clock,
  ) {}

  peek<T>(path: string): T | undefined {
    return this.entries.get(path)?.value as T | undefined;
  }

  knows(path: string): boolean {
    return (this.entries.get(path)?.source ?? "invalidated") !== "invalidated";
  }

  isUnreadable(path: string): boolean {
    return this.entries.get(path)?.unreadable === true;
  }

  /** Whether a get has read the resource since that time. A list is no proof: it can be stale, or omit resources. */
  isConfirmed(path: string, since: number): boolean {
    const entry = this.entries.get(path);
    return entry?.source === "get" && entry.at >= since;
  }

  /** Reads the paths with gets. When several Services ask together, they share a list of each collection instead. */
  async read(paths: readonly string[], lane: Lane, signal: AbortSignal): Promise<void> {
    if (paths.length === 0) return;
    await getOrInsert(this.batchers, lane, () => this.createBatcher(lane)).request(paths, signal);
  }

  /** Reads each path with a get of its own. Only the list of addresses is still shared with other Services. */
  async confirm(paths: readonly string[], lane: Lane, signal: AbortSignal): Promise<void> {
    await Promise.all(
      paths.map((path) => (isCollection(path) ? this.read([path], lane, signal) : this.get(path, lane, signal))),
    );
  }

  async get(path: string, priority: Lane, signal: AbortSignal): Promise<void> {
    const { compute } = this.cloud;
    const at = this.clock.now();
    if (isCollection(path)) {
      const fields = "name,description,address,addressType,networkTier,subnetwork,purpose,users";
      const value = await compute.list<Address>(path, { fields, priority }, signal);
      return this.record(path, { value, at, source: "get" });
    }
    await this.unlessHidden([path], async () => {
      let found = await compute.get<Listed>(path, { priority }, signal);
      if (found && found.name !== lastSegment(path)) {
        throw new ComputeError("transient", `Compute API, ${path}: the reply is not this resource`);
      }
      if (found && isGroup(path)) {
        const instances = await listGroupInstances(compute, path, priority, signal);
        found = { name: lastSegment(path), subnetwork: found.subnetwork, instances };
      }
      this.record(path, { value: found && this.project(path, found), at, source: "get" });
    });
  }

  /** Stores the result of a successful write, which counts as a get. */
  put(path: string, value: object | undefined): void {
    const shared =
      value && "members" in value ? { ...value, members: this.intern((value as MemberList).members) } : value;
    this.record(path, { value: shared, at: this.clock.now(), source: "get" });
  }

  invalidate(path: string): void {
    this.entries.set(path, { value: this.peek(path), at: this.clock.now(), source: "invalidated" });
  }

  /** Compute drops a deleted VM from pools and groups, and does not put its successor back. */
  invalidateMembers(): void {
    for (const path of this.memberLists) this.invalidate(path);
  }

  hasMember(member: string): boolean {
    return [...this.memberLists].some((path) => this.peek<MemberList>(path)?.members.has(member));
  }

  forget(path: string): void {
    this.entries.delete(path);
    this.memberLists.delete(path);
  }

  private createBatcher(lane: Lane): Batcher<readonly string[], void> {
    const start = (requests: readonly (readonly string[])[], signal: AbortSignal): (() => Promise<void>) => {
      const paths = [...new Set(requests.flat())];
      const isListed = (path: string): boolean => requests.length > 1 && !isCollection(path);
      const byCollection = grouped(
        paths.map((path) => [isListed(path) ? path.slice(0, path.lastIndexOf("/")) : `${path} alone`, path] as const),
      );
      const reading = Promise.all(
        [...byCollection].map(([collection, [path = "", ...others]]) =>
          others.length === 0 ? this.get(path, lane, signal) : this.list(collection, [path, ...others], lane, signal),
        ),
      );
      return () => reading.then(() => {});
    };
    const ready = (signal: AbortSignal): Promise<void> => this.cloud.compute.transport.reads.ready(lane, signal);
    return new Batcher({ firstGapMs: 200, longestGapMs: 1000, ready, start }, this.clock);
  }

  private list(collection: string, wanted: readonly string[], priority: Lane, signal: AbortSignal): Promise<void> {
    return this.unlessHidden(wanted, async () => {
      const at = this.clock.now();
      const found = new Map<string, object | undefined>(wanted.map((path) => [path, undefined]));
      const maxResults = collection.endsWith("/targetPools")
        ? Math.min(500, Math.ceil(MEMBERS_PER_PAGE / (this.lastMembers.size || 1000)))
        : undefined;
      const options = { filter: NAME_FILTER, maxResults, priority };
      for await (const { items } of this.cloud.compute.pages<Listed>(collection, options, signal)) {
        for (const item of items) {
          const path = `${collection}/${item.name}`;
          if (found.has(path)) found.set(path, this.project(path, item));
        }
      }
      for (const [path, value] of found) this.record(path, { value, at, source: "list" });
    });
  }

  private async unlessHidden(paths: readonly string[], read: () => Promise<void>): Promise<void> {
    try {
      await read();
    } catch (error) {
      if (!isForHostAdministrator(error, paths[0] ?? "", this.cloud.project)) throw error;
      const entry = { value: undefined, at: this.clock.now(), source: "get", unreadable: true } as const;
      for (const path of paths) this.record(path, entry);
    }
  }

  private record(path: string, entry: Entry): void {
    const known = this.entries.get(path);
    if (entry.value && "members" in entry.value) this.memberLists.add(path);
    const lagMs = entry.source === "list" && known?.source === "get" ? LIST_LAG_MS : 0;
    if (known && entry.at < known.at + lagMs) return;
    this.entries.set(
      path,
      known && isDeepStrictEqual(known.value, entry.value) ? { ...entry, value: known.value } : entry,
    );
  }

  private project(path: string, { instances = [], ...resource }: Listed): object {
    const hasMembers = isGroup(path) || parseResourcePath(path).collection === "targetPools";
    return hasMembers ? { ...resource, members: this.intern(new Set(instances.map(memberKeyOfUrl))) } : resource;
  }

  /** Nearly all pools have the same members, which would otherwise be held once for each. */
  private intern(members: ReadonlySet<string>): ReadonlySet<string> {
    const last = this.lastMembers;
    if (members.size === last.size && [...members].every((member) => last.has(member))) return last;
    if (members.size * 2 > last.size) this.lastMembers = members;
    return members;
  }
}

function isGroup(path: string): boolean {
  return parseResourcePath(path).collection === "instanceGroups";
}

function isCollection(path: string): boolean {
  return parseResourcePath(path).name === undefined;
}

/** Whether the error says that only the Shared VPC's administrator may read or change this firewall rule. */
export function isForHostAdministrator(error: unknown, path: string, clusterProject: string): boolean {
  const { project, collection } = parseResourcePath(path);
  // A disabled API and a narrow scope are 403s too, and no administrator's job.
  const forbidden =
    isComputeError(error, "denied") && error.faults.some(({ code }) => /^(forbidden|PERMISSIONS_ERROR)$/.test(code));
  return forbidden && collection === "firewalls" && project !== clusterProject;
}

/** The URLs of a group's VMs, in any state. */
export async function listGroupInstances(
  compute: Compute,
  path: string,
  priority: Lane,
  signal: AbortSignal,
): Promise<string[]> {
  const options = { fields: "instance", priority, post: { body: { instanceState: "ALL" } } };
  const members = await compute.list<{ instance: string }>(`${path}/listInstances`, options, signal);
  return members.map(({ instance }) => instance);
}
