import { OPERATION_FIELDS, type Operations } from "../api/operations.ts";
import type { Route } from "../api/route.ts";
import { readRoutes } from "./stored.ts";

const SCOPES = [
  ["zoneOperations", "zones/{zone}"],
  ["regionOperations", "regions/{region}"],
  ["globalOperations", "global"],
] as const;

export function operationRoutes(operations: Operations): Route[] {
  return SCOPES.flatMap(([service, scope]): Route[] => {
    const [get, list] = readRoutes({
      service,
      kind: "operation",
      scope,
      collection: "operations",
      fields: OPERATION_FIELDS,
    });
    return [
      get,
      list,
      {
        ...get,
        method: `${service}.wait`,
        verb: "POST",
        path: `${get.path}/wait`,
        handle: (request) => operations.wait(request),
      },
    ];
  });
}
