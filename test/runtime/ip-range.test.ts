import { BlockList } from "node:net";
import fc from "fast-check";
import { expect, test } from "vitest";
import { contains, formatRange, overlaps, parseRange, sizeOf } from "../../src/runtime/ip-range.ts";

const range = (text: string) => parseRange(text)!;
const anyRange = fc
  .oneof(fc.tuple(fc.ipV4(), fc.nat(32)), fc.tuple(fc.ipV6(), fc.nat(128)))
  .map(([address, length]) => range(`${address}/${length}`))
  .filter(Boolean);
// From a small space, so that two of them often meet.
const nearRange = fc
  .tuple(fc.boolean(), fc.nat(255), fc.nat(8))
  .map(([v6, last, bits]) => range(v6 ? `fd00::${last.toString(16)}/${128 - bits}` : `10.0.0.${last}/${32 - bits}`));

test.each([
  ["0.0.0.0/0", 0n, 2n ** 32n - 1n],
  ["10.0.1.7/24", 0x0a000100n, 0x0a0001ffn],
  ["::/0", 0n, 2n ** 128n - 1n],
  ["fd00::/112", 0xfdn << 120n, (0xfdn << 120n) + 0xffffn],
])("%s has the right ends", (text, first, last) => expect(parseRange(text)).toMatchObject({ first, last }));

test("a range is aligned to its size, and its numbers give its text back", () => {
  fc.assert(
    fc.property(anyRange, ({ family, first, last, prefixLength, text }) => {
      const size = sizeOf(family, prefixLength);
      expect([first % size, last - first + 1n]).toEqual([0n, size]);
      expect(formatRange(family, first, prefixLength)).toBe(text);
    }),
    { numRuns: 1000 },
  );
});

test("containment and overlap agree with Node's own subnet check", () => {
  const inside = (outer, inner) => {
    const list = new BlockList();
    list.addSubnet(outer.address, outer.prefixLength, outer.family === 4 ? "ipv4" : "ipv6");
    return outer.prefixLength <= inner.prefixLength && list.check(inner.address, inner.family === 4 ? "ipv4" : "ipv6");
  };
  fc.assert(
    fc.property(nearRange, nearRange, (a, b) => {
      expect([contains(a, b), overlaps(a, b)]).toEqual([inside(a, b), inside(a, b) || inside(b, a)]);
    }),
    { numRuns: 1000 },
  );
});

test("ranges of two families never meet, though their numbers do", () => {
  const [all, some] = [range("::/0"), range("10.0.0.0/8")];
  expect([overlaps(all, some), contains(all, some)]).toEqual([false, false]);
});
