import { ipFamily, parseCidr } from "../../../src/runtime/cidr.ts";
import type { ApiRequest, Route } from "../api/route.ts";
import { invalidField } from "../http/errors.ts";
import type { Instance } from "../state/instance.ts";
import { parseLink } from "../state/links.ts";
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
  onlyFields(body, ["name", "description", "network", "destRange", "nextHopInstance", "nextHopIp", "priority", "tags"]);
  const destination = parseCidr(String(body.destRange));
  if (!destination) throw invalidField("resource.destRange", String(body.destRange), "Must be a CIDR address range.");
  if ((body.nextHopInstance === undefined) === (body.nextHopIp === undefined)) {
    throw invalidField("resource.nextHopInstance", "", "Exactly one next hop must be given.");
  }
  const network = referenced(request, "network", body.network, "networks").selfLink;
  const route = { priority: 1000, ...body, network };
  if (body.nextHopIp === undefined) return { ...route, nextHopInstance: nextHopVm(request, network) };
  if (ipFamily(String(body.nextHopIp)) !== destination.family) {
    throw invalidField("resource.nextHopIp", String(body.nextHopIp), "Must be an address of the destination's family.");
  }
  return route;
}

/** A VM in a Shared VPC's service project cannot be named here. A route to it needs `nextHopIp`. */
function nextHopVm(request: ApiRequest, network: string): string {
  const vm = referenced<Instance>(request, "nextHopInstance", request.body.nextHopInstance, "instances");
  const refuse = (why: string): Error => invalidField("resource.nextHopInstance", vm.selfLink, why);
  if (parseLink(vm.selfLink)?.project !== parseLink(network)?.project) {
    throw refuse("The instance must be in the network's project.");
  }
  if (!vm.networkInterfaces?.some((nic) => nic.network === network)) {
    throw refuse("The instance must have an interface in the route's network.");
  }
  return vm.selfLink;
}
