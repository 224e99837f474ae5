import { parseCidr } from "../../../config/cidr.ts";
import type { ApiRequest, Route } from "../api/route.ts";
import { invalidField } from "../http/errors.ts";
import { readRoutes, type StoredType } from "./stored.ts";
import { deleteRoute, insertRoute, onlyFields, referenced } from "./writable.ts";

const ROUTES: StoredType = {
  service: "routes",
  kind: "route",
  scope: "global",
  fields: `kind,id,name,selfLink,creationTimestamp,description,network,tags,destRange,priority,nextHopInstance,
    nextHopIp,nextHopNetwork,nextHopGateway,nextHopPeering,nextHopIlb,nextHopVpnTunnel,warnings,routeType`,
};

export const vpcRouteRoutes: Route[] = [
  ...readRoutes(ROUTES),
  insertRoute(ROUTES, { permissions: ["compute.networks.updatePolicy"], quota: "ROUTES", build }),
  deleteRoute(ROUTES, ["compute.networks.updatePolicy"]),
];

function build(request: ApiRequest): object {
  const { body } = request;
  onlyFields(body, ["name", "description", "network", "destRange", "nextHopInstance", "priority", "tags"]);
  if (!parseCidr(String(body.destRange))) {
    throw invalidField("resource.destRange", String(body.destRange), "Must be a CIDR address range.");
  }
  return {
    priority: 1000,
    ...body,
    network: referenced(request, "network", body.network, "networks").selfLink,
    nextHopInstance: referenced(request, "nextHopInstance", body.nextHopInstance, "instances").selfLink,
  };
}
