import { isResourceName } from "../gce/names.ts";
import { type CallOptions } from "../instances/instances.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import { NEVER_ABORTED } from "../runtime/abort.ts";
import type { Clock } from "../runtime/clock.ts";
import { Expiring } from "../runtime/expiring.ts";
import { messageOf } from "../runtime/text.ts";
import { Semaphore } from "../runtime/wait-line.ts";
import { checkSize, selectMembers } from "./checks.ts";
import type { GceCatalog } from "./gce/catalog-types.ts";
import {
  type Group,
  type GroupDump,
  type GroupFilter,
  type GroupListing,
  GroupNotFoundError,
  type InstanceGroups,
  type Member,
  type RemoveOptions,
} from "./groups.ts";
import { Membership } from "./membership.ts";
import type { GroupProvider } from "./provider.ts";

const LISTINGS_AT_ONCE = 32;
const GROUPS_VALID_MS = 60_000;
const MEMBERS_VALID_MS = 60 * 60_000;

/** Implements InstanceGroups: it finds each group's provider, and checks every write before passing it on. */
export class AllGroups implements InstanceGroups {
  private readonly membership: Membership;
  private readonly tracked: Expiring<GroupListing>;
  private readonly turns = new Map<string, Semaphore>();

  constructor(
    private readonly providers: readonly GroupProvider[],
    readonly gce: GceCatalog,
    clock: Clock,
  ) {
    this.membership = new Membership(this, clock);
    this.tracked = new Expiring(clock, async () => {
      const listing = await this.list();
      this.membership.track(listing.groups);
      await this.membership.load(MEMBERS_VALID_MS);
      return { value: listing, validForMs: listing.failures.length > 0 ? 5000 : GROUPS_VALID_MS };
    });
  }

  async list(filter: GroupFilter = {}, { signal = NEVER_ABORTED }: CallOptions = {}): Promise<GroupListing> {
    const pattern = wholeNamePattern(filter.namePattern);
    const listings = await Promise.all(
      this.providers.map((provider) =>
        provider.list(filter, signal).catch((error: unknown): GroupListing => {
          signal.throwIfAborted();
          return { groups: [], failures: [`${provider.name}: ${messageOf(error)}`] };
        }),
      ),
    );
    const groups = listings
      .flatMap((listing) => listing.groups)
      .filter(({ name, location }) => pattern.test(name) && location === (filter.location ?? location))
      .sort((a, b) => (`${a.name} ${a.id}` < `${b.name} ${b.id}` ? -1 : 1));
    return { groups, failures: listings.flatMap((listing) => listing.failures) };
  }

  async get(reference: string, options: CallOptions & { cluster?: string | undefined } = {}): Promise<Group> {
    const { signal = NEVER_ABORTED, cluster } = options;
    const provider = this.providers.find((candidate) => candidate.recognises(reference));
    if (provider) return provider.get(reference, signal);
    // Names must match in full, so that cluster `example.com` does not claim the group `nodes.prod.example.com`.
    const names = [reference, ...(cluster ? [`${reference}.${cluster}`, `${reference}.masters.${cluster}`] : [])];
    const { groups, failures } = await this.list({}, options);
    if (failures.length > 0) {
      throw new Error(`${reference} could be a group that cannot be listed now (${failures[0]}). Give its URL or ID`);
    }
    const [match, ...others] = groups.filter(({ name }) => names.includes(name));
    if (match === undefined) {
      throw new GroupNotFoundError(
        `there is no group ${JSON.stringify(reference.slice(0, 300))}; "gce-ccm groups list" shows them`,
      );
    }
    if (others.length === 0) return match;
    throw new InvalidInputError(
      `several groups have the name ${reference}; give one of ${[match, ...others].map(({ id }) => id).join(", ")}`,
    );
  }

  settle(group: Group, options?: CallOptions): Promise<Group> {
    return this.whenSettled(group, options, async (current) => current);
  }

  members(group: Group, { signal = NEVER_ABORTED }: CallOptions = {}): Promise<Member[]> {
    return this.providerOf(group).members(group, signal);
  }

  async membersOfAll(
    groups: readonly Group[],
    { signal = NEVER_ABORTED }: CallOptions = {},
  ): Promise<Map<string, Member[] | Error>> {
    const slots = new Semaphore(LISTINGS_AT_ONCE);
    const results = new Map<string, Member[] | Error>();
    const surveys = this.providers.map(async (provider) => {
      const own = groups.filter((group) => group.provider === provider.name);
      // If the bulk read fails, each group is listed by itself, which gives its members or its own error.
      const surveyed = own.length === 0 ? undefined : await provider.survey(own, signal).catch(() => undefined);
      const fill = async (group: Group): Promise<void> => {
        const members =
          surveyed?.get(group.id) ??
          slots.run(signal, () => provider.members(group, signal)).catch((error: unknown) => error as Error);
        results.set(group.id, await members);
      };
      await Promise.all(own.map(fill));
    });
    await Promise.all(surveys);
    signal.throwIfAborted();
    return results;
  }

  async groupOf(providerID: string, { signal = NEVER_ABORTED }: CallOptions = {}): Promise<Group | undefined> {
    const { failures } = await this.tracked.get(signal);
    const group = await this.membership.groupOf(providerID, signal);
    if (group === undefined && failures.length > 0) throw new Error(`the groups cannot all be listed: ${failures[0]}`);
    return group;
  }

  async resize(group: Group, size: number, options?: CallOptions): Promise<void> {
    checkSize(group, size);
    const knownSize = Math.max(group.targetSize, (await this.get(group.id, options)).targetSize);
    await this.whenSettled(group, options, async (current) => {
      // The caller chose the size without knowing of the members that an operation in flight was adding.
      if (current.targetSize > Math.max(knownSize, size)) {
        throw new InvalidInputError(
          `group ${group.name} has just grown to ${current.targetSize}, so a size of ${size} would delete its new members. Nothing was changed; ask again if that is meant`,
        );
      }
      await this.change(group, options, (provider, signal) => provider.resize(current, size, signal));
    });
  }

  async grow(group: Group, count: number, options?: CallOptions): Promise<void> {
    if (count === 0) return;
    if (count < 0) throw new InvalidInputError("a group cannot grow by a negative count");
    await this.whenSettled(group, options, async (current) => {
      checkSize({ ...current, minSize: 0 }, current.targetSize + count);
      await this.change(group, options, (provider, signal) => provider.grow(current, count, signal));
    });
  }

  async createInstances(group: Group, names: readonly string[], options?: CallOptions): Promise<void> {
    if (names.length === 0) return;
    await this.whenSettled(group, options, async (current) => {
      if (!current.namedCreation) {
        throw new InvalidInputError(`group ${group.name} cannot create instances by name; resize it instead`);
      }
      const taken = new Set((await this.members(current, options)).map(({ name }) => name));
      for (const name of names) {
        if (!isResourceName(name) || taken.has(name)) {
          throw new InvalidInputError(`${JSON.stringify(name)} is not a valid, unused name for a VM`);
        }
        taken.add(name);
      }
      checkSize(current, current.targetSize + names.length);
      await this.change(group, options, (provider, signal) => provider.createInstances(current, names, signal));
    });
  }

  async remove(group: Group, instances: readonly string[], options?: RemoveOptions): Promise<void> {
    if (instances.length === 0) return;
    await this.whenSettled(group, options, async (current) => {
      const members = await this.select(current, instances, options);
      if (members.length > 0) {
        await this.change(group, options, (provider, signal) => provider.remove(current, members, signal));
      }
    });
  }

  async replace(group: Group, instances: readonly string[], options?: CallOptions): Promise<void> {
    const members = await this.select(group, instances, options);
    if (members.length > 0) {
      await this.change(group, options, (provider, signal) => provider.replace(group, members, signal));
    }
  }

  delete(group: Group, options?: CallOptions): Promise<void> {
    return this.change(group, options, (provider, signal) => provider.delete(group, signal));
  }

  dump(group: Group, { signal = NEVER_ABORTED }: CallOptions = {}): Promise<GroupDump> {
    return this.providerOf(group).dump(group, signal);
  }

  async close(): Promise<void> {
    await Promise.all(this.providers.map((provider) => provider.close()));
  }

  /** Runs one `work` at a time for each group, so that the size it is given stays true until it has written. */
  private whenSettled<T>(
    group: Group,
    { signal = NEVER_ABORTED }: CallOptions = {},
    work: (current: Group) => Promise<T>,
  ): Promise<T> {
    const turn = this.turns.get(group.id) ?? new Semaphore(1);
    this.turns.set(group.id, turn);
    return turn.run(signal, async () => work(await this.providerOf(group).settle(group, signal)));
  }

  private async select(group: Group, instances: readonly string[], options?: RemoveOptions): Promise<Member[]> {
    if (instances.length === 0) return [];
    return selectMembers(group, await this.members(group, options), instances, options?.skipAbsent);
  }

  private async change(
    group: Group,
    { signal = NEVER_ABORTED }: CallOptions = {},
    write: (provider: GroupProvider, signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    await write(this.providerOf(group), signal).finally(() => this.membership.invalidate(group.id));
  }

  private providerOf(group: Group): GroupProvider {
    const provider = this.providers.find(({ name }) => name === group.provider);
    if (provider) return provider;
    throw new InvalidInputError(`provider ${group.provider} is not configured`);
  }
}

function wholeNamePattern(source = ".*"): RegExp {
  try {
    // Compiled alone first, so that `a)|(b` cannot step outside the anchors.
    return new RegExp(`^(?:${new RegExp(source).source})$`, "s");
  } catch (error) {
    throw new InvalidInputError(`the name pattern is not a regular expression: ${messageOf(error)}`);
  }
}
