import type { GceSimulator, VmSpec } from "../sandbox/gce/simulator.ts";

export const SERVICE_RANGES = "10.96.0.0/16,fd00:96::/112";
/** The VMs and the internal IPs are in the first. External IPv6 ranges come from the second. */
export const SUBNETS = { Internal: "inner", External: "outer" } as const;

export function addSubnets({ project, region }: GceSimulator): void {
  project.addSubnetwork({ name: SUBNETS.Internal, region, ipCidrRange: "10.20.0.0/20", ipv6AccessType: "INTERNAL" });
  project.addSubnetwork({ name: SUBNETS.External, region, ipCidrRange: "10.21.0.0/20", ipv6AccessType: "EXTERNAL" });
}

export function dualStack({ project, region }: GceSimulator): Pick<VmSpec, "networkInterfaces"> {
  const subnetwork = project.link(`regions/${region}/subnetworks/${SUBNETS.Internal}`);
  return { networkInterfaces: [{ subnetwork, stackType: "IPV4_IPV6" }] };
}
