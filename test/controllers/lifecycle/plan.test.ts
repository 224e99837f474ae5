import fc from "fast-check";
import { expect, test } from "vitest";
import { judge } from "../../../src/controllers/lifecycle/plan.ts";
import { Annotation, TaintKey } from "../../../src/kube/well-known.ts";

const FIRST_404_AT = 100;
const USUAL = {
  state: "silent",
  renewedAt: 50,
  ready: "True",
  recordedId: "1",
  vmSeen: true,
  tainted: false,
  status: "gone",
  id: "1",
  outOfServiceTaint: false,
  outOfServiceBy: undefined,
  braked: false,
  /** Times on a clock on which the VM started at 1000. */
  leaseAt: 900,
  statusAt: 900,
  rebootAt: undefined,
  wasSuspended: false,
};

function verdict(changes) {
  const { state, renewedAt, ready, recordedId, vmSeen, tainted, status, id, outOfServiceTaint, outOfServiceBy } = {
    ...USUAL,
    ...changes,
  };
  const { braked, leaseAt, statusAt, rebootAt, wasSuspended } = { ...USUAL, ...changes };
  return judge(
    {
      node: {
        ready,
        statusPostedAtEpochMs: statusAt,
        rebootSeenAtEpochMs: rebootAt,
        annotations: { [Annotation.instanceId]: recordedId },
        taints: [
          ...(tainted ? [{ key: TaintKey.shutdown }] : []),
          ...(outOfServiceBy ? [{ key: TaintKey.outOfService, value: outOfServiceBy }] : []),
        ],
      },
      kubelet: { state, renewedAt, lastSignAtEpochMs: leaseAt },
      braked,
      reading:
        status === "gone"
          ? { kind: "gone", since: FIRST_404_AT }
          : { kind: "found", vm: { status, id, wasSuspended, startedAtEpochMs: 1000 } },
      vmSeen,
    } as any,
    { outOfServiceTaint },
  );
}

const neverSeen = { vmSeen: false, recordedId: undefined };
test.for<[string, object, object]>([
  ["a silent Node whose VM is gone is deleted", {}, { reason: "vmGone" }],
  ["a recorded id counts as having seen the VM", { vmSeen: false }, { reason: "vmGone" }],
  ["a Ready Node whose VM was never seen is kept", neverSeen, { action: "keep" }],
  ["an unready one is deleted", { ...neverSeen, ready: "False" }, { action: "delete" }],
  ["a renewal since the 404 keeps a Ready Node", { renewedAt: 101 }, { action: "keep" }],
  ["it does not keep an unready one", { renewedAt: 101, ready: "Unknown" }, { action: "delete" }],
  ["a live kubelet without a VM is alarming", { state: "alive", renewedAt: 101 }, { alarming: true }],
  ["an unbooted replacement frees the Node", { status: "STAGING", id: "2" }, { reason: "vmReplaced" }],
  ["so does a running one on which no kubelet has started", { status: "RUNNING", id: "2" }, { reason: "vmReplaced" }],
  ["a Lease renewed on it keeps the Node", { status: "RUNNING", id: "2", leaseAt: 1001 }, { action: "keep" }],
  ["past the brake, a 404 keeps a Ready Node", { braked: true }, { action: "keep", braked: true }],
  ["it does not keep an unready one", { braked: true, ready: "Unknown" }, { action: "delete" }],
  ["another id is exempt from the brake", { braked: true, status: "RUNNING", id: "2" }, { action: "delete" }],
  ["a restarting VM is no replacement", { status: "STAGING" }, { action: "keep" }],
  ["nor is one with no id on record", { status: "STAGING", recordedId: undefined }, { action: "keep" }],
  ["a stopped VM's Node is tainted", { status: "STOPPED" }, { action: "taint" }],
  ["a stopping VM's is not", { status: "STOPPING" }, { action: "keep" }],
  ["a running VM's loses the taint", { status: "RUNNING", tainted: true }, { action: "untaint" }],
])("%s", ([, changes, expected]) => expect(verdict(changes)).toMatchObject(expected));

const UNBOOTED = ["PENDING", "PROVISIONING", "STAGING"];
const situations = fc.record({
  state: fc.constantFrom("silent", "alive", "unknown"),
  renewedAt: fc.constantFrom(undefined, 50, 150),
  ready: fc.constantFrom("True", "False", "Unknown", undefined),
  recordedId: fc.constantFrom("1", undefined),
  vmSeen: fc.boolean(),
  tainted: fc.boolean(),
  status: fc.oneof(
    fc.constant("gone"),
    fc.constantFrom(...UNBOOTED, "RUNNING", "STOPPING", "TERMINATED", "SUSPENDED", "REPAIRING", "NEW_STATUS"),
  ),
  id: fc.constantFrom("1", "2"),
  braked: fc.boolean(),
  leaseAt: fc.constantFrom(undefined, 900, 1100),
  statusAt: fc.constantFrom(undefined, 900, 1100),
  rebootAt: fc.constantFrom(undefined, 900, 1100),
  wasSuspended: fc.boolean(),
});
const always = (check) => fc.assert(fc.property(situations, check), { numRuns: 2000 });

test("only a silent kubelet's Node is deleted or tainted", () =>
  always((s) => s.state === "silent" || ["keep", "untaint"].includes(verdict(s).action)));

const isReplaced = (s) =>
  s.recordedId === "1" && s.id === "2" && !s.wasSuspended && ![s.leaseAt, s.statusAt, s.rebootAt].includes(1100);

test("a VM that exists costs a silent Node its place exactly when it is a replacement on which no kubelet has run", () =>
  always((s) => s.status === "gone" || (verdict(s).action === "delete") === (s.state === "silent" && isReplaced(s))));

test("a silent, unready Node whose VM is gone is always deleted", () =>
  always((s) => verdict({ ...s, state: "silent", ready: "Unknown", status: "gone" }).action === "delete"));

test("after a change of taint there is nothing left to do", () =>
  always((s) => !verdict(s).action.endsWith("taint") || verdict({ ...s, tainted: !s.tainted }).action === "keep"));

test("a Node is marked out of service exactly when that is on, its VM is off and its kubelet silent", () =>
  always((s) =>
    [true, false].every(
      (outOfServiceTaint) =>
        (verdict({ ...s, outOfServiceTaint }).action === "markOutOfService") ===
        (outOfServiceTaint && s.tainted && s.state === "silent" && s.status === "TERMINATED" && !isReplaced(s)),
    ),
  ));

test("someone else's out-of-service taint is neither doubled nor removed", () =>
  always((s) => verdict({ ...s, outOfServiceTaint: true, outOfServiceBy: "admin" }).action === verdict(s).action));

test("our out-of-service taint is removed even after the flag is turned off", () =>
  expect(verdict({ status: "RUNNING", outOfServiceBy: "gce-ccm" }).action).toBe("untaint"));
