import type { Instance } from "./instance.ts";
import { resourceAt } from "./links.ts";
import type { ResourceStore } from "./collection.ts";
import type { Resource } from "./resource.ts";

/** The real API shows a group's `instances` only through `listInstances`. */
export interface UnmanagedGroup extends Resource {
  readonly instances?: readonly string[] | undefined;
  readonly network?: string | undefined;
  /** Absent on a legacy network. */
  readonly subnetwork?: string | undefined;
}

export function hasNetwork({ network, subnetwork }: UnmanagedGroup): boolean {
  return network !== undefined || subnetwork !== undefined;
}

/** A group takes the network and subnetwork of its first VM, and keeps them after that VM has left. */
export function fixedByFirstVm(project: ResourceStore, group: UnmanagedGroup): UnmanagedGroup {
  if (group.subnetwork !== undefined) return group;
  const nic = resourceAt<Instance>({ find: () => project }, group.instances?.[0])?.networkInterfaces?.[0];
  return nic ? { ...group, network: group.network ?? nic.network, subnetwork: nic.subnetwork } : group;
}
