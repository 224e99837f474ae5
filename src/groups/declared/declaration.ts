import { ConfigError } from "../../config/errors.ts";
import { pathOfUrl, projectPath, regionOf } from "../../gce/names.ts";
import { type GroupRef, managerPath } from "../gce/names.ts";

/** What a new group gets where its declaration is silent. With these GCE replaces no VM by itself. */
export const DEFAULTS = {
  type: "OPPORTUNISTIC",
  minimalAction: "REPLACE",
  instanceRedistributionType: "NONE",
  paging: "PAGINATED",
} as const;
const MAX_BASE_NAME_LENGTH = 58;

export interface UpdatePolicy {
  readonly type?: string | undefined;
  readonly minimalAction?: string | undefined;
  readonly instanceRedistributionType?: string | undefined;
}

/** One entry of the file. What is undefined was left out. */
export interface Declaration extends Omit<GroupRef, "project"> {
  /** `file:line` */
  readonly where: string;
  readonly project?: string | undefined;
  readonly zones?: readonly string[] | undefined;
  readonly template: string;
  readonly size: number;
  readonly baseInstanceName?: string | undefined;
  readonly description?: string | undefined;
  readonly targetPools?: readonly string[] | undefined;
  readonly updatePolicy?: UpdatePolicy | undefined;
  readonly paging?: string | undefined;
}

/** A declaration whose project is known, and whose template and pools are paths. */
export interface WantedGroup extends Declaration {
  readonly project: string;
}

export function regionOfGroup({ scope, location }: Pick<GroupRef, "scope" | "location">): string {
  return scope === "zones" ? regionOf(location) : location;
}

export function baseNameOf({ name, baseInstanceName }: Declaration): string {
  return baseInstanceName ?? name.slice(0, MAX_BASE_NAME_LENGTH);
}

export function initialPolicyOf({ scope, updatePolicy = {} }: Declaration): Record<string, string> {
  return {
    type: updatePolicy.type ?? DEFAULTS.type,
    minimalAction: updatePolicy.minimalAction ?? DEFAULTS.minimalAction,
    ...(scope === "regions" && {
      instanceRedistributionType: updatePolicy.instanceRedistributionType ?? DEFAULTS.instanceRedistributionType,
    }),
  };
}

/** Undefined for a regional group whose zones GCE chooses. */
export function zoneCountOf({ scope, zones }: Declaration): number | undefined {
  return scope === "zones" ? 1 : zones?.length;
}

export function duplicateFaults(groups: readonly Declaration[]): string[] {
  const firsts = new Map<string, string>();
  return groups.flatMap((group) => {
    const key = managerPath({ ...group, project: group.project ?? "" });
    const first = firsts.get(key);
    if (first) return `${group.where}: Group ${group.name} is already declared at ${first}. Remove or rename one.`;
    firsts.set(key, group.where);
    return [];
  });
}

/** `defaultProject` is called only if a group names none. */
export async function resolveGroups(
  declarations: readonly Declaration[],
  defaultProject: () => Promise<string>,
): Promise<WantedGroup[]> {
  const fallback = declarations.every(({ project }) => project) ? "" : await defaultProject();
  const groups = declarations.map((declaration): WantedGroup => {
    const { project = fallback, template, targetPools } = declaration;
    const pathOf = (reference: string, ...parent: string[]): string =>
      reference.includes("/") ? pathOfUrl(reference) : projectPath(project, ...parent, reference);
    const pools = targetPools?.map((pool) => pathOf(pool, "regions", regionOfGroup(declaration), "targetPools"));
    return {
      ...declaration,
      project,
      template: pathOf(template, "global", "instanceTemplates"),
      targetPools: pools && [...new Set(pools)],
    };
  });
  const faults = duplicateFaults(groups);
  if (faults.length > 0) throw new ConfigError(faults);
  return groups;
}
