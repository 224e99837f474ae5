import type { Group, GroupDump, GroupFilter, GroupListing, Member, ProviderName } from "./groups.ts";

/** One cloud's groups. Arguments have been checked, and a group that is gone is a GroupNotFoundError. */
export interface GroupProvider {
  readonly name: ProviderName;
  /** Whether the reference is one of this provider's URLs or IDs, and so not a name. */
  recognises(reference: string): boolean;
  get(id: string, signal: AbortSignal): Promise<Group>;
  /** Waits for the operations in flight on the group, and then reads it. */
  settle(group: Group, signal: AbortSignal): Promise<Group>;
  /** Only `cluster` need be applied; the caller applies the rest of the filter. */
  list(filter: GroupFilter, signal: AbortSignal): Promise<GroupListing>;
  members(group: Group, signal: AbortSignal): Promise<Member[]>;
  /** The members of as many groups as can be had in bulk. The caller asks for the others one by one. */
  survey(groups: readonly Group[], signal: AbortSignal): Promise<Map<string, Member[]>>;
  resize(group: Group, size: number, signal: AbortSignal): Promise<void>;
  grow(group: Group, count: number, signal: AbortSignal): Promise<void>;
  /** Only for a group with `namedCreation`. */
  createInstances(group: Group, names: readonly string[], signal: AbortSignal): Promise<void>;
  remove(group: Group, members: readonly Member[], signal: AbortSignal): Promise<void>;
  replace(group: Group, members: readonly Member[], signal: AbortSignal): Promise<void>;
  delete(group: Group, signal: AbortSignal): Promise<void>;
  dump(group: Group, signal: AbortSignal): Promise<GroupDump>;
  close(): Promise<void>;
}
