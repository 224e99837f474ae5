/** Whoever gives a group a template must be allowed to create its VMs, although the group creates them. */
export const TEMPLATE_USE: readonly string[] = [
  "compute.instanceTemplates.useReadOnly",
  "compute.instances.create",
  "compute.instances.setMetadata",
  "compute.disks.create",
  "compute.images.useReadOnly",
  "compute.subnetworks.use",
];

/** What a write to a group that exists needs, by the name of its method. */
export function groupWritePermissions(method: string): string[] {
  if (method === "delete") return ["compute.instanceGroupManagers.delete", "compute.instanceGroups.delete"];
  return ["compute.instanceGroupManagers.update", ...(method === "setInstanceTemplate" ? TEMPLATE_USE : [])];
}
