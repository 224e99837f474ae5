import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

export type IpFamily = 4 | 6;

export interface Cidr {
  /** The canonical form, with the host bits cleared: `10.4.0.0/14`. */
  readonly text: string;
  readonly family: IpFamily;
  /** The first address of the range. */
  readonly address: string;
  readonly prefixLength: number;
}

export const ADDRESS_BITS: Readonly<Record<IpFamily, number>> = { 4: 32, 6: 128 };

/** One spelling for each address, so that text can be compared. IPv4-mapped ones become IPv4. */
export function canonicalIp(text: string): string | undefined {
  // ipaddr.js alone would accept "10.1", octal and hex. It and `isIP` accept a zone (%eth0); Kubernetes does not.
  if (isIP(text) === 0 || text.includes("%")) return undefined;
  return ipaddr.process(text).toString();
}

export function ipFamily(text: string): IpFamily | undefined {
  const address = canonicalIp(text);
  if (address === undefined) return undefined;
  return address.includes(":") ? 6 : 4;
}

/** Reads `ADDRESS/LENGTH`. Host bits are cleared, as Kubernetes clears them. */
export function parseCidr(text: string): Cidr | undefined {
  const [, host = "", length] = /^([^/]+)\/(0|[1-9]\d{0,2})$/.exec(text) ?? [];
  const family = ipFamily(host);
  const prefixLength = Number(length);
  // The families differ for an IPv4-mapped address, whose length could count the bits of either.
  if (family === undefined || family !== isIP(host) || prefixLength > ADDRESS_BITS[family]) return undefined;
  const address = (family === 4 ? ipaddr.IPv4 : ipaddr.IPv6).networkAddressFromCIDR(text).toString();
  return { text: `${address}/${prefixLength}`, family, address, prefixLength };
}

/** Whether a URL's `hostname` is this machine. */
export function isLoopbackHost(hostname: string): boolean {
  const address = canonicalIp(unbracketed(hostname));
  if (address === undefined) return hostname === "localhost";
  return ipaddr.parse(address).range() === "loopback";
}

export function unbracketed(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}
