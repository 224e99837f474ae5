import fc from "fast-check";
import { expect, test } from "vitest";
import { addressesOf, parseNodeIps } from "../../src/fleet/addresses.ts";
import { parseVm } from "../../src/fleet/vm.ts";

const VM = { id: "1", name: "a", status: "RUNNING", machineType: "t" };

test("a VM with fields of any type is refused or has addresses that are text", () => {
  const odd = fc.jsonValue({ maxDepth: 2 });
  const nic = fc.dictionary(fc.constantFrom("name", "networkIP", "accessConfigs", "ipv6Address", "aliasIpRanges"), odd);
  const fields = fc.record({ hostname: odd, networkInterfaces: fc.array(fc.oneof(nic, odd)) }, { requiredKeys: [] });
  fc.assert(
    fc.property(fields, (more) => {
      const nics = parseVm("p", "z-a", { ...VM, ...more })?.nics ?? [];
      return addressesOf(nics, undefined).every(({ address }) => typeof address === "string");
    }),
  );
});

test("any uint64 id is kept exactly, and a numeric one is refused", () => {
  fc.assert(
    fc.property(fc.bigInt(0n, 2n ** 64n - 1n), (id) => {
      expect(parseVm("p", "z-a", { ...VM, id: String(id) })?.id).toBe(String(id));
      expect(parseVm("p", "z-a", { ...VM, id: Number(id) })).toBeUndefined();
    }),
  );
});

test("interfaces come out in one order, however they arrive", () => {
  const names = ["nic0", "nic2", "nic10", "nic0.7"];
  fc.assert(
    fc.property(fc.shuffledSubarray(names, { minLength: 4 }), (shuffled) => {
      const networkInterfaces = shuffled.map((name) => ({ name }));
      expect(parseVm("p", "z-a", { ...VM, networkInterfaces })?.nics.map(({ name }) => name)).toEqual(names);
    }),
  );
});

test("a node IP is one address, or one of each family", () => {
  fc.assert(
    fc.property(
      fc.ipV4().filter((ip) => ip !== "0.0.0.0"),
      (ip) => {
        expect(parseNodeIps(`${ip},2001:db8:0:0:0:0:0:1`)).toEqual([ip, "2001:db8::1"]);
        expect([parseNodeIps(`${ip},${ip}`), parseNodeIps(`${ip},`)]).toEqual([undefined, undefined]);
      },
    ),
  );
});
