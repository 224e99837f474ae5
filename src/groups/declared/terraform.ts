import { linkOf } from "../../gce/names.ts";
import { grouped } from "../../runtime/collections.ts";
import { managerPath, snakeCase } from "../gce/names.ts";
import { baseNameOf, DEFAULTS, initialPolicyOf, type WantedGroup, zoneCountOf } from "./declaration.ts";
import { hclBlock, hclList, hclString } from "./hcl.ts";

const TYPES = {
  zones: "google_compute_instance_group_manager",
  regions: "google_compute_region_instance_group_manager",
} as const;
/** GCE spreads a regional group that names no zones over three. */
const DEFAULT_ZONE_COUNT = 3;
/** The file cannot declare these, so an adopted group keeps its own. */
const UPDATE_LIMITS = ["max_unavailable_fixed", "max_unavailable_percent", "max_surge_percent"];

/** Resources for the `hashicorp/google` provider, 5.11 or later. */
export function terraformOf(groups: readonly WantedGroup[], imports: boolean): string {
  const byName = grouped(groups.map((group) => [group.name, group]));
  const blocks = groups.flatMap((group) => {
    const label = uniqueLabel(group, byName.get(group.name) ?? []);
    const adoption = { to: `${TYPES[group.scope]}.${label}`, id: hclString(managerPath(group)) };
    return [...(imports ? [hclBlock("import", adoption)] : []), resource(group, label, imports)];
  });
  return blocks.join("\n\n");
}

/** No name, location or project has an underscore, so a label with a suffix cannot collide with another group's. */
function uniqueLabel({ name, location, project }: WantedGroup, namesakes: readonly WantedGroup[]): string {
  if (namesakes.length === 1) return name;
  const alone = namesakes.filter((other) => other.location === location).length === 1;
  return alone ? `${name}_${location}` : `${name}_${location}_${project.replace(/[.:]/g, "_")}`;
}

function resource(group: WantedGroup, label: string, imported: boolean): string {
  const { scope, zones, description, targetPools } = group;
  const policy = Object.entries(initialPolicyOf(group)).map(([key, value]) => [snakeCase(key), hclString(value)]);
  return hclBlock(
    `resource "${TYPES[scope]}" "${label}"`,
    {
      name: hclString(group.name),
      project: hclString(group.project),
      [scope === "zones" ? "zone" : "region"]: hclString(group.location),
      distribution_policy_zones: zones && hclList(zones),
      description: description === undefined ? undefined : hclString(description),
      base_instance_name: hclString(baseNameOf(group)),
      target_size: String(group.size),
      target_pools: targetPools && hclList(targetPools.map(linkOf)),
      list_managed_instances_results: hclString(group.paging ?? DEFAULTS.paging),
    },
    hclBlock("version", { instance_template: hclString(linkOf(group.template)) }),
    hclBlock("update_policy", {
      ...Object.fromEntries(policy),
      // The provider sends 0 for a limit that is left out. Compute refuses a policy whose surge and
      // unavailable are both 0, and any other limit below the number of zones.
      max_unavailable_fixed: String(zoneCountOf(group) ?? DEFAULT_ZONE_COUNT),
    }),
    hclBlock("lifecycle", { ignore_changes: `[${ignored(group, imported).join(", ")}]` }),
  );
}

function ignored(group: WantedGroup, imported: boolean): string[] {
  // The provider destroys a regional group, with its VMs, to add, change or remove a description.
  const destructive = group.scope === "regions" ? ["description"] : [];
  return [...new Set(["target_size", ...(imported ? undeclared(group) : []), ...destructive])];
}

/** The attributes that the file leaves out, which an imported group keeps. A new base name would even replace it. */
function undeclared(group: WantedGroup): string[] {
  const policy: Readonly<Record<string, unknown>> = { ...group.updatePolicy };
  return [
    ["base_instance_name", group.baseInstanceName],
    ["description", group.description],
    ["target_pools", group.targetPools],
    ["list_managed_instances_results", group.paging],
    ...Object.keys(initialPolicyOf(group)).map((key) => [`update_policy[0].${snakeCase(key)}`, policy[key]]),
    ...UPDATE_LIMITS.map((limit) => [`update_policy[0].${limit}`, undefined]),
  ].flatMap(([attribute, value]) => (value === undefined ? String(attribute) : []));
}
