import type { Cloud } from "../../gce/cloud.ts";
import type { ComputeError } from "../../gce/errors.ts";
import { projectPath } from "../../gce/names.ts";
import type { ComputeCall } from "../../gce/transport.ts";

type Probe = (project: string, cloud: Pick<Cloud, "zone" | "region">) => Omit<ComputeCall, "method">;
type Scope = "global" | "regions" | "zones";

const ONE_NAME = { maxResults: 1, fields: "items(name)" };
/** Permission is checked before existence, so nothing need have this name. */
const ABSENT = "gce-ccm-doctor";

/** The cheapest real read that needs each permission. A permission without a row cannot be probed. */
const PROBES: Readonly<Record<string, Probe>> = {
  "compute.zones.list": (project) => ({ path: projectPath(project, "zones"), query: ONE_NAME }),
  "compute.projects.get": (project) => ({ path: projectPath(project), query: { fields: "name" } }),
  "compute.regions.get": (project, { region }) => ({
    path: projectPath(project, "regions", region),
    query: { fields: "name" },
  }),
  ...readsOf("global", "routes"),
  ...readsOf("global", "networks"),
  ...readsOf("global", "firewalls"),
  ...readsOf("global", "httpHealthChecks"),
  ...readsOf("global", "healthChecks"),
  ...readsOf("global", "instanceTemplates"),
  ...readsOf("global", "operations", "globalOperations"),
  ...readsOf("regions", "addresses"),
  ...readsOf("regions", "forwardingRules"),
  ...readsOf("regions", "targetPools"),
  ...readsOf("regions", "backendServices", "regionBackendServices"),
  ...readsOf("regions", "healthChecks", "regionHealthChecks"),
  ...readsOf("regions", "subnetworks"),
  ...readsOf("regions", "operations", "regionOperations"),
  ...readsOf("zones", "instances"),
  ...readsOf("zones", "instanceGroups"),
  ...readsOf("zones", "networkEndpointGroups"),
  ...readsOf("zones", "instanceGroupManagers"),
  ...readsOf("zones", "machineTypes"),
  ...readsOf("zones", "diskTypes"),
  ...readsOf("zones", "reservations"),
  ...readsOf("zones", "operations", "zoneOperations"),
};

/** `resource` is the collection's name in IAM. */
function readsOf(scope: Scope, collection: string, resource: string = collection): Record<string, Probe> {
  const list: Probe = (project, { zone, region }) => {
    const place = { global: [], regions: [region], zones: [zone] }[scope];
    return { path: projectPath(project, scope, ...place, collection), query: ONE_NAME };
  };
  return {
    [`compute.${resource}.list`]: list,
    [`compute.${resource}.get`]: (project, cloud) => ({
      path: `${list(project, cloud).path}/${ABSENT}`,
      query: { fields: "name" },
    }),
  };
}

export type Probed =
  { readonly kind: "held" | "missing" | "noProbe" } | { readonly kind: "failed"; readonly error: ComputeError };

export async function probe(cloud: Cloud, project: string, permission: string, signal: AbortSignal): Promise<Probed> {
  const call = PROBES[permission]?.(project, cloud);
  if (call === undefined) return { kind: "noProbe" };
  const result = await cloud.compute.transport.trySend({ method: "GET", ...call }, signal);
  if (!("error" in result) || result.error.kind === "notFound") return { kind: "held" };
  // A disabled API and a narrow scope are 403s too, with other reasons.
  const forbidden = result.error.faults.some(({ code }) => code === "forbidden");
  return forbidden ? { kind: "missing" } : { kind: "failed", error: result.error };
}
