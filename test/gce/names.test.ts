import fc from "fast-check";
import { expect, test } from "vitest";
import {
  parseProviderId,
  parseResourcePath,
  projectPath,
  providerIdOf,
  regionOf,
  vmPath,
} from "../../src/gce/names.ts";

test("a VM survives the trip through its providerID and its URL", () => {
  const vms = fc.record({
    project: fc.constantFrom("shop", "example.com:shop", "123456"),
    zone: fc.constantFrom("us-central1-a", "us-central1-ai1a"),
    name: fc.stringMatching(/^[a-z][-a-z0-9]{0,20}[a-z0-9]$/),
  });
  fc.assert(
    fc.property(vms, (vm) => {
      expect(parseProviderId(providerIdOf(vm))).toEqual(vm);
      expect(parseResourcePath(`https://host/compute/v1/${vmPath(vm)}`)).toMatchObject({ ...vm });
      expect(regionOf(vm.zone)).toBe("us-central1");
    }),
  );
});

test("any text stays one part of a path", () => {
  fc.assert(
    fc.property(fc.string(), (text) => {
      expect(projectPath("p", text).split(/[/?#]/).map(decodeURIComponent)).toEqual(["projects", "p", text]);
    }),
  );
});

test.each(["", "aws:///z-a/i", "gce://p/z-a", "gce://p/z-a/n/x", "gce:///z-a/n", "gce://p/z-a/..", "gce://p/z-a/n\n"])(
  "%j is not a providerID",
  (text) => expect(parseProviderId(text)).toBeUndefined(),
);
