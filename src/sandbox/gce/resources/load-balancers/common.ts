import type { ApiRequest, WriteRoute } from "../../api/route.ts";
import { statusError } from "../../http/errors.ts";
import type { Project } from "../../state/project.ts";
import { LINK_BASE, type Resource } from "../../state/resource.ts";
import { methodName, type StoredType } from "../stored.ts";
import { collectionOf, deleteRoute } from "../writable.ts";

export const COMMON_FIELDS = "kind,id,name,selfLink,creationTimestamp,description";
/** A client that sends back what it read includes these, and Compute ignores them. */
export const OUTPUT_FIELDS = ["kind", "id", "selfLink", "creationTimestamp", "region"];

interface Referrer extends Resource {
  readonly target?: string;
  readonly backendService?: string;
  readonly healthChecks?: readonly string[];
  readonly backends?: readonly { group: string }[];
}

export function pathOf(link: string): string {
  return link.replace(LINK_BASE, "");
}

export function everywhere<Item extends Resource>(project: Project, collection: string): Item[] {
  return [...project.collections].flatMap(([path, { items }]) =>
    path.endsWith(`/${collection}`) ? (items as Item[]) : [],
  );
}

export function userOf(project: Project, link: string): Resource | undefined {
  return ["forwardingRules", "targetPools", "backendServices"]
    .flatMap((collection) => everywhere<Referrer>(project, collection))
    .find(({ target, backendService, healthChecks = [], backends = [] }) =>
      [target, backendService, ...healthChecks, ...backends.map(({ group }) => group)].includes(link),
    );
}

/** "In use" arrives inside the operation, as it can from the real API. */
export function guardedDeleteRoute(type: StoredType): WriteRoute {
  const route = deleteRoute(type);
  return {
    ...route,
    handle(request) {
      const write = route.handle(request);
      const apply = (): void => {
        const user = userOf(request.project, write.targetLink);
        if (user) {
          throw statusError(
            400,
            "resourceInUseByAnotherResource",
            `The ${type.kind} resource '${pathOf(write.targetLink)}' is already being used by '${pathOf(user.selfLink)}'`,
          );
        }
        write.apply();
      };
      return { ...write, apply };
    },
  };
}

const VERBS: Readonly<Record<string, WriteRoute["verb"]>> = { patch: "PATCH", update: "PUT" };

/** `change` checks the request and returns the resource's new fields. It runs again as the operation ends. */
export function changeRoute<Item extends Resource>(
  type: StoredType,
  method: string,
  permissions: readonly string[],
  change: (current: Item, request: ApiRequest) => object,
): WriteRoute {
  return {
    kind: "write",
    method: methodName(type, method),
    verb: VERBS[method] ?? "POST",
    path: `${type.scope}/${type.collection ?? type.service}/{name}${method in VERBS ? "" : `/${method}`}`,
    permissions,
    handle(request) {
      const collection = collectionOf<Item>(type, request);
      const changed = (): Item => {
        const current = collection.require(request.name);
        const { kind, id, name, selfLink, creationTimestamp } = current;
        return { ...change(current, request), kind, id, name, selfLink, creationTimestamp } as Item;
      };
      const { selfLink: targetLink, id: targetId } = changed();
      return { operationType: method, targetLink, targetId, apply: () => void collection.put(changed()) };
    },
  };
}

/** Compute leaves out empty lists and texts. */
export function withoutEmpty(body: object): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(body).filter(
      ([, value]) => value !== "" && value !== null && !(Array.isArray(value) && value.length === 0),
    ),
  );
}
