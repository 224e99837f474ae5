import type { ApiRequest, Route } from "../../api/route.ts";
import { invalidField, statusError } from "../../http/errors.ts";
import type { EndpointGroup } from "../../state/backend-service.ts";
import type { Instance, VmChange } from "../../state/instance.ts";
import type { Project } from "../../state/project.ts";
import { parseReference } from "../../state/references.ts";
import { type Resource, unlessEmpty } from "../../state/resource.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { collectionOf, insertRoute, onlyFields, referenced } from "../writable.ts";
import { changeRoute, COMMON_FIELDS, guardedDeleteRoute, pathOf } from "./common.ts";
import { joined } from "./group-rules.ts";

/** A target pool or an unmanaged group. The real API shows a group's `instances` only through `listInstances`. */
interface MemberList extends Resource {
  readonly instances?: readonly string[] | undefined;
  readonly healthChecks?: readonly string[] | undefined;
}

const POOLS: StoredType = {
  service: "targetPools",
  kind: "targetPool",
  scope: "regions/{region}",
  fields: `${COMMON_FIELDS},region,instances,healthChecks,sessionAffinity,backupPool,failoverRatio`,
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
  const link = vm.instance.selfLink;
  for (const [path, collection] of project.collections) {
    if (!/\/(targetPools|instanceGroups|networkEndpointGroups)$/.test(path)) continue;
    for (const list of collection.items as readonly EndpointGroup[]) {
      const { instances, draining } = list;
      if (!instances?.includes(link) && !draining?.some(({ instance }) => instance === link)) continue;
      collection.put({
        ...list,
        instances: unlessEmpty(instances?.filter((other) => other !== link)),
        ...(draining && { draining: unlessEmpty(draining.filter(({ instance }) => instance !== link)) }),
      } as EndpointGroup);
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
