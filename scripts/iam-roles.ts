import { CONTROLLER_ALIASES, type ControllerName } from "../src/config/controllers.ts";
import { type ComputeNeed, computeNeedsOf } from "../src/manager/permissions.ts";

/** A custom role, as `gcloud iam roles create --file` reads it. */
export interface IamRole {
  readonly title: string;
  readonly description: string;
  readonly stage: "GA";
  readonly includedPermissions: readonly string[];
}

type VerbsByResource = Readonly<Record<string, readonly string[]>>;

export const CONTROLLERS = Object.keys(CONTROLLER_ALIASES) as ControllerName[];

/** Creating a group is left out, as it takes the right to create any VM, and so is deleting one. */
const INSTANCE_GROUPS: VerbsByResource = {
  diskTypes: ["list"],
  // `update` covers resizing, and creating or deleting a group's VMs.
  instanceGroupManagers: ["get", "list", "update"],
  instanceGroups: ["list"],
  instanceTemplates: ["get"],
  instances: ["get", "list"],
  machineTypes: ["get", "list"],
  regions: ["get"],
  reservations: ["list"],
  zones: ["list"],
  // `list` finds the operations that another process has left in flight.
  regionOperations: ["get", "list"],
  zoneOperations: ["get", "list"],
};

const READS = computeNeedsOf([]).map(({ permission }) => permission);

/** By file name. */
export const IAM_ROLES: Readonly<Record<string, IamRole>> = {
  cluster: role("cluster", "Reads VMs, zones and the project that holds the cluster's VMs.", READS),
  "load-balancers": role(
    "load balancers",
    "Keeps load balancers, in the project of the cluster's VMs.",
    neededIn("cluster").filter((permission) => !READS.includes(permission)),
  ),
  network: role(
    "network",
    "Keeps routes and firewall rules, in the project that owns the network.",
    neededIn("network"),
  ),
  "instance-groups": role(
    "instance groups",
    "Reads and resizes managed instance groups.",
    permissionsOf(INSTANCE_GROUPS),
  ),
};

function role(title: string, description: string, permissions: readonly string[]): IamRole {
  const includedPermissions = [...new Set(permissions)].toSorted();
  return { title: `gce-ccm ${title}`, description, stage: "GA", includedPermissions };
}

function neededIn(project: ComputeNeed["project"]): string[] {
  return computeNeedsOf(CONTROLLERS).flatMap((need) => (need.project === project ? need.permission : []));
}

function permissionsOf(table: VerbsByResource): string[] {
  return Object.entries(table).flatMap(([resource, verbs]) => verbs.map((verb) => `compute.${resource}.${verb}`));
}
