import { nearestName, quoted } from "../config/messages.ts";
import { regionOf } from "../gce/names.ts";
import type { GroupsConnection } from "./connect.ts";
import type { GroupFilter, GroupListing } from "./groups.ts";
import { type CallOptions } from "../instances/instances.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import { messageOf } from "../runtime/text.ts";

/**
 * Lists groups. A location that does not exist is an error, since it would otherwise look like a location without
 * groups. The zones are read for that check only when no group was found.
 */
export async function listGroups(
  { groups, usesGce, spotinstLocation }: GroupsConnection,
  filter: GroupFilter = {},
  options: CallOptions = {},
): Promise<GroupListing> {
  const listing = await groups.list(filter, options);
  const { location } = filter;
  if (location === undefined || location === spotinstLocation || listing.groups.length > 0) return listing;
  let zones: string[];
  try {
    zones = usesGce ? Object.keys(await groups.gce.cpuPlatforms(options)) : [];
  } catch (error) {
    options.signal?.throwIfAborted();
    const failure = `gce: whether ${quoted(location)} exists is unknown: ${messageOf(error)}`;
    return { ...listing, failures: [...listing.failures, failure] };
  }
  const known = [...zones, ...zones.map(regionOf), ...(spotinstLocation ? [spotinstLocation] : [])];
  if (known.includes(location)) return listing;
  const nearest = known.length > 0 ? nearestName(location.slice(0, 100), known) : undefined;
  const advice = nearest ? `Did you mean ${nearest}?` : `Give one such as ${known[0] ?? "us-central1-a"}`;
  throw new InvalidInputError(`there is no zone or region ${quoted(location)}. ${advice}`);
}
