import type { GetRoute, ListRoute } from "../api/route.ts";

export interface StoredType {
  /** The first part of its method names and the middle of its permissions, such as `instances`. */
  service: string;
  /** Such as `instance`, for `compute#instanceList`. */
  kind: string;
  scope: "zones/{zone}" | "regions/{region}" | "global";
  /** Its name in paths, if that is not `service`. */
  collection?: string;
  /** Every field that the real resource has, as a selector. */
  fields: string;
}

/** `get` and `list` for resources kept in `project.collection("SCOPE/COLLECTION")`. */
export function readRoutes({ service, kind, scope, collection = service, fields }: StoredType): [GetRoute, ListRoute] {
  return [
    {
      kind: "get",
      method: `${service}.get`,
      verb: "GET",
      path: `${scope}/${collection}/{name}`,
      permissions: [`compute.${service}.get`],
      fields,
      handle: (request) => request.project.collection(`${request.scope}/${collection}`).require(request.name),
    },
    {
      kind: "list",
      method: `${service}.list`,
      verb: "GET",
      path: `${scope}/${collection}`,
      permissions: [`compute.${service}.list`],
      replyKind: `compute#${kind}List`,
      fields,
      handle: (request) => request.project.collection(`${request.scope}/${collection}`),
    },
  ];
}
