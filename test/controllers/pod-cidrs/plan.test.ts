import fc from "fast-check";
import { expect, test } from "vitest";
import { planFromAliases, planFromPool, wantsBlocks } from "../../../src/controllers/pod-cidrs/plan.ts";
import { projectNode } from "../../../src/kube/nodes.ts";
import { Annotation } from "../../../src/kube/well-known.ts";

const cidrs = fc.subarray(["10.4.0.0/24", "10.4.1.0/24"], { maxLength: 1 });
const others = fc.subarray(["other"]);
const nodes = fc
  .record({ podCIDRs: cidrs, deleting: fc.boolean(), vmId: fc.constantFrom(undefined, "1", "2") })
  .map(({ podCIDRs, deleting, vmId }) => {
    const annotations = vmId ? { [Annotation.instanceId]: vmId } : undefined;
    const metadata = { name: "node", annotations, deletionTimestamp: deleting ? new Date(0) : undefined };
    return projectNode({ metadata, spec: { podCIDRs } }, undefined, 0);
  });

test("a Node is given an alias range exactly when it has no pod CIDR, stays, and is on that VM", () => {
  fc.assert(
    fc.property(nodes, fc.option(cidrs, { nil: undefined }), (node, ranges) => {
      const vm: any = ranges && { id: "1", nics: [{ name: "nic0", aliasRanges: ranges.map((cidr) => ({ cidr })) }] };
      const plan = planFromAliases(node, vm, [], { families: [4], rangeName: undefined });
      const wants = node.podCidrs.length === 0 && !node.deleting && node.annotations[Annotation.instanceId] !== "2";
      if (!wants || ranges === undefined) expect(plan.kind).toBe("leave");
      else if (ranges.length === 0) expect(plan).toMatchObject({ kind: "blocked", reason: "CIDRNotAvailable" });
      else expect(plan).toEqual({ kind: "assign", cidrs: ranges });
    }),
  );
});

test("a Node that wants blocks gets the pool's offer or a Warning, and any other Node is never written to", () => {
  const ownerships = fc.constantFrom<any>({ kind: "otherCloud" }, { kind: "unidentified" }, { kind: "optedOut" });
  fc.assert(
    fc.property(nodes, ownerships, fc.boolean(), others, (node, ownership, isFull, overlaps) => {
      const offer = isFull ? undefined : ["10.8.0.0/24"];
      const plan = planFromPool(node, ownership, { offer, exhausted: isFull ? "10.8.0.0/16" : undefined, overlaps });
      const overlapping = node.podCidrs.length > 0 && overlaps.length > 0;
      if (wantsBlocks(node, ownership)) {
        expect(plan).toMatchObject(offer ? { cidrs: offer } : { reason: "CIDRNotAvailable" });
      } else expect(plan).toMatchObject(overlapping ? { reason: "CIDROverlap" } : { kind: "leave" });
    }),
  );
});
