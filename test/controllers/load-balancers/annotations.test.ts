import fc from "fast-check";
import { expect, test } from "vitest";
import { misspeltKeysIn, ServiceAnnotation } from "../../../src/controllers/load-balancers/annotations.ts";
import { closingSteps } from "../../../src/controllers/load-balancers/plan/closing.ts";
import { contains, parseRange } from "../../../src/runtime/ip-range.ts";

const { type, oldType, sourceRanges, globalAccess, internalSubnet } = ServiceAnnotation;

test.for([
  ["cloud.google.com/load-balancer-source-ranges", sourceRanges],
  ["service.kubernetes.io/load-balancer-source-ranges", sourceRanges],
  ["loadBalancerSourceRanges", sourceRanges],
  ["service.beta.kubernetes.io/gcp-load-balancer-type", type],
  ["service.beta.kubernetes.io/gce-load-balancer-internal", type],
  ["networking.gke.io/Load-Balancer-Type", type],
  ["networking.gke.io/lb-type", type],
  ["networking.gke.io.load-balancer-type", type],
  ["networking.gek.io/loadbalancer-type", type],
  ["cloud.google.com/internal-load-balancer-allow-global-access", globalAccess],
  ["cloud.google.com/internal-load-balancer-subnet", internalSubnet],
])("%s stands for %s", ([key, meant]) => {
  expect(misspeltKeysIn({ [key]: "Internal" })).toEqual([{ key, meant }]);
});

test.for([
  "service.beta.kubernetes.io/aws-load-balancer-type",
  "service.beta.kubernetes.io/aws-load-balancer-scheme",
  "service.beta.kubernetes.io/azure-load-balancer-internal",
  "service.beta.kubernetes.io/do-loadbalancer-type",
  "service.beta.kubernetes.io/openstack-internal-load-balancer",
  "service.beta.kubernetes.io/oci-load-balancer-internal",
  "service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type",
  "oci.oraclecloud.com/load-balancer-type",
  "load-balancer.hetzner.cloud/type",
  "cloud.google.com/neg",
  "cloud.google.com/load-balancer-neg",
  "cloud.google.com/backend-config",
  "networking.gke.io/weighted-load-balancing",
  "service.kubernetes.io/backend-service",
  "nginx.ingress.kubernetes.io/whitelist-source-range",
])("%s is somebody's real key", (key) => {
  expect(misspeltKeysIn({ [key]: "internal" })).toEqual([]);
});

test("any one slip in a restricting key is noticed", () => {
  const keys = fc.constantFrom(type, oldType, sourceRanges);
  fc.assert(
    fc.property(
      keys,
      fc.nat(),
      fc.constantFrom("", "x", "-", "_", "Q", "."),
      fc.nat(1),
      (key, at, letter, replaced) => {
        const index = at % key.length;
        const typed = key.slice(0, index) + letter + key.slice(index + replaced);
        fc.pre(typed !== key);
        expect(misspeltKeysIn({ [typed]: "Internal" })).toEqual([{ key: typed, meant: key === oldType ? type : key }]);
      },
    ),
    { numRuns: 3000 },
  );
});

test("after closing, a firewall rule admits only the Service's sources, and a pure widening is left for later", () => {
  const range = fc
    .tuple(fc.nat(3), fc.integer({ min: 0, max: 9 }))
    .map(([a, length]) => parseRange(`${a * 64}.0.0.0/${length}`)!);
  const ranges = fc.array(range, { minLength: 1, maxLength: 4 });
  fc.assert(
    fc.property(ranges, ranges, (actual, wanted) => {
      const texts = (all) => all.map(({ text }) => text);
      const firewall = { sourceRanges: texts(actual), allowed: [{ IPProtocol: "tcp", ports: ["80"] }] };
      const close = (mayReplace) =>
        closingSteps("f", firewall, [{ protocol: "TCP", port: 80 }], {
          ranges: texts(wanted),
          reading: "whole",
          mayReplace,
        });
      const within = (outers, inner) => outers.some((outer) => contains(outer, inner));
      const admitted = actual.every((inner) => within(wanted, inner));
      expect(close(true).map(({ body }) => body.sourceRanges)).toEqual(admitted ? [] : [texts(wanted)]);
      // Where the new sources may be meant for another IP, exactly those that both lists admit are left.
      const closed = { ...firewall, disabled: false, ...close(false)[0]?.body };
      const left = closed.disabled ? [] : closed.sourceRanges.map((text) => parseRange(text));
      for (const each of [...actual, ...wanted]) {
        expect(within(left, each)).toBe(within(actual, each) && within(wanted, each));
      }
    }),
  );
});
