import { canonicalIp, type IpFamily } from "../../runtime/cidr.ts";
import { mayBeSameProject, parseResourcePath, providerIdOf, type VmRef } from "../../gce/names.ts";
import type { Network } from "../../gce/network.ts";
import type { Nic } from "../../fleet/vm.ts";
import type { Reading } from "../../fleet/zone-reader.ts";

/** A VM by name, or an address in its canonical form. */
export type NextHop = VmRef | { readonly ip: string };

/** How a Node's VM is joined to the cluster's network. */
export type Attachment =
  | { readonly kind: "unread" | "gone" }
  | { readonly kind: "outside"; readonly network: string }
  | {
      readonly kind: "inside";
      /** A route can name only a VM of the network's own project, which on a Shared VPC it is not. */
      readonly nameable: boolean;
      readonly ips: Readonly<Record<IpFamily, string | undefined>>;
    };

// Each plan covers every Node, and an unchanged VM keeps its objects, so its addresses are parsed once.
const parsed = new WeakMap<Nic, Record<IpFamily, string | undefined>>();

export function attachmentOf(reading: Reading | undefined, network: Network | undefined): Attachment {
  if (reading === undefined || network === undefined) return { kind: "unread" };
  if (reading.kind === "gone") return { kind: "gone" };
  const nic = reading.vm.nics.find((candidate) => isIn(candidate, network));
  if (nic === undefined) return { kind: "outside", network: network.path };
  const ips = parsed.get(nic) ?? { 4: canonicalIp(nic.internalIpv4 ?? ""), 6: canonicalIp(nic.ipv6 ?? "") };
  parsed.set(nic, ips);
  return { kind: "inside", nameable: reading.vm.project === network.project, ips };
}

/** The next hop for a new route to this VM, or why there can be none. */
export function nextHopFor(
  vm: VmRef,
  attachment: Attachment,
  family: IpFamily,
): NextHop | { readonly problem: string } {
  if (attachment.kind === "outside") {
    return {
      problem: `VM ${vm.name} has no interface in the network ${attachment.network}, so no route can lead to it. Recreate it there, or correct network-name and network-project-id in gce.conf.`,
    };
  }
  if (attachment.kind !== "inside") return { problem: `VM ${vm.name} was not found, so no route can lead to it.` };
  if (attachment.nameable) return vm;
  const ip = attachment.ips[family];
  if (ip !== undefined) return { ip };
  return {
    problem: `VM ${vm.name} has no IPv${family} address in the Shared VPC, which a route to its IPv${family} pod CIDR needs. Make its interface dual-stack.`,
  };
}

/** Whether an existing route's next hop is this VM. Only a reading of the VM can tell that of an address. */
export function leadsTo(hop: NextHop, vm: VmRef, attachment: Attachment): "yes" | "no" | "unknown" {
  if (attachment.kind === "outside") return "no";
  if (!("ip" in hop)) return sameVm(hop, vm) ? "yes" : "no";
  if (attachment.kind !== "inside") return "unknown";
  return hop.ip === attachment.ips[4] || hop.ip === attachment.ips[6] ? "yes" : "no";
}

export function describeHop(hop: NextHop): string {
  return "ip" in hop ? hop.ip : providerIdOf(hop);
}

function isIn(nic: Nic, network: Network): boolean {
  const { project, name } = parseResourcePath(nic.network ?? "");
  return name === network.name && mayBeSameProject(project, network.project);
}

/** By VM and never by Node name, which may be an FQDN. */
function sameVm(a: VmRef, b: VmRef): boolean {
  return a.name === b.name && a.zone === b.zone && mayBeSameProject(a.project, b.project);
}
