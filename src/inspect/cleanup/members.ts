import { holderOf, SHARED } from "../../controllers/load-balancers/endpoints/names.ts";
import { linksOf } from "../../controllers/load-balancers/footprint.ts";
import { listGroupMembers } from "../../controllers/load-balancers/group-members.ts";
import { NAME_FILTER } from "../../controllers/load-balancers/names.ts";
import { memberKeyOfUrl } from "../../controllers/load-balancers/resources.ts";
import type { Cloud } from "../../gce/cloud.ts";
import { ignoring } from "../../gce/errors.ts";
import { lastSegment, projectPath } from "../../gce/names.ts";
import { chunked } from "../../runtime/collections.ts";
import { collectionOf, type Listing, pathIn } from "../traces/listing.ts";

/** A pool names every Node, so in a large cluster a page of 500 would be hundreds of megabytes. */
const POOLS_PER_PAGE = 50;
const GROUPS_AT_ONCE = 50;

/** VMs, as `ZONE/NAME`, that the pools and groups among these resources hold, or that their backend services use. */
export async function readMembers(
  paths: readonly string[],
  listing: Listing,
  cloud: Cloud,
  signal: AbortSignal,
): Promise<Set<string>> {
  const { compute, project, region } = cloud;
  const members = new Set<string>();

  async function readPools(): Promise<void> {
    const names = new Set(paths.filter((path) => collectionOf(path) === "targetPools").map(lastSegment));
    if (names.size === 0) return;
    const pools = projectPath(project, "regions", region, "targetPools");
    const options = { filter: NAME_FILTER, fields: "name,instances", maxResults: POOLS_PER_PAGE };
    for await (const { items } of compute.pages<{ name: string; instances?: string[] }>(pools, options, signal)) {
      for (const { name, instances = [] } of items) {
        if (names.has(name)) for (const url of instances) members.add(memberKeyOfUrl(url));
      }
    }
  }

  async function readGroup(path: string): Promise<void> {
    const found = await listGroupMembers(compute, path, "foreground", signal).catch(ignoring("notFound"));
    for (const member of found ?? []) members.add(member);
  }

  const linked = paths.flatMap((path) => linksOf(listing.get(path) ?? {})).map((link) => pathIn(project, link));
  const groups = [...new Set([...paths, ...linked])].filter(
    (path) => collectionOf(path).endsWith("Groups") && listing.get(path)?.size !== 0,
  );
  const isOfOneService = (path: string): boolean => (holderOf(path) ?? SHARED) !== SHARED;
  await Promise.all([readPools(), ...groups.filter((path) => !isOfOneService(path)).map(readGroup)]);
  // Local Services can have thousands of groups between them, and one member is enough to show that the cluster lives.
  for (const chunk of chunked(groups.filter(isOfOneService), GROUPS_AT_ONCE)) {
    if (members.size === 0) await Promise.all(chunk.map(readGroup));
  }
  return members;
}
