import { canonicalIp, parseCidr } from "../runtime/cidr.ts";
import { contains, parseRange } from "../runtime/ip-range.ts";
import type { NodeAddress } from "./node-address.ts";
import type { Nic } from "./vm.ts";

const POD_IPV6_PREFIX_LENGTH = 112;

/** A Node's addresses, NIC by NIC. Host names and addresses of the preferred IP family come before the others. */
export function addressesOf(nics: readonly Nic[], stackType: string | undefined, hostname?: string): NodeAddress[] {
  const entries = (type: NodeAddress["type"], ...values: (string | undefined)[]): NodeAddress[] =>
    values.flatMap((address) => (address ? { type, address } : []));
  const all = [
    ...nics.flatMap((nic) => [
      ...entries("InternalIP", nic.internalIpv4),
      ...entries("ExternalIP", ...nic.externalIpv4s),
      // An external IPv6 address is typed as internal too: it is the one on the interface.
      ...entries("InternalIP", nic.ipv6),
    ]),
    ...entries("InternalDNS", hostname),
    ...entries("Hostname", hostname),
  ];
  const preferred = ({ type, address }: NodeAddress): boolean =>
    !type.endsWith("IP") || address.includes(":") === (stackType === "IPV6");
  return [...all.filter(preferred), ...all.filter((entry) => !preferred(entry))];
}

/** The NICs' IPs in canonical form, since Compute does not compress IPv6 addresses. */
export function ipsOf(nics: readonly Nic[]): string[] {
  return addressesOf(nics, undefined).flatMap(({ address }) => canonicalIp(address) ?? []);
}

/** The part of a NIC's IPv6 range that is for pods. */
export function podIpv6RangeOf({ ipv6 }: Nic): string | undefined {
  return ipv6 && parseCidr(`${ipv6}/${POD_IPV6_PREFIX_LENGTH}`)?.text;
}

export function aliasRangesOf(nics: readonly Nic[]): string[] {
  return nics.flatMap((nic) => [...nic.aliasRanges.map(({ cidr }) => cidr), podIpv6RangeOf(nic) ?? []].flat());
}

/** Whether one of the VM's alias ranges routes this pod CIDR. */
export function isAliased(nics: readonly Nic[], podCidr: string): boolean {
  const range = parseRange(podCidr);
  const aliases = aliasRangesOf(nics).flatMap((text) => parseRange(withPrefixLength(text)) ?? []);
  return range !== undefined && aliases.some((alias) => contains(alias, range));
}

/** An alias range may be a single address. */
export function withPrefixLength(alias: string): string {
  return alias.includes("/") ? alias : `${alias}/32`;
}

/** Parses a kubelet's `--node-ip`: one address, or one of each family. Undefined when it is invalid. */
export function parseNodeIps(text: string): string[] | undefined {
  const parts = text.split(",");
  const ips = parts.flatMap((part) => canonicalIp(part) ?? []);
  if (ips.length !== parts.length) return undefined;
  if (ips.length === 1) return ips;
  const families = new Set(ips.map((ip) => ip.includes(":")));
  return ips.length === 2 && families.size === 2 && !ips.includes("0.0.0.0") && !ips.includes("::") ? ips : undefined;
}
