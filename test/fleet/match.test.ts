import fc from "fast-check";
import { expect, test } from "vitest";
import { chooseVm, dnsNameOfProject, parseNodeName } from "../../src/fleet/match.ts";
import { aNic, aVm } from "../controllers/node/examples.ts";

const found = (zone: string, internalIpv4: string) =>
  ({ kind: "found", startedAt: 0, vm: aVm({ zone, nics: [aNic({ internalIpv4 })] }) }) as const;
const [a, b, c] = [found("z-a", "10.0.0.1"), found("z-b", "10.0.0.2"), found("z-c", "10.0.0.2")];

test.for([
  ["vm", "bare"],
  ["vm.corp.example", "custom"],
  ["vm.ec2.internal", "custom"],
  ["vm.c.shop.internal.example", "custom"],
])("%s is a %s name, with no zone or project", ([name, form]) => {
  expect(parseNodeName(name!)).toEqual({ firstLabel: "vm", form });
});

test("an internal DNS name gives back its VM, zone and project", () => {
  const label = fc.stringMatching(/^[a-z][-a-z0-9]{0,8}[a-z0-9]$/);
  const projects = fc.oneof(
    label,
    label.map((id) => `example.com:${id}`),
  );
  const zones = fc.constantFrom(undefined, "us-central1-c", "us-central1-ai1a");
  fc.assert(
    fc.property(label, zones, projects, (firstLabel, zone, project) => {
      const dnsProject = dnsNameOfProject(project);
      const name = [firstLabel, zone, "c", dnsProject, "internal"].filter(Boolean).join(".");
      expect(parseNodeName(name)).toEqual({ firstLabel, form: "internal", zone, dnsProject });
    }),
  );
});

test.for<[string, object, any, object]>([
  ["a stale label does not rule out a sole VM", { zoneLabel: "z-b" }, [a], { found: a, by: "name" }],
  ["a label decides", { zoneLabel: "z-b" }, [a, b], { found: b }],
  ["an address beats a label", { zoneLabel: "z-b", nodeIps: ["10.0.0.1"] }, [a, b], { found: a }],
  ["one reported address is enough", { reportedIps: ["10.9.9.9", "10.0.0.2"] }, [a, b], { found: b }],
  ["every node IP is needed", { nodeIps: ["10.0.0.1", "fd00::1"] }, [a], { kind: "contradicted" }],
  ["a shared address decides nothing", { nodeIps: ["10.0.0.2"] }, [a, b, c], { kind: "ambiguous", candidates: [b, c] }],
  ["a name alone decides nothing", {}, [a, b], { kind: "ambiguous" }],
])("%s", ([, claims, candidates, match]) => {
  expect(chooseVm({ name: "worker", ...claims }, candidates)).toMatchObject(match);
});

test("the choice never depends on the order of the VMs, or contradicts the node IP", () => {
  const claims = fc.record({
    name: fc.constant("worker"),
    zoneLabel: fc.constantFrom(undefined, "z-a", "z-b"),
    nodeIps: fc.subarray(["10.0.0.1", "10.0.0.2", "10.9.9.9"], { maxLength: 1 }),
  });
  fc.assert(
    fc.property(claims, fc.shuffledSubarray([a, b, c], { minLength: 1 }), (node, vms) => {
      const [one, other] = [vms, [...vms].reverse()].map((order: any) => {
        const match = chooseVm(node, order);
        return match.kind === "matched" ? match.found.vm : undefined;
      });
      expect(one).toBe(other);
      if (one && node.nodeIps[0]) expect(one.nics[0]?.internalIpv4).toBe(node.nodeIps[0]);
    }),
  );
});
