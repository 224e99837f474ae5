import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalIp, ipFamily, parseCidr } from "../../src/runtime/cidr.ts";

test.each([
  ["10.0.0.1", "10.0.0.1", 4],
  ["2600:1900:4000:0ABC:0:0:0:0", "2600:1900:4000:abc::", 6],
  ["1:0:0:2:0:0:0:3", "1:0:0:2::3", 6],
  ["1:2:3:0:5:6:7:8", "1:2:3:0:5:6:7:8", 6],
  ["::ffff:10.0.0.1", "10.0.0.1", 4],
])("%s is spelt %s", (text, canonical, family) => {
  expect([canonicalIp(text), ipFamily(text)]).toEqual([canonical, family]);
});

test.each(["", "10.1", "010.0.0.1", "0x7f.0.0.1", "167772161", "fe80::1%eth0", "10.0.0.1/32"])(
  "%j is not an address",
  (text) => {
    expect([canonicalIp(text), ipFamily(text)]).toEqual([undefined, undefined]);
  },
);

test("a CIDR loses its host bits", () => {
  expect(parseCidr("10.5.1.2/14")).toEqual({ text: "10.4.0.0/14", family: 4, address: "10.4.0.0", prefixLength: 14 });
  expect(parseCidr("FD00:0:0:1::5/56")?.text).toBe("fd00::/56");
});

test.each(["10.0.0.0", "10.0.0.0/33", "10.0.0.0/08", "10/8", "::/129", "::ffff:10.0.0.0/104", "/8"])(
  "%j is not a CIDR",
  (text) => expect(parseCidr(text)).toBeUndefined(),
);

test("any text is refused or gives a CIDR that reads back as itself", () => {
  const host = fc.oneof(fc.ipV4(), fc.ipV4Extended(), fc.ipV6(), fc.string());
  fc.assert(
    fc.property(host, fc.nat(130), (address, length) => {
      const cidr = parseCidr(`${address}/${length}`);
      if (cidr) expect(parseCidr(cidr.text)).toEqual(cidr);
    }),
    { numRuns: 1000 },
  );
});
