import { isIPv6 } from "node:net";
import ipaddr from "ipaddr.js";
import { memoize } from "../memoize.ts";

let lastPrefix = 0;

/** A `/64` that no other subnetwork has. Compute writes every group of an IPv6 address out, zeros included. */
export function newIpv6Prefix(accessType: "INTERNAL" | "EXTERNAL"): string {
  return `${accessType === "INTERNAL" ? "fd20:0" : "2600:1900"}:0:${(++lastPrefix).toString(16)}:0:0:0:0/64`;
}

/** The first address of the `/96` with this number in a subnetwork's `/64`. */
export function ipv6RangeIn(prefix: string, index: number): string {
  const { parts } = ipaddr.IPv6.parseCIDR(prefix)[0];
  return new ipaddr.IPv6([...parts.slice(0, 4), index >>> 16, index & 0xffff, 0, 0]).toNormalizedString();
}

export function isIpv6(ip: string | undefined): boolean {
  return ip?.includes(":") === true;
}

const firstOf96 = memoize((text) => {
  const [address = ""] = text.split("/");
  if (!isIPv6(address)) return text;
  return new ipaddr.IPv6([...ipaddr.IPv6.parse(address).parts.slice(0, 6), 0, 0]).toNormalizedString();
});

/**
 * One spelling for everything that a forwarding rule owns: an IPv4 address as it is, and for IPv6 the first
 * address of the `/96`, with no suffix.
 */
export function frontendIp(ip: string): string {
  return isIpv6(ip) ? firstOf96(ip) : ip;
}
