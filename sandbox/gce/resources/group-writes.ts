import type { ApiRequest, WriteRoute } from "../api/route.ts";
import { invalidField, statusError } from "../http/errors.ts";
import { checkedSize, groupConfig } from "../state/group-config.ts";
import type { GroupConfig } from "../state/group.ts";
import type { Groups } from "../state/groups.ts";
import type { ManagedGroup } from "../state/managed-group.ts";
import type { Member } from "../state/member.ts";
import { parseReference } from "../state/references.ts";
import { lastSegment, NAME_PATTERN } from "../state/resource.ts";
import { groupWritePermissions } from "./group-permissions.ts";
import { methodName, type StoredType } from "./stored.ts";
import { onlyFields } from "./writable.ts";

export const SETTABLE_FIELDS = `name description baseInstanceName instanceTemplate versions targetSize targetPools
  namedPorts distributionPolicy updatePolicy autoHealingPolicies instanceLifecyclePolicy
  listManagedInstancesResults`.split(/\s+/);
const MOST_INSTANCES = 1000;

/** Refuses a bad request, or returns what its operation does. */
type Change = (group: ManagedGroup, request: ApiRequest) => () => void;

/** Every write to a group that exists. */
export function groupWriteRoutes(type: StoredType, groups: Groups): WriteRoute[] {
  function route(name: string, change: Change, verb: WriteRoute["verb"] = "POST"): WriteRoute {
    return {
      kind: "write",
      method: methodName(type, name),
      verb,
      path: `${type.scope}/instanceGroupManagers/{name}${verb === "POST" ? `/${name}` : ""}`,
      permissions: groupWritePermissions(name),
      handle(request) {
        const group = groups.require(request);
        const { config } = group;
        change(group, request);
        return {
          operationType: verb === "POST" ? `compute.instanceGroupManagers.${name}` : name,
          targetLink: config.selfLink,
          targetId: config.id,
          // Checked again, since other operations may have ended meanwhile.
          apply: () => change(groups.require(request), request)(),
          settle: group.beginOperation(),
        };
      },
    };
  }
  return [
    route("patch", patch, "PATCH"),
    route("delete", (group) => () => groups.delete(group), "DELETE"),
    { ...route("resize", resize), parameters: ["size"], bodiless: true },
    route("createInstances", createInstances),
    route("deleteInstances", onMembers("delete", ["skipInstancesOnValidationError"])),
    route("recreateInstances", onMembers("recreate")),
    route("abandonInstances", onMembers("abandon")),
    route("setInstanceTemplate", (group, { body }) => {
      onlyFields(body, ["instanceTemplate"]);
      return reconfigure(group, { instanceTemplate: body.instanceTemplate ?? null, versions: null });
    }),
    route("setTargetPools", (group, { body }) => {
      onlyFields(body, ["targetPools", "fingerprint"]);
      return reconfigure(group, { targetPools: null, ...body });
    }),
  ];
}

function patch(group: ManagedGroup, { body }: ApiRequest): () => void {
  onlyFields(body, [...SETTABLE_FIELDS, "fingerprint"]);
  // A template given alone replaces the versions, which would otherwise override it.
  return reconfigure(group, { ...(body.instanceTemplate !== undefined && { versions: null }), ...body });
}

function reconfigure(group: ManagedGroup, changes: Record<string, unknown>): () => void {
  const { config } = group;
  if (changes.fingerprint && changes.fingerprint !== config.fingerprint) {
    throw statusError(412, "conditionNotMet", "Invalid fingerprint.");
  }
  const merged = mergePatch(config, changes) as GroupConfig;
  if (merged.name !== config.name) throw invalidField("resource.name", merged.name, "A group cannot be renamed.");
  const next = { ...merged, ...groupConfig(group, merged) };
  const zones = next.distributionPolicy?.zones?.map(({ zone }) => lastSegment(zone));
  if (zones && zones.toSorted().join() !== group.zones.toSorted().join()) {
    throw invalidField("resource.distributionPolicy.zones", zones.join(), "A group's zones cannot be changed.");
  }
  return () => group.configure(next);
}

function mergePatch(target: unknown, changes: unknown): unknown {
  if (typeof changes !== "object" || changes === null || Array.isArray(changes)) return changes ?? undefined;
  const before: Record<string, unknown> = typeof target === "object" ? { ...target } : {};
  const changed = Object.entries(changes).map(([field, value]) => [field, mergePatch(before[field], value)]);
  return Object.fromEntries(
    Object.entries({ ...before, ...Object.fromEntries(changed) }).filter(([, value]) => value !== undefined),
  );
}

function resize(group: ManagedGroup, { query }: ApiRequest): () => void {
  const size = checkedSize(group.scope, "size", query.get("size"));
  return () => group.resize(size);
}

function createInstances(group: ManagedGroup, { body }: ApiRequest): () => void {
  onlyFields(body, ["instances"]);
  const { updatePolicy, status } = group.config;
  const obstacle =
    (updatePolicy?.type === "PROACTIVE" && "its update type is not OPPORTUNISTIC") ||
    (updatePolicy?.instanceRedistributionType === "PROACTIVE" && "it redistributes its instances") ||
    (status?.autoscaler && "it has an autoscaler");
  if (obstacle) {
    throw statusError(400, "invalidUsage", `Instances cannot be created by name in '${group.name}': ${obstacle}.`);
  }
  const names = instancesOf(body).map((config) => String((config as { name?: string } | null)?.name ?? ""));
  for (const [index, name] of names.entries()) {
    if (!NAME_PATTERN.test(name)) throw invalidField("resource.instances.name", name, "Not a valid name.");
    if (group.member(name) || names.indexOf(name) < index) {
      throw invalidField("resource.instances.name", name, "The group already has an instance of this name.");
    }
  }
  checkedSize(group.scope, "resource.targetSize", group.config.targetSize + names.length);
  return () => group.createInstances(names);
}

function onMembers(action: "delete" | "recreate" | "abandon", otherFields: readonly string[] = []): Change {
  return (group, { body }) => {
    onlyFields(body, ["instances", ...otherFields]);
    const given = instancesOf(body).map(String);
    return () => {
      if (new Set(given.map((text) => text.includes("/"))).size > 1) {
        throw invalidField("resource.instances", given.join(), "Names and URLs cannot be mixed.");
      }
      const members = given.flatMap((text) => {
        const member = findMember(group, text);
        if (member && member.action !== "DELETING") return [member];
        if (body.skipInstancesOnValidationError === true) return [];
        const why = member ? "is already being deleted from" : "is not a member of";
        throw statusError(400, member ? "invalidUsage" : "memberNotFound", `'${text}' ${why} '${group.name}'.`);
      });
      group.act(action, [...new Set(members)]);
    };
  };
}

function findMember(group: ManagedGroup, text: string): Member | undefined {
  if (NAME_PATTERN.test(text)) return group.member(text);
  const { project, scope, name } = parseReference(group, "instances", text, "instances");
  if (project !== group.project || !group.zones.includes(lastSegment(scope))) {
    throw invalidField("resource.instances", text, "The instance is not in the group's project and zones.");
  }
  const member = group.member(name);
  return member?.zone === lastSegment(scope) ? member : undefined;
}

function instancesOf({ instances }: Record<string, unknown>): unknown[] {
  if (Array.isArray(instances) && instances.length > 0 && instances.length <= MOST_INSTANCES) return instances;
  throw invalidField("resource.instances", "", `Must hold from 1 to ${MOST_INSTANCES} instances.`);
}
