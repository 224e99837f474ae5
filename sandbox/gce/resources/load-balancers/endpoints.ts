import type { ApiRequest, Route, WriteRoute } from "../../api/route.ts";
import { type ApiError, invalidField } from "../../http/errors.ts";
import { pause } from "../../http/listen.ts";
import { interfaceIn } from "../../packets/members.ts";
import { type EndpointGroup, servicesUsing } from "../../state/backend-service.ts";
import type { Instance } from "../../state/instance.ts";
import { parseReference } from "../../state/references.ts";
import { newId, unlessEmpty } from "../../state/resource.ts";
import { collectionOf, onlyFields } from "../writable.ts";
import { changeRoute, pathOf } from "./common.ts";
import { checkServedOnce } from "./endpoint-group-rules.ts";
import { ENDPOINT_GROUPS } from "./endpoint-groups.ts";

const MAX_BATCH = 500;
const MAX_ENDPOINTS = 10_000;
const ATTACH = ["compute.networkEndpointGroups.attachNetworkEndpoints", "compute.instances.use"];
const DETACH = ["compute.networkEndpointGroups.detachNetworkEndpoints"];

export const endpointRoutes: Route[] = [
  changeRoute(ENDPOINT_GROUPS, "attachNetworkEndpoints", ATTACH, attached),
  withDraining(changeRoute(ENDPOINT_GROUPS, "detachNetworkEndpoints", DETACH, detached)),
];

function attached(group: EndpointGroup, request: ApiRequest): EndpointGroup {
  const vms = vmsIn(request, group);
  const members = new Set(group.instances);
  for (const [index, vm] of vms.entries()) {
    if (members.has(vm)) throw badEndpoint(index, vm, "The endpoint is already in the network endpoint group.");
    members.add(vm);
  }
  if (members.size > MAX_ENDPOINTS) {
    throw invalidField("resource.networkEndpoints", "", `A group holds at most ${MAX_ENDPOINTS} endpoints.`);
  }
  checkServedOnce(request.project, group, vms);
  const draining = unlessEmpty(group.draining?.filter(({ instance }) => !members.has(instance)));
  return { ...group, instances: [...members], draining };
}

/** An endpoint that is draining counts as absent, although it is still listed. */
function detached(group: EndpointGroup, request: ApiRequest): EndpointGroup {
  const members = new Set(group.instances);
  for (const [index, vm] of vmsIn(request, group).entries()) {
    if (!members.delete(vm)) throw badEndpoint(index, vm, "The endpoint is not in the network endpoint group.");
  }
  return { ...group, instances: unlessEmpty([...members]) };
}

/** Keeps detached endpoints listed, and their operation running, for the longest timeout of the group's services. */
function withDraining(route: WriteRoute): WriteRoute {
  return {
    ...route,
    handle: (request) => ({
      ...route.handle(request),
      async linger({ drainScale }) {
        const groups = collectionOf<EndpointGroup>(ENDPOINT_GROUPS, request);
        const group = groups.require(request.name);
        const services = servicesUsing(request.project, group);
        const seconds = Math.max(0, ...services.map((each) => each.connectionDraining?.drainingTimeoutSec ?? 0));
        if (seconds * drainScale === 0) return;
        const detachId = newId();
        const started = vmsIn(request, group).map((instance) => ({ instance, detachId }));
        groups.put({ ...group, draining: [...(group.draining ?? []), ...started] });
        await pause(seconds * drainScale);
        const now = groups.get(request.name);
        if (!now?.draining) return;
        groups.put({ ...now, draining: unlessEmpty(now.draining.filter((each) => each.detachId !== detachId)) });
      },
    }),
  };
}

/** The links of the VMs in the batch, each given by name or by URL. One that is not valid refuses them all. */
function vmsIn(request: ApiRequest, group: EndpointGroup): string[] {
  onlyFields(request.body, ["networkEndpoints"]);
  const endpoints = request.body.networkEndpoints;
  if (!Array.isArray(endpoints) || endpoints.length === 0 || endpoints.length > MAX_BATCH) {
    throw invalidField("resource.networkEndpoints", "", `Must hold from 1 to ${MAX_BATCH} endpoints.`);
  }
  return endpoints.map((endpoint: Record<string, unknown>, index) => {
    onlyFields(endpoint, ["instance", "ipAddress", "port"]);
    const given = String(endpoint.instance ?? "");
    const { project, scope, name } = given.includes("/")
      ? parseReference(request, `networkEndpoints[${index}].instance`, given, "instances")
      : { ...request, name: given };
    const link = project.link(`${scope}/instances/${name}`);
    const refuse = (why: string): Error => badEndpoint(index, link, why);
    if (endpoint.port !== undefined) throw refuse("An endpoint of type GCE_VM_IP has no port.");
    if (project !== request.project || scope !== request.scope) {
      throw refuse("Must be in the group's project and zone.");
    }
    const vm = project.collection<Instance>(`${scope}/instances`).get(name);
    if (!vm) throw refuse("The instance was not found.");
    const nic = interfaceIn(vm, group);
    if (!nic) throw refuse(`The instance has no interface in the subnetwork '${pathOf(group.subnetwork ?? "")}'.`);
    if ((endpoint.ipAddress ?? nic.networkIP) !== nic.networkIP) {
      throw refuse(`The IP address '${endpoint.ipAddress}' is not the primary one of the instance's interface.`);
    }
    return link;
  });
}

function badEndpoint(index: number, vm: string, why: string): ApiError {
  return invalidField(`resource.networkEndpoints[${index}].instance`, pathOf(vm), why);
}
