import fc from "fast-check";
import { expect, test } from "vitest";
import { ownershipOf } from "../../src/fleet/ownership.ts";
import { Label } from "../../src/kube/well-known.ts";

const ids = { 1: "shop", 2: "other", 3: undefined };
const rules = { project: "shop", multiProject: false, idOf: (id) => (id in ids ? ids[id] : id) };
const cases: [string | undefined, string, string][] = [
  [undefined, "unidentified", "unidentified"],
  ["gce://shop/z-a/vm", "ours", "ours"],
  ["gce://1/z-a/vm", "ours", "ours"],
  ["gce://2/z-a/vm", "otherProject", "ours"],
  ["gce://shop-2/z-a/vm", "otherProject", "ours"],
  ["gce://3/z-a/vm", "unresolvedProject", "unresolvedProject"],
  ["gce://shop/z-a/vm/", "malformed", "malformed"],
  ["gce:///z-a/vm", "malformed", "malformed"],
  ["aws:///z-a/vm", "otherCloud", "otherCloud"],
];

test.for(cases)("%s is %s, and %s with several projects", ([providerId, alone, several]) => {
  const node = { providerId, labels: { [Label.unmanaged]: "false" } };
  expect(ownershipOf(node, rules).kind).toBe(alone);
  expect(ownershipOf(node, { ...rules, multiProject: true }).kind).toBe(several);
});

test("a project number becomes the project's id", () => {
  expect(ownershipOf({ providerId: "gce://1/z-a/vm", labels: {} }, rules)).toEqual({
    kind: "ours",
    ref: { project: "shop", zone: "z-a", name: "vm" },
  });
});

test("an opt-out label wins over any providerID, in any letter case", () => {
  const providerIds = fc.oneof(fc.string(), fc.constantFrom(...cases.map(([id]) => id)));
  const labels = fc.constantFrom(Label.unmanaged, Label.gkeUnmanaged);
  fc.assert(
    fc.property(providerIds, labels, fc.mixedCase(fc.constant("true")), (providerId, label, value) => {
      expect(ownershipOf({ providerId, labels: { [label]: value } }, rules)).toEqual({ kind: "optedOut", label });
    }),
  );
});
