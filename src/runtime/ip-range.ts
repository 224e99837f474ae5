import ipaddr from "ipaddr.js";
import { ADDRESS_BITS, type Cidr, type IpFamily, parseCidr } from "./cidr.ts";

/** A CIDR as numbers, for arithmetic. */
export interface IpRange extends Cidr {
  readonly first: bigint;
  readonly last: bigint;
}

export function rangeOf(cidr: Cidr): IpRange {
  const bytes = ipaddr.parse(cidr.address).toByteArray();
  const first = BigInt(`0x${Buffer.from(bytes).toString("hex")}`);
  return { ...cidr, first, last: first + sizeOf(cidr.family, cidr.prefixLength) - 1n };
}

export function parseRange(text: string): IpRange | undefined {
  const cidr = parseCidr(text);
  return cidr && rangeOf(cidr);
}

export function sizeOf(family: IpFamily, prefixLength: number): bigint {
  return 1n << BigInt(ADDRESS_BITS[family] - prefixLength);
}

export function formatRange(family: IpFamily, first: bigint, prefixLength: number): string {
  const bytes = Buffer.from(first.toString(16).padStart(ADDRESS_BITS[family] / 4, "0"), "hex");
  return `${ipaddr.fromByteArray([...bytes]).toString()}/${prefixLength}`;
}

export function overlaps(a: IpRange, b: IpRange): boolean {
  return a.family === b.family && a.first <= b.last && b.first <= a.last;
}

export function contains(outer: IpRange, inner: IpRange): boolean {
  return outer.family === inner.family && outer.first <= inner.first && inner.last <= outer.last;
}
