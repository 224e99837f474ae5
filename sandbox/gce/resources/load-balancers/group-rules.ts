import type { ApiRequest } from "../../api/route.ts";
import { type ApiError, invalidField, statusError } from "../../http/errors.ts";
import type { Instance } from "../../state/instance.ts";
import type { Project } from "../../state/project.ts";
import type { Resource } from "../../state/resource.ts";
import { fixedByFirstVm, hasNetwork, type UnmanagedGroup } from "../../state/unmanaged-group.ts";
import { pathOf } from "./common.ts";

interface BackendService extends Resource {
  readonly backends?: readonly { readonly group: string }[];
}

const MAX_GROUP_MEMBERS = 2000;

/** The group with these VMs added. One VM that cannot join refuses them all. */
export function joined(
  { project, scope }: ApiRequest,
  before: UnmanagedGroup,
  vms: readonly Instance[],
): UnmanagedGroup {
  const members = new Set(before.instances);
  const instances = [...new Set([...members, ...vms.map(({ selfLink }) => selfLink)])];
  const group = fixedByFirstVm(project, { ...before, instances });
  const attached = attachedGroups(project);
  const rivals = attached.some(({ selfLink }) => selfLink === group.selfLink) ? attached : [];
  const balanced = new Set(rivals.flatMap((rival) => rival.instances ?? []));
  for (const vm of vms) {
    const path = pathOf(vm.selfLink);
    if (!path.startsWith(`${project.path}/${scope}/`)) {
      throw invalidField("resource.instances", path, "Must be in the group's project and zone.");
    }
    if (members.has(vm.selfLink)) {
      const message = `Resource '${path}' is already a member of '${pathOf(group.selfLink)}'.`;
      throw statusError(400, "memberAlreadyExists", message);
    }
    checkSubnetwork(group, vm);
    if (balanced.has(vm.selfLink)) throw balancedTwice(vm.selfLink);
  }
  if (instances.length > MAX_GROUP_MEMBERS) {
    throw invalidField("resource.instances", "", `A group holds at most ${MAX_GROUP_MEMBERS} instances.`);
  }
  return group;
}

export function checkAttachable(project: Project, group: UnmanagedGroup, index: number): void {
  if (hasNetwork(fixedByFirstVm(project, group))) return;
  throw invalidField(
    `resource.backends[${index}].group`,
    group.selfLink,
    "Instance group must have a network to be attached to a backend service. Add an instance to give the instance group a network.",
  );
}

/**
 * Refuses to give a backend service these groups if a VM would then be in two load-balanced groups.
 * The service's present groups do not count, so one update can swap a group for another with the same VMs.
 */
export function checkBalancedOnce(project: Project, serviceLink: string, groups: readonly UnmanagedGroup[]): void {
  const own = new Map(groups.map((group) => [group.selfLink, group]));
  const others = attachedGroups(project, serviceLink).filter(({ selfLink }) => !own.has(selfLink));
  const balanced = new Set(others.flatMap(({ instances = [] }) => instances));
  for (const vm of [...own.values()].flatMap(({ instances = [] }) => instances)) {
    if (balanced.has(vm)) throw balancedTwice(vm);
    balanced.add(vm);
  }
}

function attachedGroups(project: Project, exceptService?: string): UnmanagedGroup[] {
  const services = project.everywhere<BackendService>("backendServices");
  const paths = new Set(
    services
      .filter(({ selfLink }) => selfLink !== exceptService)
      .flatMap(({ backends = [] }) => backends.map(({ group }) => pathOf(group))),
  );
  return project.everywhere<UnmanagedGroup>("instanceGroups").filter(({ selfLink }) => paths.has(pathOf(selfLink)));
}

function checkSubnetwork(group: UnmanagedGroup, vm: Instance): void {
  const nic = vm.networkInterfaces?.[0];
  // A legacy network has no subnetworks, so there the networks themselves are compared.
  const expected = pathOf(group.subnetwork ?? group.network ?? "");
  const actual = pathOf(nic?.subnetwork ?? nic?.network ?? "");
  if (actual === expected) return;
  throw statusError(
    400,
    "wrongSubnetwork",
    `Resource '${pathOf(vm.selfLink)}' is expected to be in the subnetwork '${expected}' but is in the subnetwork '${actual}'.`,
  );
}

function balancedTwice(vmLink: string): ApiError {
  return statusError(
    400,
    "instanceInMultipleLoadBalancedIgs",
    `Validation failed for instance '${pathOf(vmLink)}': instance may belong to at most one load-balanced instance group.`,
  );
}
