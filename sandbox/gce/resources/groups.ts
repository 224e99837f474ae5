import type { ApiRequest, ListRoute, Route } from "../api/route.ts";
import { groupConfig } from "../state/group-config.ts";
import type { GroupConfig } from "../state/group.ts";
import type { Groups } from "../state/groups.ts";
import { TEMPLATE_USE } from "./group-permissions.ts";
import { groupWriteRoutes, SETTABLE_FIELDS } from "./group-writes.ts";
import { aggregatedRoute, methodName, readRoutes, type StoredType } from "./stored.ts";
import { insertRoute, onlyFields } from "./writable.ts";

const COMMON = "kind,id,name,selfLink,creationTimestamp,description,zone,region";
const MANAGERS: StoredType = {
  service: "instanceGroupManagers",
  kind: "instanceGroupManager",
  scope: "zones/{zone}",
  fields: `${COMMON},fingerprint,baseInstanceName,instanceGroup,instanceTemplate,versions,targetSize,targetStoppedSize,
    targetSuspendedSize,targetSizePolicy,targetPools,namedPorts,currentActions,status,distributionPolicy,updatePolicy,
    autoHealingPolicies,instanceLifecyclePolicy,instanceFlexibilityPolicy,statefulPolicy,standbyPolicy,resourcePolicies,
    allInstancesConfig,listManagedInstancesResults,satisfiesPzi,satisfiesPzs`,
};
const INSTANCE_GROUPS: StoredType = {
  service: "instanceGroups",
  kind: "instanceGroup",
  scope: "zones/{zone}",
  fields: `${COMMON},fingerprint,size,network,subnetwork,namedPorts`,
};
/** None is simulated, but gcloud lists them beside groups. */
const AUTOSCALERS: StoredType = {
  service: "autoscalers",
  kind: "autoscaler",
  scope: "zones/{zone}",
  fields: `${COMMON},target,autoscalingPolicy,status,statusDetails,recommendedSize,scalingScheduleStatus`,
};

export function groupRoutes(groups: Groups): Route[] {
  const types = [MANAGERS, INSTANCE_GROUPS, AUTOSCALERS];
  return [
    ...types.flatMap(inBothScopes).flatMap(readRoutes),
    ...types.map((type) => aggregatedRoute(type, ["regions", "zones"])),
    ...inBothScopes(MANAGERS).flatMap((type) => [
      insertRoute(type, {
        permissions: TEMPLATE_USE,
        quota: "INSTANCE_GROUPS",
        build,
        store: (request, config) => void groups.add(request, config as GroupConfig),
      }),
      membersRoute(type, groups),
      ...groupWriteRoutes(type, groups),
    ]),
  ];
}

function inBothScopes(zonal: StoredType): StoredType[] {
  const methods = `region${zonal.service.replace(/^./, (first) => first.toUpperCase())}`;
  return [zonal, { ...zonal, scope: "regions/{region}", methods }];
}

function build(request: ApiRequest): object {
  onlyFields(request.body, SETTABLE_FIELDS);
  return groupConfig(request, { ...request.body, name: String(request.body.name) });
}

function membersRoute(type: StoredType, groups: Groups): ListRoute {
  return {
    kind: "list",
    method: methodName(type, "listManagedInstances"),
    verb: "POST",
    path: `${type.scope}/instanceGroupManagers/{name}/listManagedInstances`,
    permissions: ["compute.instanceGroupManagers.list"],
    itemsField: "managedInstances",
    fields: `name,instance,id,instanceStatus,currentAction,version,lastAttempt,instanceHealth,preservedStateFromConfig,
      preservedStateFromPolicy,propertiesFromFlexibilityPolicy`,
    pageless: (request) => groups.require(request).config.listManagedInstancesResults !== "PAGINATED",
    handle: (request) => groups.require(request).managedInstances(),
  };
}
