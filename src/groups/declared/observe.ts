import { isComputeError } from "../../gce/errors.ts";
import { projectPath } from "../../gce/names.ts";
import { grouped } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/text.ts";
import type { Manager } from "../gce/managers.ts";
import { type GroupRef, managerPath, parseGroupUrl } from "../gce/names.ts";
import { parseManager } from "../gce/parse.ts";
import type { GceGroups } from "../gce/provider.ts";
import { GroupNotFoundError } from "../groups.ts";
import type { WantedGroup } from "./declaration.ts";
import { type ObservedGroup, type GroupPlan, planGroup } from "./plan.ts";

export interface PlannedGroup extends Omit<GroupPlan, "action"> {
  readonly wanted: WantedGroup;
  readonly action: GroupPlan["action"] | "unknown";
  /** Why the file cannot be applied at all. */
  readonly refusal?: string | undefined;
  /** Why this group alone could not be planned. */
  readonly failure?: string;
}

/** Reads what the plans need, and writes nothing. */
export function planGroups(
  gce: GceGroups,
  groups: readonly WantedGroup[],
  resize: boolean,
  signal: AbortSignal,
): Promise<PlannedGroup[]> {
  const declared = new Set(groups.map(managerPath));
  const listings = new Map<string, Promise<Map<string, GroupRef[]>>>();

  async function find(wanted: WantedGroup): Promise<ObservedGroup> {
    try {
      return { kind: "present", manager: await readManager(gce, wanted, signal) };
    } catch (error) {
      if (!(error instanceof GroupNotFoundError)) throw error;
    }
    const listing = listings.get(wanted.project) ?? groupsByName(gce, wanted.project, signal);
    listings.set(wanted.project, listing);
    const namesake = (await listing).get(wanted.name)?.find((other) => !declared.has(managerPath(other)));
    return namesake ? { kind: "elsewhere", location: namesake.location } : { kind: "absent" };
  }

  return Promise.all(
    groups.map(async (wanted): Promise<PlannedGroup> => {
      try {
        const plan = planGroup(wanted, await find(wanted), resize);
        return { wanted, ...plan, refusal: await refusalOf(gce, wanted, plan, signal) };
      } catch (error) {
        return { wanted, action: "unknown", changes: [], dangers: [], notes: [], failure: messageOf(error) };
      }
    }),
  );
}

export async function readManager(gce: GceGroups, ref: GroupRef, signal: AbortSignal): Promise<Manager> {
  const manager = await gce.managers.get(ref, signal);
  if (parseManager(manager)) return manager;
  throw new Error(`what Compute sent for ${managerPath(ref)} is not a group`);
}

/** Unreachable zones are ignored, because a zone's outage is just when a group must be created in another. */
async function groupsByName(gce: GceGroups, project: string, signal: AbortSignal): Promise<Map<string, GroupRef[]>> {
  const { compute } = await gce.cloud.get(signal);
  const path = projectPath(project, "aggregated", "instanceGroupManagers");
  const { items } = await compute.aggregatedList<Manager>(path, "selfLink", signal);
  return grouped(items.flatMap(({ selfLink }) => parseGroupUrl(selfLink ?? "") ?? []).map((ref) => [ref.name, ref]));
}

async function refusalOf(
  gce: GceGroups,
  { project, location, zones, template }: WantedGroup,
  { action, changes }: GroupPlan,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (action === "replace-required") {
    return changes[0]?.field === "location"
      ? `A group of this name is in ${changes[0].from}, and cannot move. Use another name, delete that group, or declare both.`
      : `Its ${changes[0]?.field} cannot change. Restore the value, use another name, or delete the group first.`;
  }
  if (action === "create" && zones) {
    const known = await gce.catalog.zones(location, { project, signal });
    const unknown = zones.find((zone) => !known.includes(zone));
    if (unknown) return `${location} has no zone ${unknown}. Choose among ${known.join(", ")}.`;
  }
  if (!changes.some(({ field }) => field === "template")) return undefined;
  try {
    await gce.catalog.template(template, { signal });
    return undefined;
  } catch (error) {
    if (!isComputeError(error, "notFound", "unresolved")) throw error;
    return `The template ${template} does not exist. Create it, or correct its name.`;
  }
}
