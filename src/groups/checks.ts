import { InvalidInputError } from "../runtime/errors.ts";
import type { Group, Member } from "./groups.ts";

/** Above the largest group that either cloud allows. */
export const MAX_SIZE = 10_000;

/**
 * The members with these names, providerIDs or URLs, except those that are being deleted already. It throws if any
 * instance is not a member, unless `skipAbsent` is set.
 */
export function selectMembers(
  group: Group,
  members: readonly Member[],
  instances: readonly string[],
  skipAbsent = false,
): Member[] {
  const byKey = new Map(
    members.flatMap((member) => [member.name, member.providerID ?? member.name].map((key) => [key, member] as const)),
  );
  const memberOf = (instance: string): Member | undefined =>
    byKey.get(instance.replace(/^(?:https:\/\/.*\/)?projects\/([^/]+)\/zones\/([^/]+)\/instances\//, "gce://$1/$2/"));
  const absent = instances.filter((instance) => memberOf(instance) === undefined);
  if (absent.length > 0 && !skipAbsent) {
    throw new InvalidInputError(
      `not a member of group ${group.name}: ${absent.slice(0, 10).join(", ")}. Nothing was changed`,
    );
  }
  return [...new Set(instances.flatMap((instance) => memberOf(instance) ?? []))].filter(
    ({ state }) => state !== "deleting",
  );
}

export function checkSize({ name, minSize = 0, maxSize = MAX_SIZE }: Group, size: number): void {
  if (!Number.isInteger(size) || size < minSize || size > maxSize) {
    throw new InvalidInputError(
      `the size of group ${name} must be a whole number from ${minSize} to ${maxSize}, not ${size}`,
    );
  }
}
