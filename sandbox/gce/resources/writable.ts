import type { ApiRequest, WriteRoute } from "../api/route.ts";
import { invalidField, NotImplemented, statusError } from "../http/errors.ts";
import type { Collection } from "../state/collection.ts";
import { checkLocalQuotas, checkResourceQuota, type ResourceQuota } from "../state/resource-quotas.ts";
import { NAME_PATTERN, newResource, type Resource } from "../state/resource.ts";
import { methodName, type StoredType } from "./stored.ts";

export function collectionOf<Item extends Resource>(
  type: StoredType,
  { project, scope }: ApiRequest,
): Collection<Item> {
  return project.collection(`${scope}/${type.collection ?? type.service}`);
}

/** Refuses any field whose effect is not simulated. */
export function onlyFields(body: object, known: readonly string[]): void {
  const unknown = Object.keys(body).find((field) => !known.includes(field));
  if (unknown) throw new NotImplemented(`the field ${unknown}`, 400);
}

export { referenced } from "../state/references.ts";

export interface InsertRules {
  /** Beyond `create` on the resource itself. */
  permissions?: readonly string[];
  /** Checks the request, and returns the resource's own fields. It runs again as the operation takes effect. */
  build(request: ApiRequest): object;
  /** The resource quota that each one counts against. */
  quota?: ResourceQuota;
  /** Takes the place of putting the new resource in its collection. */
  store?(request: ApiRequest, resource: Resource): void;
}

export function insertRoute(type: StoredType, { permissions = [], build, quota, store }: InsertRules): WriteRoute {
  return {
    kind: "write",
    method: methodName(type, "insert"),
    verb: "POST",
    path: `${type.scope}/${type.collection ?? type.service}`,
    permissions: [`compute.${type.service}.create`, ...permissions],
    handle(request) {
      const collection = collectionOf(type, request);
      const name = String(request.body.name);
      if (!NAME_PATTERN.test(name)) {
        throw invalidField("resource.name", name, `Must be a match of regex '${NAME_PATTERN.source}'`);
      }
      const path = `${collection.path}/${name}`;
      const taken = (): Error => statusError(409, undefined, `The resource '${path}' already exists`);
      if (collection.get(name) || collection.arriving.has(name)) throw taken();
      build(request);
      const base = newResource(type.kind, path);
      collection.arriving.add(name);
      return {
        operationType: "insert",
        targetLink: base.selfLink,
        targetId: base.id,
        settle: () => void collection.arriving.delete(name),
        apply() {
          if (collection.get(name)) throw taken();
          if (quota) checkResourceQuota(request.project, quota);
          const resource = { ...build(request), ...base };
          checkLocalQuotas(request.project, resource);
          if (store) store(request, resource);
          else collection.put(resource);
        },
      };
    },
  };
}

export function deleteRoute(type: StoredType, permissions: readonly string[] = []): WriteRoute {
  return {
    kind: "write",
    method: methodName(type, "delete"),
    verb: "DELETE",
    path: `${type.scope}/${type.collection ?? type.service}/{name}`,
    permissions: [`compute.${type.service}.delete`, ...permissions],
    handle(request) {
      const collection = collectionOf(type, request);
      const { selfLink: targetLink, id: targetId } = collection.require(request.name);
      return {
        operationType: "delete",
        targetLink,
        targetId,
        apply: () => collection.delete(collection.require(request.name).name),
      };
    },
  };
}
