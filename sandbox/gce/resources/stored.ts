import type { AggregatedListRoute, GetRoute, ListRoute } from "../api/route.ts";

export interface StoredType {
  /** The first part of its method names and the middle of its permissions, such as `instances`. */
  service: string;
  /** The first part of its method names, if that is not `service`. */
  methods?: string;
  /** Such as `instance`, for `compute#instanceList`. */
  kind: string;
  scope: "zones/{zone}" | "regions/{region}" | "global";
  /** Its name in paths, if that is not `service`. */
  collection?: string;
  /** Every field that the real resource has, as a selector. */
  fields: string;
  /** What replies show of a stored resource, if that is not all of it. */
  shown?(stored: object): object;
}

/** `get` and `list` for resources kept in `project.collection("SCOPE/COLLECTION")`. */
export function readRoutes(type: StoredType): [GetRoute, ListRoute] {
  const { service, kind, scope, collection = service, fields, shown } = type;
  return [
    {
      kind: "get",
      method: methodName(type, "get"),
      verb: "GET",
      path: `${scope}/${collection}/{name}`,
      permissions: [`compute.${service}.get`],
      fields,
      handle(request) {
        const stored = request.project.collection(`${request.scope}/${collection}`).require(request.name);
        return shown?.(stored) ?? stored;
      },
    },
    {
      kind: "list",
      method: methodName(type, "list"),
      verb: "GET",
      path: `${scope}/${collection}`,
      permissions: [`compute.${service}.list`],
      replyKind: `compute#${kind}List`,
      fields,
      shown,
      handle: (request) => request.project.collection(`${request.scope}/${collection}`),
    },
  ];
}

export function aggregatedRoute(
  { service, kind, collection = service, fields, shown }: Omit<StoredType, "scope">,
  across: AggregatedListRoute["across"],
): AggregatedListRoute {
  return {
    kind: "aggregatedList",
    method: `${service}.aggregatedList`,
    verb: "GET",
    path: `aggregated/${collection}`,
    permissions: [`compute.${service}.list`],
    replyKind: `compute#${kind}AggregatedList`,
    across,
    collection,
    fields,
    shown,
  };
}

export function methodName({ service, methods = service }: StoredType, verb: string): string {
  return `${methods}.${verb}`;
}
