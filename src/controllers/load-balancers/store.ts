import { isDeepStrictEqual } from "node:util";
import type { Cloud } from "../../gce/cloud.ts";
import { ComputeError, ignoring, isComputeError } from "../../gce/errors.ts";
import { lastSegment, parseResourcePath } from "../../gce/names.ts";
import { Batcher } from "../../runtime/batcher.ts";
import { canonicalIp } from "../../runtime/cidr.ts";
import type { Clock } from "../../runtime/clock.ts";
import { getOrInsert, grouped } from "../../runtime/collections.ts";
import type { Lane } from "../../runtime/rate-limiter.ts";
import { ENDPOINTS_FILTER, holderOf, isEndpointGroup } from "./endpoints/names.ts";
import { listGroupMembers } from "./group-members.ts";
import { NAME_FILTER } from "./names.ts";
import { memberKeyOfUrl, type MemberList } from "./resources.ts";

/** A list may lag behind a write or a get by this much. */
const LIST_LAG_MS = 5000;
/** A pool names every Node, so in a large cluster a page of 500 would be hundreds of megabytes. */
const MEMBERS_PER_PAGE = 25_000;

/** One Service that asks for more paths than this in a collection gets a list. A classic one asks for fewer. */
const MOST_GETS = 8;

interface Entry {
  readonly value: object | undefined;
  /** When the request behind it started, or the write ended. */
  readonly at: number;
  /** "invalidated" follows a write that failed, and lasts until the next read. */
  readonly source: "get" | "list" | "invalidated";
  /** The host of a Shared VPC does not let us read it. */
  readonly unreadable?: true;
}

type Listed = {
  name?: string;
  instances?: string[];
  subnetwork?: string | undefined;
  IPAddress?: string;
  address?: string | null;
};

/**
 * The load balancers' resources as last read or written. A resource that has not changed keeps its object identity. The
 * region's addresses are stored as one list under their collection's path, since they are looked up by IP too. Under
 * any other collection's path are the paths of its resources of the endpoints design.
 */
export class ResourceStore {
  /** The names of the subnetworks that endpoint groups were seen in. A group's own name holds only a hash of it. */
  readonly groupSubnets = new Set<string>();
  private readonly entries = new Map<string, Entry>();
  /** The paths of pools and groups. */
  private readonly memberLists = new Set<string>();
  /** The endpoints design's rules and groups that exist, by the name of their load balancer. */
  private readonly held = new Map<string, Set<string>>();
  /** By endpoint group, the members that are being detached. Compute may list them until they have drained. */
  private readonly draining = new Map<string, Set<string>>();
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

  heldBy(loadBalancer: string): string[] {
    return [...(this.held.get(loadBalancer) ?? [])];
  }

  isDraining(group: string): boolean {
    return this.draining.has(group);
  }

  setDraining(group: string, members: readonly string[], isDraining: boolean): void {
    const all = getOrInsert(this.draining, group, () => new Set<string>());
    for (const member of members) all[isDraining ? "add" : "delete"](member);
    if (all.size === 0) this.draining.delete(group);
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
    if (isCollection(path) || isEndpointGroup(path)) {
      const value = await (isCollection(path)
        ? this.index(path, priority, signal)
        : this.endpointsOf(path, priority, signal));
      return this.record(path, { value, at, source: "get" });
    }
    await this.unlessHidden([path], async () => {
      const found = await compute.get<Listed>(path, { priority }, signal);
      if (found && found.name !== lastSegment(path)) {
        throw new ComputeError("transient", `Compute API, ${path}: the reply is not this resource`);
      }
      const members = found && isGroup(path) && (await listGroupMembers(compute, path, priority, signal));
      const value = members
        ? { name: found.name, subnetwork: found.subnetwork, members: this.intern(new Set(members)) }
        : found && this.project(path, found);
      this.record(path, { value, at, source: "get" });
    });
  }

  /** Stores the result of a successful write, which counts as a get. */
  put(path: string, value: object | undefined): void {
    if (value && isEndpointGroup(path)) this.noteSubnetOf(value);
    const shared =
      value && "members" in value ? { ...value, members: this.intern((value as MemberList).members) } : value;
    this.record(path, { value: shared, at: this.clock.now(), source: "get" });
  }

  invalidate(path: string): void {
    this.entries.set(path, { value: this.peek(path), at: this.clock.now(), source: "invalidated" });
  }

  /** Compute drops a deleted VM from pools and groups, and does not put its successor back. */
  invalidateListsOf(members: readonly string[]): void {
    for (const path of this.memberLists) {
      const list = this.peek<MemberList>(path);
      if (members.some((member) => list?.members.has(member))) this.invalidate(path);
    }
  }

  forget(path: string): void {
    this.entries.delete(path);
    this.memberLists.delete(path);
    this.noteHeld(path, false);
  }

  private async index(collection: string, priority: Lane, signal: AbortSignal): Promise<object> {
    const { compute } = this.cloud;
    if (collection.endsWith("/addresses")) {
      const fields = "name,description,address,addressType,networkTier,subnetwork,purpose,users";
      return (await compute.list<Listed>(collection, { fields, priority }, signal)).map(withCanonicalIp);
    }
    const fields = collection.endsWith("/networkEndpointGroups") ? "name,subnetwork" : "name";
    const items = await compute.list<Listed>(collection, { filter: ENDPOINTS_FILTER, fields, priority }, signal);
    for (const item of items) this.noteSubnetOf(item);
    return items.map(({ name }) => `${collection}/${name}`);
  }

  /** An endpoint group's name says all else that we need, so listing its members is the only call. */
  private async endpointsOf(group: string, priority: Lane, signal: AbortSignal): Promise<MemberList | undefined> {
    const draining = new Set(this.draining.get(group));
    const members = await listGroupMembers(this.cloud.compute, group, priority, signal).catch(ignoring("notFound"));
    return members && { members: new Set(members.filter((member) => !draining.has(member))) };
  }

  private createBatcher(lane: Lane): Batcher<readonly string[], void> {
    const start = (requests: readonly (readonly string[])[], signal: AbortSignal): (() => Promise<void>) => {
      const paths = [...new Set(requests.flat())];
      const isListed = (path: string): boolean => !isCollection(path) && !isEndpointGroup(path);
      const byCollection = grouped(
        paths.map((path) => [isListed(path) ? path.slice(0, path.lastIndexOf("/")) : `${path} alone`, path] as const),
      );
      const reading = Promise.all(
        [...byCollection].map(([collection, [path = "", ...others]]) =>
          others.length < (requests.length > 1 ? 1 : MOST_GETS)
            ? Promise.all([path, ...others].map((each) => this.get(each, lane, signal)))
            : this.list(collection, [path, ...others], lane, signal),
        ),
      );
      return () => reading.then(() => {});
    };
    // Closing reads only firewall rules, which do not draw on the regional budget.
    const { reads } = this.cloud.compute.transport;
    const ready = async (signal: AbortSignal): Promise<void> =>
      void (lane !== "closing" && (await reads.ready(lane, signal)));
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
      // A list can omit a resource, and nothing would look for an endpoints rule again once it was forgotten.
      const omitted = wanted.filter((path) => holderOf(path) && !found.get(path) && this.peek(path));
      for (const [path, value] of found) if (!omitted.includes(path)) this.record(path, { value, at, source: "list" });
      await this.confirm(omitted, priority, signal);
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
    this.noteHeld(path, entry.value !== undefined);
    this.entries.set(
      path,
      known && isDeepStrictEqual(known.value, entry.value) ? { ...entry, value: known.value } : entry,
    );
  }

  private noteSubnetOf({ subnetwork }: Listed): void {
    if (subnetwork) this.groupSubnets.add(lastSegment(subnetwork));
  }

  private noteHeld(path: string, exists: boolean): void {
    const holder = holderOf(path);
    if (holder === undefined) return;
    const paths = getOrInsert(this.held, holder, () => new Set<string>());
    paths[exists ? "add" : "delete"](path);
    if (paths.size === 0) this.held.delete(holder);
  }

  private project(path: string, { instances = [], ...resource }: Listed): object {
    const hasMembers = isGroup(path) || parseResourcePath(path).collection === "targetPools";
    return hasMembers
      ? { ...resource, members: this.intern(new Set(instances.map(memberKeyOfUrl))) }
      : withCanonicalIp(resource);
  }

  /** Nearly all pools have the same members, which would otherwise be held once for each. */
  private intern(members: ReadonlySet<string>): ReadonlySet<string> {
    const last = this.lastMembers;
    if (members.size === last.size && [...members].every((member) => last.has(member))) return last;
    if (members.size * 2 > last.size) this.lastMembers = members;
    return members;
  }
}

/** Compute writes an IPv6 address in full, and a forwarding rule's with its range. */
function withCanonicalIp(resource: Listed): Listed {
  const key = resource.IPAddress ? "IPAddress" : "address";
  const ip = resource[key];
  return ip?.includes(":") ? { ...resource, [key]: canonicalIp(ip.replace(/\/\d+$/, "")) } : resource;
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
