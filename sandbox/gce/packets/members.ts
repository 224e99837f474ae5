import type { BackendService, EndpointGroup } from "../state/backend-service.ts";
import type { Instance, NetworkInterface } from "../state/instance.ts";
import { resourceAt } from "../state/links.ts";
import type { ProjectFinder } from "../state/projects.ts";

/** A backend service, or a target pool, which has `instances` in place of `backends`. */
export interface Backend extends BackendService {
  readonly instances?: readonly string[];
}

/** A VM, and the interface at which its load balancer's packets arrive. */
export interface Member {
  readonly vm: Instance;
  readonly nic: NetworkInterface | undefined;
}

/** The members of a target pool, or of each group of a backend service in turn. */
export function membersOf(projects: ProjectFinder, backend: Backend): Member[] {
  if (!backend.backends) return membersOfGroup(projects, backend);
  return backend.backends.flatMap(({ group }) => {
    const found = resourceAt<EndpointGroup>(projects, group);
    return found ? membersOfGroup(projects, found) : [];
  });
}

export function membersOfGroup(projects: ProjectFinder, group: EndpointGroup): Member[] {
  return (group.instances ?? []).flatMap((link) => {
    const vm = resourceAt<Instance>(projects, link);
    return vm ? { vm, nic: interfaceIn(vm, group) ?? vm.networkInterfaces?.[0] } : [];
  });
}

/** An endpoint group uses the VM's interface in the group's subnetwork, which need not be `nic0`. */
export function interfaceIn(vm: Instance, { subnetwork }: EndpointGroup): NetworkInterface | undefined {
  return subnetwork === undefined ? undefined : vm.networkInterfaces?.find((nic) => nic.subnetwork === subnetwork);
}

/** Whether the member is running and has an address of the packet's family. */
export function canReceive({ vm, nic }: Member, ipv6: boolean): boolean {
  const stackType = nic?.stackType ?? "IPV4_ONLY";
  return vm.status === "RUNNING" && stackType !== (ipv6 ? "IPV4_ONLY" : "IPV6_ONLY");
}
