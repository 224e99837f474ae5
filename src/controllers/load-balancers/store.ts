import { isDeepStrictEqual } from "node:util";
import type { Cloud } from "../../gce/cloud.ts";
import { ComputeError } from "../../gce/errors.ts";
import { lastSegment, parseResourcePath, projectPath } from "../../gce/names.ts";
import { Batcher } from "../../runtime/batcher.ts";
import type { Clock } from "../../runtime/clock.ts";
import { grouped } from "../../runtime/collections.ts";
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
  /** "doubt" follows a write that failed, and lasts until the next read. */
  readonly source: "get" | "list" | "doubt";
}

type Listed = { name?: string; instances?: string[] };

/** The load balancers' resources as last read or written. An unchanged one stays the same object. */
export class ResourceStore {
  /** The region's reserved addresses, since one may be known by its IP alone. */
  addresses: readonly Address[] = [];
  private readonly entries = new Map<string, Entry>();
  /** The paths of pools and groups. */
  private readonly memberLists = new Set<string>();
  private readonly batches: Batcher<readonly string[], void>;
  private lastMembers: ReadonlySet<string> = new Set();

  constructor(
    private readonly cloud: Cloud,
    private readonly clock: Clock,
  ) {
    const start = (requests: readonly (readonly string[])[], signal: AbortSignal): (() => Promise<void>) => {
      const paths = [...new Set(requests.flat())];
      const reading = Promise.all([
        this.listAddresses(signal),
        requests.length === 1 ? this.getAll(paths, signal) : this.listAll(paths, signal),
      ]);
      return () => reading.then(() => {});
    };
    const ready = (signal: AbortSignal): Promise<void> => cloud.compute.transport.reads.ready("foreground", signal);
    this.batches = new Batcher({ firstGapMs: 200, longestGapMs: 1000, ready, start }, clock);
  }

  peek<T>(path: string): T | undefined {
    return this.entries.get(path)?.value as T | undefined;
  }

  knows(path: string): boolean {
    return (this.entries.get(path)?.source ?? "doubt") !== "doubt";
  }

  /** One Service's resources by gets, or those of several by a list of each collection. */
  read(paths: readonly string[], signal: AbortSignal): Promise<void> {
    return this.batches.request(paths, signal);
  }

  /** Gets whatever has not been got since `since`: a list can be stale, or leave things out. */
  confirm(paths: readonly string[], since: number, signal: AbortSignal): Promise<void> {
    const unconfirmed = paths.filter(
      (path) => this.entries.get(path)?.source !== "get" || (this.entries.get(path)?.at ?? 0) < since,
    );
    return this.getAll(unconfirmed, signal);
  }

  async get(path: string, signal: AbortSignal): Promise<void> {
    const { compute } = this.cloud;
    const at = this.clock.now();
    let found = await compute.get<Listed>(path, {}, signal);
    if (found && found.name !== lastSegment(path)) {
      throw new ComputeError("transient", `Compute API, ${path}: the reply is not this resource`);
    }
    if (found && isGroup(path)) {
      const options = { fields: "instance", post: { body: { instanceState: "ALL" } } };
      const members = await compute.list<{ instance: string }>(`${path}/listInstances`, options, signal);
      found = { name: lastSegment(path), instances: members.map(({ instance }) => instance) };
    }
    this.record(path, { value: found && this.project(path, found), at, source: "get" });
  }

  /** After a write of ours that succeeded. */
  put(path: string, value: object | undefined): void {
    const shared =
      value && "members" in value ? { ...value, members: this.intern((value as MemberList).members) } : value;
    this.record(path, { value: shared, at: this.clock.now(), source: "get" });
  }

  doubt(path: string): void {
    this.entries.set(path, { value: this.peek(path), at: this.clock.now(), source: "doubt" });
  }

  /** Compute drops a deleted VM from pools and groups, and does not put its successor back. */
  doubtMembers(): void {
    for (const path of this.memberLists) this.doubt(path);
  }

  hasMember(member: string): boolean {
    return [...this.memberLists].some((path) => this.peek<MemberList>(path)?.members.has(member));
  }

  forget(path: string): void {
    this.entries.delete(path);
    this.memberLists.delete(path);
  }

  private async getAll(paths: readonly string[], signal: AbortSignal): Promise<void> {
    await Promise.all(paths.map((path) => this.get(path, signal)));
  }

  private async listAll(paths: readonly string[], signal: AbortSignal): Promise<void> {
    const collections = grouped(paths.map((path) => [path.slice(0, path.lastIndexOf("/")), path] as const));
    const reads = [...collections].map(async ([collection, wanted]) => {
      if (wanted.length === 1) return this.getAll(wanted, signal);
      const at = this.clock.now();
      const found = new Map<string, object | undefined>(wanted.map((path) => [path, undefined]));
      const maxResults = collection.endsWith("/targetPools")
        ? Math.min(500, Math.ceil(MEMBERS_PER_PAGE / (this.lastMembers.size || 1000)))
        : undefined;
      for await (const { items } of this.cloud.compute.pages<Listed>(
        collection,
        { filter: NAME_FILTER, maxResults },
        signal,
      )) {
        for (const item of items) {
          if (found.has(`${collection}/${item.name}`)) {
            found.set(`${collection}/${item.name}`, this.project(collection, item));
          }
        }
      }
      for (const [path, value] of found) this.record(path, { value, at, source: "list" });
    });
    await Promise.all(reads);
  }

  private async listAddresses(signal: AbortSignal): Promise<void> {
    const { compute, project, region } = this.cloud;
    const fields = "name,address,addressType,networkTier,subnetwork,purpose,users";
    this.addresses = await compute.list<Address>(
      projectPath(project, "regions", region, "addresses"),
      { fields },
      signal,
    );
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
