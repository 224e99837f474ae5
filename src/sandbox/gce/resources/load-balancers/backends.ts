import type { ApiRequest, Route } from "../../api/route.ts";
import { invalidField, statusError } from "../../http/errors.ts";
import type { Instance, VmChange } from "../../state/instance.ts";
import type { Project } from "../../state/project.ts";
import { parseReference } from "../../state/references.ts";
import { newFingerprint, type Resource, unlessEmpty } from "../../state/resource.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { collectionOf, insertRoute, onlyFields, referenced } from "../writable.ts";
import {
  changeRoute,
  COMMON_FIELDS,
  everywhere,
  guardedDeleteRoute,
  OUTPUT_FIELDS,
  pathOf,
  userOf,
  withoutEmpty,
} from "./common.ts";

/** A target pool or an unmanaged group. The real API shows a group's `instances` only through `listInstances`. */
interface MemberList extends Resource {
  readonly instances?: readonly string[] | undefined;
  readonly healthChecks?: readonly string[] | undefined;
}

const MAX_GROUP_MEMBERS = 1000;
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
  fields: `${COMMON_FIELDS},zone,size,fingerprint`,
};
const USE_VMS = "compute.instances.use";

export const backendRoutes: Route[] = [
  ...readRoutes(POOLS),
  insertRoute(POOLS, { permissions: ["compute.httpHealthChecks.useReadOnly"], build: buildPool }),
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
  insertRoute(SERVICES, {
    permissions: ["compute.healthChecks.useReadOnly", "compute.instanceGroups.use"],
    build: buildService,
  }),
  changeRoute<Resource & { fingerprint: string; protocol: string }>(
    SERVICES,
    "update",
    ["compute.regionBackendServices.update"],
    (service, request) => {
      if (request.body.fingerprint !== service.fingerprint) throw statusError(412);
      if (request.body.protocol !== service.protocol && userOf(request.project, service.selfLink)) {
        throw invalidField(
          "resource.protocol",
          String(request.body.protocol),
          "Must match the protocol of its forwarding rules.",
        );
      }
      return buildService(request);
    },
  ),
  guardedDeleteRoute(SERVICES),

  // Reading a group is served with the managed ones.
  insertRoute(GROUPS, {
    build: ({ body, project, scope }) => (
      onlyFields(body, ["name", "description"]),
      { ...body, zone: project.link(scope) }
    ),
  }),
  changeRoute(GROUPS, "addInstances", ["compute.instanceGroups.update", USE_VMS], withAddedToGroup),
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

function withAddedToGroup(group: MemberList, request: ApiRequest): MemberList {
  const balanced = everywhere<MemberList>(request.project, "instanceGroups").filter(
    ({ selfLink }) => selfLink !== group.selfLink && userOf(request.project, selfLink),
  );
  const vms = vmsIn(request);
  const first = group.instances?.[0]
    ? referenced<Instance>(request, "instances", group.instances[0], "instances")
    : vms[0];
  const subnetOf = (vm: Instance | undefined): unknown => vm?.networkInterfaces?.[0]?.subnetwork;
  for (const vm of vms) {
    const path = pathOf(vm.selfLink);
    if (!path.includes(`/${request.scope}/`)) {
      throw invalidField("resource.instances", path, "Must be in the group's zone.");
    }
    if (group.instances?.includes(vm.selfLink)) {
      throw statusError(
        400,
        "memberAlreadyExists",
        `Resource '${path}' is already a member of '${pathOf(group.selfLink)}'.`,
      );
    }
    if (subnetOf(vm) !== subnetOf(first)) {
      throw statusError(
        400,
        "wrongSubnetwork",
        `Resource '${path}' is expected to be in the subnetwork of the group's other VMs.`,
      );
    }
    if (balanced.some(({ instances }) => instances?.includes(vm.selfLink))) {
      throw statusError(
        400,
        "instanceInMultipleLoadBalancedIgs",
        `Validation failed for instance '${path}': instance may belong to at most one load-balanced instance group.`,
      );
    }
  }
  const added = withAdded(group, request);
  if ((added.instances?.length ?? 0) > MAX_GROUP_MEMBERS) {
    throw invalidField("resource.instances", "", `A group holds at most ${MAX_GROUP_MEMBERS} instances.`);
  }
  return added;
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

function buildService(request: ApiRequest): object {
  const { body, project, scope } = request;
  onlyFields(body, ["name", "description", ...OUTPUT_FIELDS, ...SERVICE_FIELDS]);
  const healthChecks = ((body.healthChecks ?? []) as string[]).map(
    (url) => referenced(request, "healthChecks", url, "healthChecks").selfLink,
  );
  if (healthChecks.length !== 1) {
    throw invalidField("resource.healthChecks", healthChecks.join(), "Exactly one health check is required.");
  }
  const backends = ((body.backends ?? []) as { group: string }[]).map((backend) => ({
    ...backend,
    group: referenced(request, "backends.group", backend.group, "instanceGroups").selfLink,
  }));
  return withoutEmpty({
    sessionAffinity: "NONE",
    ...body,
    healthChecks,
    backends,
    region: project.link(scope),
    fingerprint: newFingerprint(),
  });
}
