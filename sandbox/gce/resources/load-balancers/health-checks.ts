import type { ApiRequest, Route } from "../../api/route.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { insertRoute, onlyFields } from "../writable.ts";
import { changeRoute, COMMON_FIELDS, guardedDeleteRoute, OUTPUT_FIELDS, withoutEmpty } from "./common.ts";

const DEFAULTS = { checkIntervalSec: 5, timeoutSec: 5, healthyThreshold: 2, unhealthyThreshold: 2 };

export const healthCheckRoutes: Route[] = [
  ...routesOf("httpHealthCheck", ["host", "port", "requestPath"]),
  ...routesOf("healthCheck", ["type", "httpHealthCheck", "logConfig"]),
];

function routesOf(kind: string, own: readonly string[]): Route[] {
  const settable = [...Object.keys(DEFAULTS), ...own];
  const type: StoredType = {
    service: `${kind}s`,
    kind,
    scope: "global",
    fields: `${COMMON_FIELDS},${settable.join()}`,
  };
  const build = ({ body }: ApiRequest): object => {
    onlyFields(body, ["name", "description", ...OUTPUT_FIELDS, ...settable]);
    return { ...DEFAULTS, ...withoutEmpty(body) };
  };
  return [
    ...readRoutes(type),
    insertRoute(type, { quota: "HEALTH_CHECKS", build }),
    // A PUT replaces everything, so a field that it leaves out is lost.
    changeRoute(type, "update", [`compute.${type.service}.update`], (_, request) => build(request)),
    guardedDeleteRoute(type),
  ];
}
