import type { Cloud } from "../../gce/cloud.ts";
import { lastSegment, projectPath } from "../../gce/names.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import { escapeRegExp } from "../../runtime/text.ts";
import { listGroupMembers } from "./group-members.ts";

/** An instance group that someone else manages. We may use it as a backend, but never edit it. */
export interface ExternalGroup {
  readonly path: string;
  readonly members: readonly string[];
}

/** The groups that `external-instance-groups-prefix` names. OpenShift's bootstrap VM is never a Node, so it is left out. */
export async function listExternalGroups(cloud: Cloud, zones: readonly string[]): Promise<ExternalGroup[]> {
  const { compute, project, config } = cloud;
  const prefix = config.externalInstanceGroupsPrefix;
  if (!prefix) return [];
  const options = { filter: `name eq ${escapeRegExp(prefix)}.*`, fields: "name", priority: "serving" } as const;
  const inZones = zones.map(async (zone) => {
    const collection = projectPath(project, "zones", zone, "instanceGroups");
    const groups = await compute.list<{ name: string }>(collection, options, NEVER_ABORTED);
    const read = groups.map(async ({ name }) => {
      const path = `${collection}/${name}`;
      const vms = await listGroupMembers(compute, path, "serving", NEVER_ABORTED);
      const nodes = vms.filter((vm) => lastSegment(vm) !== `${config.nodeInstancePrefix ?? prefix}-bootstrap`);
      return { path, members: nodes };
    });
    return Promise.all(read);
  });
  return (await Promise.all(inZones)).flat();
}
