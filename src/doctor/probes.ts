import type { Cloud } from "../gce/cloud.ts";
import type { ComputeError } from "../gce/errors.ts";
import { projectPath, vmPath } from "../gce/names.ts";
import type { ComputeCall } from "../gce/transport.ts";

type Probe = (project: string, zone: string) => Omit<ComputeCall, "method">;

const ONE_NAME = { maxResults: 1, fields: "items(name)" };

/** The cheapest real read that needs each permission. A permission without a row cannot be probed. */
const PROBES: Readonly<Record<string, Probe>> = {
  // Permission is checked before existence, so the VM need not exist.
  "compute.instances.get": (project, zone) => ({
    path: vmPath({ project, zone, name: "gce-ccm-doctor" }),
    query: { fields: "name" },
  }),
  "compute.instances.list": (project, zone) => ({
    path: projectPath(project, "zones", zone, "instances"),
    query: ONE_NAME,
  }),
  "compute.zones.list": (project) => ({ path: projectPath(project, "zones"), query: ONE_NAME }),
  "compute.routes.list": (project) => ({ path: projectPath(project, "global", "routes"), query: ONE_NAME }),
  "compute.routes.get": (project) => ({ path: projectPath(project, "global", "routes", "gce-ccm-doctor") }),
  "compute.networks.get": (project) => ({ path: projectPath(project, "global", "networks", "gce-ccm-doctor") }),
  "compute.projects.get": (project) => ({ path: projectPath(project), query: { fields: "name" } }),
};

export type Probed =
  { readonly kind: "held" | "missing" | "noProbe" } | { readonly kind: "failed"; readonly error: ComputeError };

export async function probe(cloud: Cloud, project: string, permission: string, signal: AbortSignal): Promise<Probed> {
  const call = PROBES[permission]?.(project, cloud.zone);
  if (call === undefined) return { kind: "noProbe" };
  const result = await cloud.compute.transport.trySend({ method: "GET", ...call }, signal);
  if (!("error" in result) || result.error.kind === "notFound") return { kind: "held" };
  // A disabled API and a narrow scope are 403s too, with other reasons.
  const forbidden = result.error.faults.some(({ code }) => code === "forbidden");
  return forbidden ? { kind: "missing" } : { kind: "failed", error: result.error };
}
