import type { ApiRequest, Route } from "../../api/route.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { insertRoute, onlyFields } from "../writable.ts";
import { changeRoute, COMMON_FIELDS, guardedDeleteRoute, OUTPUT_FIELDS, withoutEmpty } from "./common.ts";

const DEFAULTS = { checkIntervalSec: 5, timeoutSec: 5, healthyThreshold: 2, unhealthyThreshold: 2 };
const CHECK_FIELDS = ["type", "httpHealthCheck", "tcpHealthCheck", "logConfig"];
const REGIONAL = { service: "regionHealthChecks", collection: "healthChecks", scope: "regions/{region}" } as const;

export const healthCheckRoutes: Route[] = [
  ...routesOf("httpHealthCheck", ["host", "port", "requestPath"]),
  ...routesOf("healthCheck", CHECK_FIELDS),
  ...routesOf("healthCheck", CHECK_FIELDS, REGIONAL),
];

function routesOf(kind: string, own: readonly string[], regional?: typeof REGIONAL): Route[] {
  const settable = [...Object.keys(DEFAULTS), ...own];
  const type: StoredType = {
    service: `${kind}s`,
    kind,
    scope: "global",
    fields: `${COMMON_FIELDS},${settable.join()}${regional ? ",region" : ""}`,
    ...regional,
  };
  const build = ({ body, project, scope }: ApiRequest): object => {
    onlyFields(body, ["name", "description", ...OUTPUT_FIELDS, ...settable]);
    return { ...DEFAULTS, ...withoutEmpty(body), ...(regional && { region: project.link(scope) }) };
  };
  return [
    ...readRoutes(type),
    insertRoute(type, { quota: "HEALTH_CHECKS", build }),
    // A PUT replaces everything, so a field that it leaves out is lost.
    changeRoute(type, "update", [`compute.${type.service}.update`], (_, request) => build(request)),
    guardedDeleteRoute(type),
  ];
}
