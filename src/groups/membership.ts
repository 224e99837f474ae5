import { abortable, NEVER_ABORTED } from "../runtime/abort.ts";
import { type Clock, waitAtMost } from "../runtime/clock.ts";
import { namePrefixOf } from "./gce/names.ts";
import { type Group, GroupNotFoundError, type InstanceGroups, type Member } from "./groups.ts";

/** Lookups of unknown instances list a group's members again at most this often. */
const RELIST_AFTER_MS = 5000;

export type MemberSource = Pick<InstanceGroups, "members" | "membersOfAll">;

interface CachedGroup {
  group: Group;
  members?: readonly Member[];
  /** Why the last load failed. The members from before it are kept. */
  error?: Error | undefined;
  /** When the request behind `members` or `error` started. */
  loadedAt: number;
  /** When the group was last seen to change, or was changed by us. */
  changedAt: number;
  loading?: { startedAt: number; shared: boolean; done: Promise<void> } | undefined;
}

/**
 * A cache of which instance belongs to which group. A group's members are out of date if the request that read them
 * started before the group's last known change. `load` reads many groups in one shared request; a lookup reads only the
 * groups that could hold its instance. A group whose read fails keeps its last members, and affects no other.
 */
export class Membership {
  private entries = new Map<string, CachedGroup>();
  /** Group IDs by providerID. An Ocean's member is in its launch spec too. */
  private readonly index = new Map<string, Set<string>>();

  constructor(
    private readonly source: MemberSource,
    private readonly clock: Clock,
    /** Callers wait this long for a load. After that they get the members from the load before it, if there was one. */
    private readonly patienceMs = Infinity,
  ) {}

  /** Replaces the set of groups. One that has changed, or is changing, counts as out of date. */
  track(groups: readonly Group[]): void {
    const before = this.entries;
    this.entries = new Map();
    for (const group of groups) {
      const entry = before.get(group.id) ?? { group, loadedAt: -Infinity, changedAt: -Infinity };
      const resized = group.targetSize !== entry.group.targetSize || group.standbySize !== entry.group.standbySize;
      if (!group.stable || !entry.group.stable || resized) {
        entry.changedAt = this.clock.now();
      }
      this.entries.set(group.id, Object.assign(entry, { group }));
      before.delete(group.id);
    }
    for (const entry of before.values()) this.store(entry, []);
  }

  invalidate(groupId: string): void {
    const entry = this.entries.get(groupId);
    if (entry) entry.changedAt = this.clock.now();
  }

  /** Loads together the groups that are out of date or older than `maxAgeMs`. It never fails. */
  async load(maxAgeMs: number): Promise<void> {
    const due = [...this.entries.values()].filter((entry) => this.isDue(entry, maxAgeMs));
    const unstarted = due.filter((entry) => !this.isLoading(entry));
    if (unstarted.length > 0) {
      const results = this.source.membersOfAll(unstarted.map(({ group }) => group));
      for (const entry of unstarted) {
        const own = results.then((all) => all.get(entry.group.id) ?? []);
        this.begin(entry, own, true);
      }
    }
    await waitAtMost(this.clock, this.patienceMs, Promise.all(due.map((entry) => entry.loading?.done)));
  }

  /** The last error, if the group's members have never been loaded successfully. */
  faultOf(groupId: string): Error | undefined {
    const entry = this.entries.get(groupId);
    return entry?.members === undefined ? entry?.error : undefined;
  }

  /** The members that were last loaded. It throws only if no load of this group has ever succeeded. */
  async membersOf(groupId: string, signal: AbortSignal = NEVER_ABORTED): Promise<readonly Member[]> {
    const entry = this.entries.get(groupId);
    if (entry === undefined) return [];
    await abortable(this.refresh(entry, Infinity), signal);
    while (entry.members === undefined && entry.loading) await abortable(entry.loading.done, signal);
    if (entry.members === undefined) throw entry.error;
    return entry.members;
  }

  async groupOf(providerId: string, signal: AbortSignal = NEVER_ABORTED): Promise<Group | undefined> {
    const holders = [...(this.index.get(providerId) ?? [])].flatMap((id) => this.entries.get(id) ?? []);
    await abortable(Promise.all(holders.filter(hasChanged).map((entry) => this.refresh(entry, Infinity))), signal);
    if (!this.index.has(providerId)) {
      // Every group whose base name fits is read, since a VM of `pool-big` also has the prefix of `pool`.
      const candidates = [...this.entries.values()].filter(
        (entry) => entry.members === undefined || hasChanged(entry) || mayHold(entry.group, providerId),
      );
      await abortable(Promise.all(candidates.map((entry) => this.refresh(entry, RELIST_AFTER_MS))), signal);
      const failed = candidates.find(
        ({ group, error }) => error && group.provider === "gce" && mayHold(group, providerId),
      );
      if (failed && !this.index.has(providerId)) throw failed.error;
    }
    const groups = [...(this.index.get(providerId) ?? [])].flatMap((id) => this.entries.get(id)?.group ?? []);
    return groups.find(({ kind }) => kind !== "ocean") ?? groups[0];
  }

  private async refresh(entry: CachedGroup, maxAgeMs: number): Promise<void> {
    if (!this.isDue(entry, maxAgeMs)) return;
    // A shared load is as slow as its slowest group, so once it is overdue this group is read by itself.
    const heldUp = entry.loading?.shared && this.patienceLeftMs(entry) <= 0;
    if (heldUp || !this.isLoading(entry)) this.begin(entry, this.source.members(entry.group), false);
    await waitAtMost(this.clock, this.patienceLeftMs(entry), entry.loading?.done);
    if (entry.loading?.shared && this.patienceLeftMs(entry) <= 0) await this.refresh(entry, maxAgeMs);
  }

  private patienceLeftMs({ loading }: CachedGroup): number {
    return (loading?.startedAt ?? 0) + this.patienceMs - this.clock.now();
  }

  private isDue(entry: CachedGroup, maxAgeMs: number): boolean {
    const ageMs = this.clock.now() - entry.loadedAt;
    return hasChanged(entry) || ageMs > (entry.error ? Math.min(maxAgeMs, RELIST_AFTER_MS) : maxAgeMs);
  }

  private isLoading({ loading, changedAt }: CachedGroup): boolean {
    return loading !== undefined && loading.startedAt > changedAt;
  }

  private begin(entry: CachedGroup, request: Promise<readonly Member[] | Error>, shared: boolean): void {
    const startedAt = this.clock.now();
    const done = request
      .catch((error: unknown) => error as Error)
      // A group that has been deleted has no members.
      .then((result) => (result instanceof GroupNotFoundError ? [] : result))
      .then((result) => {
        if (entry.loading?.startedAt === startedAt) entry.loading = undefined;
        if (startedAt < entry.loadedAt || this.entries.get(entry.group.id) !== entry) return;
        entry.loadedAt = startedAt;
        entry.error = result instanceof Error ? result : undefined;
        if (!(result instanceof Error)) this.store(entry, result);
      });
    entry.loading = { startedAt, shared, done };
  }

  private store(entry: CachedGroup, members: readonly Member[]): void {
    for (const { providerID = "" } of entry.members ?? []) {
      const groupIds = this.index.get(providerID);
      if (groupIds?.delete(entry.group.id) && groupIds.size === 0) this.index.delete(providerID);
    }
    entry.members = members;
    for (const { providerID } of members) {
      if (providerID) this.index.set(providerID, (this.index.get(providerID) ?? new Set<string>()).add(entry.group.id));
    }
  }
}

function hasChanged({ loadedAt, changedAt }: CachedGroup): boolean {
  return loadedAt <= changedAt;
}

/** Whether the instance has the place and name that a member of this group would. */
export function mayHold({ provider, id, zones, baseInstanceName }: Group, providerId: string): boolean {
  const [scheme, , project, zone = "", name = ""] = providerId.split("/");
  if (provider !== "gce") return scheme === "gce:" || scheme === "aws:";
  return (
    scheme === "gce:" &&
    id.includes(`/projects/${project}/`) &&
    zones.includes(zone) &&
    name.startsWith(namePrefixOf(baseInstanceName))
  );
}
