import type { ApiRequest, Route } from "../../api/route.ts";
import { invalidField, statusError } from "../../http/errors.ts";
import type { Instance, VmChange } from "../../state/instance.ts";
import type { Project } from "../../state/project.ts";
import { parseReference } from "../../state/references.ts";
import { newFingerprint, type Resource, unlessEmpty } from "../../state/resource.ts";
import type { UnmanagedGroup } from "../../state/unmanaged-group.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { collectionOf, insertRoute, onlyFields, referenced } from "../writable.ts";
import {
  changeRoute,
  checkedInOperation,
  COMMON_FIELDS,
  guardedDeleteRoute,
  OUTPUT_FIELDS,
  pathOf,
  userOf,
  withoutEmpty,
} from "./common.ts";
import { checkAttachable, checkBalancedOnce, joined } from "./group-rules.ts";

/** A target pool or an unmanaged group. The real API shows a group's `instances` only through `listInstances`. */
interface MemberList extends Resource {
  readonly instances?: readonly string[] | undefined;
  readonly healthChecks?: readonly string[] | undefined;
}

const SERVICE_FIELDS = [
  "loadBalancingScheme",
  "protocol",
  "sessionAffinity",
  "healthChecks",
  "backends",
  "timeoutSec",
  "connectionDraining",
  "logConfig",
  "fingerprint",
];
const POOLS: StoredType = {
  service: "targetPools",
  kind: "targetPool",
  scope: "regions/{region}",
  fields: `${COMMON_FIELDS},region,instances,healthChecks,sessionAffinity,backupPool,failoverRatio`,
};
const SERVICES: StoredType = {
  service: "regionBackendServices",
  collection: "backendServices",
  kind: "backendService",
  scope: "regions/{region}",
  fields: `${COMMON_FIELDS},region,${SERVICE_FIELDS.join()}`,
};
const GROUPS: StoredType = {
  service: "instanceGroups",
  kind: "instanceGroup",
  scope: "zones/{zone}",
  fields: `${COMMON_FIELDS},zone,size,fingerprint,network,subnetwork`,
};
const USE_VMS = "compute.instances.use";

export const backendRoutes: Route[] = [
  ...readRoutes(POOLS),
  insertRoute(POOLS, {
    permissions: ["compute.httpHealthChecks.useReadOnly"],
    quota: "TARGET_POOLS",
    build: buildPool,
  }),
  changeRoute(POOLS, "addInstance", ["compute.targetPools.addInstance", USE_VMS], withAdded),
  changeRoute(POOLS, "removeInstance", ["compute.targetPools.removeInstance"], withRemoved),
  changeRoute<MemberList>(POOLS, "addHealthCheck", ["compute.targetPools.addHealthCheck"], (pool, request) => ({
    ...pool,
    healthChecks: onlyCheck([...(pool.healthChecks ?? []), ...checksIn(request)]),
  })),
  changeRoute<MemberList>(POOLS, "removeHealthCheck", ["compute.targetPools.removeHealthCheck"], (pool, request) => ({
    ...pool,
    healthChecks: unlessEmpty(pool.healthChecks?.filter((check) => !checksIn(request).includes(check))),
  })),
  guardedDeleteRoute(POOLS),

  ...readRoutes(SERVICES),
  ...[
    insertRoute(SERVICES, {
      permissions: ["compute.healthChecks.useReadOnly", "compute.instanceGroups.use"],
      quota: "BACKEND_SERVICES",
      build: buildService,
    }),
    changeRoute(SERVICES, "update", ["compute.regionBackendServices.update"], updatedService),
  ].map((route) =>
    checkedInOperation(route, (request, link) => checkBalancedOnce(request.project, link, groupsIn(request))),
  ),
  guardedDeleteRoute(SERVICES),

  // Reading a group is served with the managed ones.
  insertRoute(GROUPS, {
    quota: "INSTANCE_GROUPS",
    build: ({ body, project, scope }) => (
      onlyFields(body, ["name", "description"]),
      { ...body, zone: project.link(scope) }
    ),
  }),
  changeRoute(GROUPS, "addInstances", ["compute.instanceGroups.update", USE_VMS], (group, request) =>
    joined(request, group, vmsIn(request)),
  ),
  changeRoute(GROUPS, "removeInstances", ["compute.instanceGroups.update"], withRemoved),
  guardedDeleteRoute(GROUPS),
  {
    kind: "list",
    method: "instanceGroups.listInstances",
    verb: "POST",
    path: "zones/{zone}/instanceGroups/{name}/listInstances",
    permissions: ["compute.instanceGroups.list"],
    replyKind: "compute#instanceGroupsListInstances",
    fields: "name,instance,status,namedPorts",
    handle: (request) =>
      (collectionOf<MemberList>(GROUPS, request).require(request.name).instances ?? [])
        .toSorted()
        .map((instance) => ({ name: instance, instance })),
  },
];

/** A deleted VM leaves every pool and group, and a new one of its name does not take its place. */
export function dropDeletedVm(project: Project | undefined, { type, vm }: VmChange): void {
  if (type !== "deleted" || project === undefined) return;
  for (const [path, collection] of project.collections) {
    if (!/\/(targetPools|instanceGroups)$/.test(path)) continue;
    for (const list of (collection.items as MemberList[]).filter(({ instances }) =>
      instances?.includes(vm.instance.selfLink),
    )) {
      collection.put({
        ...list,
        instances: unlessEmpty(list.instances?.filter((link) => link !== vm.instance.selfLink)),
      } as MemberList);
    }
  }
}

function urlsIn({ body }: ApiRequest): unknown[] {
  return ((body.instances ?? []) as (string | { instance?: string })[]).map((entry) =>
    typeof entry === "string" ? entry : entry.instance,
  );
}

function vmsIn(request: ApiRequest): Instance[] {
  return urlsIn(request).map((url) => referenced<Instance>(request, "instances", url, "instances"));
}

function checksIn(request: ApiRequest): string[] {
  const entries = (request.body.healthChecks ?? []) as (string | { healthCheck?: string })[];
  return entries.map(
    (entry) =>
      referenced(request, "healthChecks", typeof entry === "string" ? entry : entry.healthCheck, "httpHealthChecks")
        .selfLink,
  );
}

function onlyCheck(checks: readonly string[]): readonly string[] | undefined {
  if (checks.length > 1) {
    throw invalidField("resource.healthChecks", checks.join(), "At most one health check is supported.");
  }
  return unlessEmpty(checks);
}

function buildPool(request: ApiRequest): object {
  const { body, project, scope } = request;
  onlyFields(body, ["name", "description", "instances", "healthChecks", "sessionAffinity"]);
  const instances = unlessEmpty(vmsIn(request).map(({ selfLink }) => selfLink));
  return {
    sessionAffinity: "NONE",
    ...body,
    region: project.link(scope),
    instances,
    healthChecks: onlyCheck(checksIn(request)),
  };
}

function withAdded(list: MemberList, request: ApiRequest): MemberList {
  return {
    ...list,
    instances: [...new Set([...(list.instances ?? []), ...vmsIn(request).map(({ selfLink }) => selfLink)])],
  };
}

function withRemoved(list: MemberList, request: ApiRequest): MemberList {
  const links = urlsIn(request)
    .map((url) => parseReference(request, "instances", url, "instances"))
    .map(({ project, scope, name }) => project.link(`${scope}/instances/${name}`));
  const members = new Set(list.instances);
  const stranger = links.find((link) => !members.delete(link));
  if (stranger) {
    throw statusError(
      400,
      "memberNotFound",
      `Resource '${pathOf(stranger)}' is not a member of '${pathOf(list.selfLink)}'.`,
    );
  }
  return { ...list, instances: unlessEmpty([...members]) };
}

function groupsIn(request: ApiRequest): UnmanagedGroup[] {
  const backends = (request.body.backends ?? []) as { group: string }[];
  return backends.map(({ group }) => referenced(request, "backends.group", group, "instanceGroups"));
}

function updatedService(service: Resource & { fingerprint: string; protocol: string }, request: ApiRequest): object {
  const { fingerprint, protocol } = request.body;
  if (fingerprint !== service.fingerprint) throw statusError(412);
  if (protocol !== service.protocol && userOf(request.project, service.selfLink)) {
    throw invalidField("resource.protocol", String(protocol), "Must match the protocol of its forwarding rules.");
  }
  return buildService(request);
}

function buildService(request: ApiRequest): object {
  const { body, project, scope } = request;
  onlyFields(body, ["name", "description", ...OUTPUT_FIELDS, ...SERVICE_FIELDS]);
  const healthChecks = ((body.healthChecks ?? []) as string[]).map(
    (url) => referenced(request, "healthChecks", url, "healthChecks").selfLink,
  );
  if (healthChecks.length !== 1) {
    throw invalidField("resource.healthChecks", healthChecks.join(), "Exactly one health check is required.");
  }
  const backends = groupsIn(request).map((group, index) => {
    checkAttachable(project, group, index);
    return { ...(body.backends as object[])[index], group: group.selfLink };
  });
  return withoutEmpty({
    sessionAffinity: "NONE",
    ...body,
    healthChecks,
    backends,
    region: project.link(scope),
    fingerprint: newFingerprint(),
  });
}
