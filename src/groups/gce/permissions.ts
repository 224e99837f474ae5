/** Reading and resizing groups that exist. */
const INSTANCE_GROUPS: readonly string[] = [
  "compute.diskTypes.list",
  "compute.instanceGroupManagers.get",
  "compute.instanceGroupManagers.list",
  // It covers resizing, and creating or deleting a group's VMs.
  "compute.instanceGroupManagers.update",
  "compute.instanceGroups.list",
  "compute.instanceTemplates.get",
  "compute.instances.get",
  "compute.instances.list",
  "compute.machineTypes.get",
  "compute.machineTypes.list",
  "compute.regionOperations.get",
  // Listing operations finds those that another process has left in flight.
  "compute.regionOperations.list",
  "compute.regions.get",
  "compute.reservations.list",
  "compute.zoneOperations.get",
  "compute.zoneOperations.list",
  "compute.zones.list",
];

/** Compute lets a caller give a group a template only if that caller could create the template's VMs. */
const TEMPLATE_USE: readonly string[] = [
  "compute.disks.create",
  "compute.disks.setLabels",
  "compute.images.useReadOnly",
  "compute.instanceTemplates.useReadOnly",
  "compute.instances.create",
  "compute.instances.setLabels",
  "compute.instances.setMetadata",
  "compute.instances.setServiceAccount",
  "compute.instances.setTags",
  "compute.subnetworks.use",
  "compute.subnetworks.useExternalIp",
];

/**
 * The permissions of the shipped roles for groups, by file name. Creating and deleting groups has a
 * role of its own, because it takes the right to create any VM, which the autoscaler must not have.
 */
export const GROUP_ROLES = {
  "instance-groups": INSTANCE_GROUPS,
  "instance-groups-admin": [
    ...INSTANCE_GROUPS,
    ...TEMPLATE_USE,
    "compute.instanceGroupManagers.create",
    "compute.instanceGroupManagers.delete",
    "compute.instanceGroups.delete",
    "compute.targetPools.use",
  ],
} as const;

export type GroupRole = keyof typeof GROUP_ROLES;
