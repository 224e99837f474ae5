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
}

/** `get` and `list` for resources kept in `project.collection("SCOPE/COLLECTION")`. */
export function readRoutes(type: StoredType): [GetRoute, ListRoute] {
  const { service, kind, scope, collection = service, fields } = type;
  return [
    {
      kind: "get",
      method: methodName(type, "get"),
      verb: "GET",
      path: `${scope}/${collection}/{name}`,
      permissions: [`compute.${service}.get`],
      fields,
      handle: (request) => request.project.collection(`${request.scope}/${collection}`).require(request.name),
    },
    {
      kind: "list",
      method: methodName(type, "list"),
      verb: "GET",
      path: `${scope}/${collection}`,
      permissions: [`compute.${service}.list`],
      replyKind: `compute#${kind}List`,
      fields,
      handle: (request) => request.project.collection(`${request.scope}/${collection}`),
    },
  ];
}

export function aggregatedRoute(
  { service, kind, collection = service, fields }: Omit<StoredType, "scope">,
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
  };
}

export function methodName({ service, methods = service }: StoredType, verb: string): string {
  return `${methods}.${verb}`;
}
