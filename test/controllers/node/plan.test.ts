import fc from "fast-check";
import { expect, test } from "vitest";
import { wantedAddresses } from "../../../src/controllers/node/addresses.ts";
import { hasWrites, planNode } from "../../../src/controllers/node/plan.ts";
import { Annotation, Label, TaintKey } from "../../../src/kube/well-known.ts";
import { aNic, aNode, aVm } from "./examples.ts";

const policy = { stackType: undefined, allocator: undefined };
const taint = (key: string) => ({ key, effect: "NoSchedule" });
const alias = (cidr: string) => aNic({ aliasRanges: [{ cidr, rangeName: undefined }] });
const merged = (old, changes) =>
  Object.fromEntries(Object.entries({ ...old, ...changes }).filter(([, value]) => value !== null));
const applied = (node, { addresses = node.addresses, patch = {} }: any) => ({
  ...node,
  addresses,
  labels: merged(node.labels, patch.labels),
  annotations: merged(node.annotations, patch.annotations),
  providerId: patch.spec?.providerID ?? node.providerId,
  taints: patch.spec?.taints ?? node.taints,
});
const joining = aNode({ taints: [taint(TaintKey.uninitialized)] });
const running = applied(joining, planNode(joining, aVm(), policy));

const optional = <T>(...values: T[]) => fc.constantFrom<T | undefined>(undefined, ...values);
const sparse = (model) => fc.record(model, { requiredKeys: [] }) as fc.Arbitrary<any>;
const nodes = sparse({
  providerId: fc.constant("gce://shop/us-central1-a/worker"),
  taints: fc.shuffledSubarray([...Object.values(TaintKey), "theirs"].map(taint)),
  labels: fc.dictionary(fc.constantFrom(...Object.values(Label)), fc.constantFrom("old", "spot")),
  annotations: sparse({
    [Annotation.instanceId]: fc.constantFrom("1", "2"),
    [Annotation.providedNodeIp]: fc.constantFrom("10.0.0.2", "fd00::2,10.0.0.2", "10.9.9.9", ""),
  }),
  podCidrs: fc.subarray(["10.4.1.0/24", "fd00::/112"]),
  addresses: fc.shuffledSubarray(["Hostname", "InternalIP", "InternalDNS"].map((type) => ({ type, address: "old" }))),
}).map(aNode);
const vms = sparse({
  status: fc.constantFrom("STAGING", "TERMINATED"),
  provisioningModel: optional("spot", "preemptible"),
  nics: fc.subarray([
    alias("10.4.1.0/24"),
    alias("10.4.2.0/24"),
    aNic({ ipv6: "fd00:0:0:0:0:0:0:2", externalIpv4s: ["203.0.113.2"] }),
  ]),
}).map(aVm);
const policies = fc.record({
  stackType: optional("IPV6"),
  allocator: optional<any>("CloudAllocator", "RangeAllocator"),
});

function always(check: (before, after, vm, policy) => void) {
  const property = fc.property(nodes, vms, policies, (node, vm, rules) => {
    check(node, applied(node, planNode(node, vm, rules)), vm, rules);
  });
  fc.assert(property, { numRuns: 1000 });
}

test("applying a plan and planning again gives no write", () =>
  always((_, after, vm, rules) => expect(hasWrites(planNode(after, vm, rules))).toBe(false)));

test("a plan keeps a providerID and other writers' taints", () =>
  always((before, after) => {
    const theirs = ({ taints }) => taints.filter(({ key }) => key === "theirs" || key === TaintKey.shutdown);
    expect(theirs(after)).toEqual(theirs(before));
    if (before.providerId) expect(after.providerId).toBe(before.providerId);
  }));

test("the taint goes only with a providerID, an internal address and the VM's zone", () =>
  always((before, after, vm) => {
    const tainted = ({ taints }) => taints.some(({ key }) => key === TaintKey.uninitialized);
    if (!tainted(before)) return;
    if (tainted(after)) return void expect(after).toEqual(before);
    expect(after.providerId).toBe("gce://shop/us-central1-a/worker");
    expect(after.labels[Label.zone]).toBe(vm.zone);
    expect(after.addresses).toContainEqual({ type: "InternalIP", address: "10.0.0.2" });
  }));

test("a running Node's zone label is never changed", () => {
  const node = { ...running, labels: { ...running.labels, [Label.zone]: "rack-7" } };
  expect(hasWrites(planNode(node, aVm(), policy))).toBe(false);
});

test("a replacement that has not booted leaves the old id in place", () => {
  expect(planNode(running, aVm({ id: "2", status: "STAGING" }), policy)).toEqual({ purpose: "replace" });
});

test.for<[any, string, boolean]>([
  ["CloudAllocator", "10.4.2.0/28", true],
  ["CloudAllocator", "10.4.1.0/24", false],
  ["RangeAllocator", "10.4.2.0/24", false],
  [undefined, "10.4.2.0/24", true],
  [undefined, "10.4.2.0/28", false],
])("with allocator %s, a replacement with range %s strands 10.4.1.0/24: %s", ([allocator, range, stranded]) => {
  const node = { ...running, podCidrs: ["10.4.1.0/24"] };
  const { patch } = planNode(node, aVm({ id: "2", nics: [alias(range)] }), { ...policy, allocator });
  expect(patch?.spec?.taints).toEqual(stranded ? [taint(TaintKey.podCidrMismatch)] : undefined);
});

test.for([
  ["", "InvalidNodeIP"],
  ["10.0.0.2,10.0.0.3", "InvalidNodeIP"],
  ["10.0.0.2, fd00::2", "InvalidNodeIP"],
  ["10.0.0.2,::", "InvalidNodeIP"],
  ["10.0.0.2,fd00::2", "NodeIPMismatch"],
])("the node IP '%s' is refused as %s", ([value, reason]) => {
  const node = aNode({ annotations: { [Annotation.providedNodeIp]: value } });
  expect(wantedAddresses(node, aVm(), undefined)).toMatchObject({ reason });
});

test("an IPv6 cluster lists IPv6 first, and only a Node's Hostname is kept", () => {
  const node = aNode({ addresses: ["InternalDNS", "Hostname"].map((type) => ({ type, address: "worker" })) });
  expect(wantedAddresses(node, aVm({ nics: [aNic({ ipv6: "fd00::2" })] }), "IPV6")).toEqual([
    { type: "InternalIP", address: "fd00::2" },
    { type: "InternalIP", address: "10.0.0.2" },
    { type: "Hostname", address: "worker" },
  ]);
});
