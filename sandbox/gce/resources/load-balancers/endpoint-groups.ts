import type { ApiRequest, Route } from "../../api/route.ts";
import { invalidField } from "../../http/errors.ts";
import type { EndpointGroup } from "../../state/backend-service.ts";
import { parseLink } from "../../state/links.ts";
import { type Network, regionOf } from "../../state/project.ts";
import { lastSegment } from "../../state/resource.ts";
import { aggregatedRoute, readRoutes, type StoredType } from "../stored.ts";
import { insertRoute, onlyFields, referenced } from "../writable.ts";
import { checkOneOf, checkUse, COMMON_FIELDS, guardedDeleteRoute, ordinarySubnetwork, refuseFields } from "./common.ts";

export const ENDPOINT_GROUPS: StoredType = {
  service: "networkEndpointGroups",
  kind: "networkEndpointGroup",
  scope: "zones/{zone}",
  fields: `${COMMON_FIELDS},zone,size,networkEndpointType,network,subnetwork,defaultPort,annotations`,
  shown: ({ instances = [], draining = [], ...group }: EndpointGroup) => ({
    ...group,
    size: instances.length + draining.length,
  }),
};

export const endpointGroupRoutes: Route[] = [
  ...readRoutes(ENDPOINT_GROUPS),
  aggregatedRoute(ENDPOINT_GROUPS, ["zones"]),
  insertRoute(ENDPOINT_GROUPS, { build }),
  guardedDeleteRoute(ENDPOINT_GROUPS, ["compute.instances.use"]),
];

function build(request: ApiRequest): object {
  const { body, project, scope } = request;
  refuseFields(body, ["defaultPort"], "A group of type GCE_VM_IP has no port.");
  onlyFields(body, ["name", "description", "networkEndpointType", "network", "subnetwork"]);
  checkOneOf("networkEndpointType", body.networkEndpointType ?? "", ["GCE_VM_IP"]);
  const network = referenced<Network>(request, "network", body.network, "networks");
  checkUse(request, "networks.use", network);
  if (network.IPv4Range) refuseFields(body, ["network"], "A legacy network cannot have network endpoint groups.");
  const isInRegion = (link: string): boolean => parseLink(link)?.scope === `regions/${regionOf(lastSegment(scope))}`;
  const url = body.subnetwork ?? (network.autoCreateSubnetworks ? network.subnetworks?.find(isInRegion) : undefined);
  const refuse = (why: string): Error => invalidField("resource.subnetwork", String(url ?? ""), why);
  if (url === undefined) throw refuse("A subnetwork must be specified for a custom-mode network.");
  const subnetwork = ordinarySubnetwork(request, url);
  checkUse(request, "subnetworks.use", subnetwork);
  if (!isInRegion(subnetwork.selfLink)) throw refuse("The subnetwork must be in the zone's region.");
  if (subnetwork.network !== network.selfLink) throw refuse("The subnetwork must be in the group's network.");
  return { ...body, network: network.selfLink, subnetwork: subnetwork.selfLink, zone: project.link(scope) };
}
