import type { ApiRequest } from "../../api/route.ts";
import { type ApiError, invalidField } from "../../http/errors.ts";
import { type EndpointGroup, servicesUsing } from "../../state/backend-service.ts";
import { parseLink, resourceAt } from "../../state/links.ts";
import { type Project, regionOf } from "../../state/project.ts";
import { lastSegment } from "../../state/resource.ts";
import { checkUse, pathOf } from "./common.ts";

/** Refuses endpoint groups that cannot be the backends of the service in this request. */
export function checkEndpointBackends(request: ApiRequest, groups: readonly EndpointGroup[]): void {
  const { body, project, scope } = request;
  const internal = body.loadBalancingScheme === "INTERNAL";
  const vms = new Set<string>();
  for (const [index, group] of groups.entries()) {
    const refuse = (why: string): Error => invalidField(`resource.backends[${index}].group`, group.selfLink, why);
    const backend = (body.backends as Record<string, unknown>[])[index] ?? {};
    const zone = lastSegment(parseLink(group.selfLink)?.scope ?? "");
    checkUse(request, "networkEndpointGroups.use", group);
    if (`regions/${regionOf(zone)}` !== scope) throw refuse("Must be in the backend service's region.");
    if (groups.indexOf(group) < index) throw refuse("A group can be a backend only once.");
    if (backend.balancingMode !== "CONNECTION") throw refuse("The balancing mode must be CONNECTION.");
    if (Object.keys(backend).some((field) => /^(max|capacityScaler)/.test(field))) {
      throw refuse("A passthrough load balancer's backend takes no capacity settings.");
    }
    if (servicesUsing(project, group).some((other) => (other.loadBalancingScheme === "INTERNAL") !== internal)) {
      throw refuse("A network endpoint group cannot serve both an external and an internal backend service.");
    }
    for (const vm of group.instances ?? []) {
      if (vms.has(vm)) throw servedTwice("resource.backends", vm);
      vms.add(vm);
    }
  }
}

/** Refuses VMs that one of the group's backend services already has through another of its groups. */
export function checkServedOnce(project: Project, group: EndpointGroup, vms: readonly string[]): void {
  const served = new Set(
    servicesUsing(project, group)
      .flatMap(({ backends = [] }) => backends)
      .flatMap((backend) => resourceAt<EndpointGroup>({ find: () => project }, backend.group)?.instances ?? []),
  );
  const twice = vms.find((vm) => served.has(vm));
  if (twice) throw servedTwice("resource.networkEndpoints", twice);
}

function servedTwice(field: string, vm: string): ApiError {
  return invalidField(field, pathOf(vm), "An instance can be in only one group of a backend service.");
}
