import { type IpFamily, parseCidr } from "../runtime/cidr.ts";
import type { PodNetwork } from "../config/pod-network.ts";
import { podIpv6RangeOf, withPrefixLength } from "./addresses.ts";
import type { Vm } from "./vm.ts";

export interface AliasPolicy {
  readonly families: readonly IpFamily[];
  readonly rangeName: string | undefined;
}

export type AliasCidrs =
  { readonly cidrs: readonly string[] } | { readonly cidrs?: undefined; readonly problem: string };

/** The Services' ranges give the cluster's families and their order; failing those, the Pods' do. */
export function aliasPolicyOf({ serviceCidrs, clusterCidrs }: PodNetwork, rangeName: string | undefined): AliasPolicy {
  return { families: (serviceCidrs.length > 0 ? serviceCidrs : clusterCidrs).map(({ family }) => family), rangeName };
}

/** All families or none, as a Node's pod CIDRs can be set only once. */
export function podCidrsOfVm(vm: Vm, { families, rangeName }: AliasPolicy): AliasCidrs {
  const [nic] = vm.nics;
  const alias = nic?.aliasRanges.find((range) => rangeName === undefined || range.rangeName === rangeName);
  const ranges = {
    4: alias && parseCidr(withPrefixLength(alias.cidr))?.text,
    6: nic && podIpv6RangeOf(nic),
  };
  const missing = families.find((family) => !ranges[family]);
  if (missing === undefined) return { cidrs: families.flatMap((family) => ranges[family] ?? []) };
  const problem =
    missing === 6
      ? `VM ${vm.name} has no IPv6 address on nic0. Give it a dual-stack or IPv6 interface.`
      : `VM ${vm.name} has no alias IP range${rangeName ? ` from the secondary range ${rangeName}` : ""} on nic0. Add one, or use --cidr-allocator-type=RangeAllocator.`;
  return { problem };
}
