import { type IpRange, overlaps } from "../../runtime/ip-range.ts";
import { grouped } from "../../runtime/collections.ts";

/** Ranges of one size overlap only if they are equal, so replacing many Nodes need not compare all pairs of them. */
export function overlapTest(ranges: readonly IpRange[]): (range: IpRange) => boolean {
  const texts = new Set(ranges.map(({ text }) => text));
  const bySize = [...grouped(ranges.map((range): [number, IpRange] => [range.prefixLength, range]))];
  return (range) =>
    texts.has(range.text) ||
    bySize.some(([size, group]) => size !== range.prefixLength && group.some((other) => overlaps(other, range)));
}
