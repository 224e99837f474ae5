import type { Cloud } from "../../gce/cloud.ts";
import type { ComputeTransport } from "../../gce/transport.ts";
import type { ComputeNeed } from "../../controllers/needs.ts";
import { GROUP_ROLES, type GroupRole } from "../../groups/gce/permissions.ts";
import { messageOf } from "../../runtime/text.ts";
import { blocked, type Diagnosis, distinct, lacking, ok, unchecked, warning } from "./diagnosis.ts";
import { probe } from "./probes.ts";
import { testIamPermissions } from "./resource-manager.ts";

const ENABLE = "Enable cloudresourcemanager.googleapis.com, and use a token with the cloud-platform scope.";

interface Need {
  readonly permission: string;
  readonly project: string;
  readonly optional: string | undefined;
}

/** Under a Shared VPC, a template's subnetwork belongs to the host project. */
export function needsOfRole(role: GroupRole): ComputeNeed[] {
  return GROUP_ROLES[role].map((permission) => ({
    permission,
    project: permission.startsWith("compute.subnetworks.") ? "network" : "cluster",
  }));
}

/** Each permission, in the project where it is needed. Without `resourceManager`, by real reads alone. */
export async function checkIam(
  computeNeeds: readonly ComputeNeed[],
  cloud: Cloud,
  resourceManager: ComputeTransport | undefined,
  signal: AbortSignal,
): Promise<Diagnosis[]> {
  const network = computeNeeds.some(({ project }) => project === "network")
    ? await cloud.network.get(signal).catch(() => undefined)
    : undefined;
  const projects = { cluster: cloud.project, network: network?.project };
  const placed = computeNeeds.flatMap((need) => place(need, projects[need.project], cloud) ?? []);
  // The network's own check says why it could not be located.
  const unplaced = placed.length < computeNeeds.length ? blocked("iam") : [];
  const needs = distinct(placed, ({ project, permission }) => `${project} ${permission}`);

  async function checkProject(project: string): Promise<Diagnosis[]> {
    const own = needs.filter((need) => need.project === project);
    const byReads = (): Promise<Diagnosis[]> => Promise.all(own.map((need) => checkByRead(need, cloud, signal)));
    if (resourceManager === undefined) return byReads();
    try {
      const held = await testIamPermissions(
        resourceManager,
        project,
        own.map((need) => need.permission),
        signal,
      );
      return own.map((need) => verdict(need, held.has(need.permission)));
    } catch (error) {
      const cause = messageOf(error).replace(/^Compute API, /, "");
      const message = `Cloud Resource Manager could not be asked, so only reads are checked: ${cause}`;
      return [warning("iam", message, ENABLE), ...(await byReads())];
    }
  }
  const checked = await Promise.all([...new Set(needs.map((need) => need.project))].map(checkProject));
  return [...checked.flat(), ...unplaced];
}

function place(
  { permission, optional }: ComputeNeed,
  project: string | undefined,
  { config }: Cloud,
): Need | undefined {
  if (project === undefined) return undefined;
  const required = permission === "compute.zones.list" && (config.multizone || config.regional);
  return { permission, project, optional: required ? undefined : optional };
}

async function checkByRead(need: Need, cloud: Cloud, signal: AbortSignal): Promise<Diagnosis> {
  const subject = `${need.permission} in ${need.project}`;
  const probed = await probe(cloud, need.project, need.permission, signal).catch(
    (error: unknown) => ({ kind: "failed", error }) as const,
  );
  if (probed.kind === "noProbe") return unchecked("iam", `${subject}: no read can test it`, ENABLE);
  if (probed.kind === "failed") return unchecked("iam", `${subject}: ${messageOf(probed.error)}`, ENABLE);
  return verdict(need, probed.kind === "held");
}

function verdict({ permission, project, optional }: Need, held: boolean): Diagnosis {
  if (held) return ok("iam", `${permission} is granted in ${project}`);
  const fix = `Add ${permission} to a role that the Google service account holds in project ${project}.`;
  return lacking("iam", `${permission} is missing in ${project}`, optional, fix);
}
