import { invalidField } from "../http/errors.ts";
import type { GroupConfig, ManagerSettings, Template, Version } from "./group.ts";
import type { Region } from "./project.ts";
import { parseReference, referenced, type UrlContext } from "./references.ts";
import { lastSegment, newFingerprint, type Resource, unlessEmpty } from "./resource.ts";

export interface GroupPlace extends UrlContext {
  /** `zones/Z` or `regions/R`. */
  readonly scope: string;
}

const BASE_NAME = /^[a-z]([-a-z0-9]{0,57}|[-a-z0-9]{0,51}-#{1,10})$/;
const LARGEST = { zonal: 1000, regional: 2000 };

/** Checks a manager's settings as Compute does, and fills in its defaults. */
export function groupConfig(
  place: GroupPlace,
  settings: ManagerSettings & { name: string },
): Omit<GroupConfig, Exclude<keyof Resource, "name">> {
  const { project, scope } = place;
  const {
    name,
    baseInstanceName = name.slice(0, 58),
    targetPools,
    listManagedInstancesResults = "PAGELESS",
  } = settings;
  const regional = scope.startsWith("regions/");
  if (!BASE_NAME.test(baseInstanceName)) {
    throw invalidField("resource.baseInstanceName", baseInstanceName, `Must be a match of regex '${BASE_NAME.source}'`);
  }
  if (!["PAGELESS", "PAGINATED"].includes(listManagedInstancesResults)) {
    throw invalidField("resource.listManagedInstancesResults", listManagedInstancesResults, "Unknown value.");
  }
  if (!regional && settings.distributionPolicy) {
    throw invalidField("resource.distributionPolicy", "", "Only a regional group has one.");
  }
  const distributionPolicy = regional ? distribution(place, settings.distributionPolicy) : undefined;
  return {
    ...settings,
    ...templates(place, settings),
    [regional ? "region" : "zone"]: project.link(scope),
    instanceGroup: project.link(`${scope}/instanceGroups/${name}`),
    baseInstanceName,
    targetSize: checkedSize(scope, "resource.targetSize", settings.targetSize),
    targetPools: unlessEmpty(targetPools)?.map((url) => {
      const pool = parseReference(place, "targetPools", url, "targetPools");
      return pool.project.link(`${pool.scope}/targetPools/${pool.name}`);
    }),
    listManagedInstancesResults,
    distributionPolicy,
    updatePolicy: updatePolicy(settings.updatePolicy, distributionPolicy?.zones?.length),
    fingerprint: newFingerprint(),
  };
}

export function checkedSize(scope: string, field: string, size: unknown): number {
  const largest = scope.startsWith("regions/") ? LARGEST.regional : LARGEST.zonal;
  if (/^\d+$/.test(String(size)) && Number(size) <= largest) return Number(size);
  throw invalidField(field, String(size), `Must be an integer from 0 to ${largest}.`);
}

/** `zoneCount` is undefined for a zonal group. */
function updatePolicy(
  given: ManagerSettings["updatePolicy"],
  zoneCount: number | undefined,
): ManagerSettings["updatePolicy"] {
  const perZone = { fixed: zoneCount ?? 1 };
  const policy = {
    type: "OPPORTUNISTIC",
    minimalAction: "REPLACE",
    replacementMethod: "SUBSTITUTE",
    maxSurge: perZone,
    maxUnavailable: perZone,
    ...(zoneCount !== undefined && { instanceRedistributionType: "PROACTIVE" }),
    ...given,
  };
  const limits: Record<string, { fixed?: number; percent?: number } | null> = {
    maxSurge: policy.maxSurge,
    maxUnavailable: policy.maxUnavailable,
  };
  if (Object.values(limits).every((limit) => !limit?.fixed && !limit?.percent)) {
    throw invalidField("resource.updatePolicy", "", "maxSurge and maxUnavailable cannot both be 0.");
  }
  for (const [name, limit] of Object.entries(limits)) {
    if (!limit?.fixed || limit.fixed >= perZone.fixed) continue;
    const why = `Fixed updatePolicy.${name} for regional managed instance group has to be either 0 or at least equal to the number of zones.`;
    throw invalidField(`resource.updatePolicy.${name}.fixed`, String(limit.fixed), why);
  }
  return policy;
}

function templates(
  place: GroupPlace,
  { instanceTemplate = "", versions: given }: ManagerSettings,
): Pick<GroupConfig, "instanceTemplate" | "versions"> {
  const versions = (unlessEmpty<Version>(given) ?? [{ instanceTemplate }]).map((version) => {
    const template = referenced<Template>(place, "instanceTemplate", version.instanceTemplate, "instanceTemplates");
    if (template.properties.scheduling?.instanceTerminationAction === "DELETE") {
      const why = "Spot virtual machines with termination action set to DELETE cannot be used in a group.";
      throw invalidField("resource.instanceTemplate", template.selfLink, why);
    }
    const { fixed, percent } = version.targetSize ?? {};
    const targetSize = (fixed ?? percent) === undefined ? undefined : version.targetSize;
    return { ...version, targetSize, instanceTemplate: template.selfLink };
  });
  const [main, ...others] = versions.filter(({ targetSize }) => !targetSize);
  if (!main || others.length > 0) {
    throw invalidField("resource.versions", "", "Exactly one version must leave targetSize unset.");
  }
  return { instanceTemplate: main.instanceTemplate, versions };
}

function distribution(
  { project, scope }: GroupPlace,
  policy: ManagerSettings["distributionPolicy"],
): ManagerSettings["distributionPolicy"] {
  const available = project.collection<Region>("regions").require(lastSegment(scope)).zones;
  const zones = unlessEmpty(policy?.zones)?.map(({ zone }) => {
    const link = project.link(`zones/${lastSegment(String(zone))}`);
    if (available.includes(link)) return link;
    throw invalidField("resource.distributionPolicy.zones", zone, "The zone is not in the group's region.");
  });
  return { targetShape: "EVEN", ...policy, zones: (zones ?? available.slice(0, 3)).map((zone) => ({ zone })) };
}
