import { CONTROLLER_ALIASES, type ControllerName } from "../src/config/controllers.ts";
import type { ComputeNeed } from "../src/controllers/needs.ts";
import { computeNeedsOf } from "../src/manager/permissions.ts";
import { GROUP_ROLES } from "../src/groups/gce/permissions.ts";

/** A custom role, as `gcloud iam roles create --file` reads it. */
export interface IamRole {
  readonly title: string;
  readonly description: string;
  readonly stage: "GA";
  readonly includedPermissions: readonly string[];
}

export const CONTROLLERS = Object.keys(CONTROLLER_ALIASES) as ControllerName[];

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
    GROUP_ROLES["instance-groups"],
  ),
  "instance-groups-admin": role(
    "instance groups admin",
    "Creates, changes and deletes managed instance groups, and so can create any VM.",
    GROUP_ROLES["instance-groups-admin"],
  ),
};

function role(title: string, description: string, permissions: readonly string[]): IamRole {
  const includedPermissions = [...new Set(permissions)].toSorted();
  return { title: `gce-ccm ${title}`, description, stage: "GA", includedPermissions };
}

function neededIn(project: ComputeNeed["project"]): string[] {
  return computeNeedsOf(CONTROLLERS).flatMap((need) => (need.project === project ? need.permission : []));
}
