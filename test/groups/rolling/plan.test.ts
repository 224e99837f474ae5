import fc from "fast-check";
import { expect, test } from "vitest";
import type { Group, Member } from "../../../src/groups/groups.ts";
import { paceOf, resumed, selectOutdated, takesPart } from "../../../src/groups/rolling/plan.ts";
import { projectNode } from "../../../src/kube/nodes.ts";

const group = (fields: Partial<Group> = {}) => ({ name: "pool", namedCreation: true, ...fields }) as Group;
const member = (name: string, update: string, fields: Partial<Member> = {}) =>
  ({ name, state: "running", update: { state: update, why: `it is ${update}` }, ...fields }) as Member;
const node = (metadata: object) => projectNode({ metadata }, undefined, 0);
const controlPlane = node({ labels: { "node-role.kubernetes.io/control-plane": "" } });

test.for([
  ["the default is a surge of one", {}, 1, 0],
  ["without a surge one member may be missing", { maxSurge: "0" }, 0, 1],
  ["a surge's percentage rounds up", { maxSurge: "21%" }, 3, 0],
  ["a missing percentage rounds down", { maxUnavailable: "29%" }, 1, 2],
  ["a missing percentage is at least one", { maxUnavailable: "1%" }, 1, 1],
  ["0% is none", { maxUnavailable: "0%" }, 1, 0],
  ["a surge stays within --max-size", { maxSurge: "5", maxSize: 12 }, 2, 0],
  ["a full group is replaced in place", { maxSize: 10 }, 0, 1],
] as const)("in a group of ten, %s", ([, options, surge, unavailable]) => {
  expect(paceOf(group(), 10, [], options)).toEqual({ surge, unavailable });
});

test.for([
  ["it holds control-plane Nodes", group(), [controlPlane]],
  ["a successor would lack its member's stateful disks", group({ stateful: true }), []],
  ["it is at its maximum size", group({ maxSize: 10 }), []],
  ["GCE would rebalance its zones", group({ rebalances: true }), []],
  ["Spotinst does not", group({ provider: "spotinst" }), []],
] as const)("a surge is refused, and is not the default, where %s", ([why, subject, nodes]) => {
  expect(() => paceOf(subject, 10, nodes, { maxSurge: "1" })).toThrow(why);
  expect(paceOf(subject, 10, nodes, {})).toEqual({ surge: 0, unavailable: 1 });
});

test.for(["", "-1", "1.5", "101%", "two", "1e3"])("the limit %j is refused", (text) => {
  expect(() => paceOf(group(), 10, [], { maxUnavailable: text })).toThrow("--max-unavailable must be a count");
});

test("limits that allow nothing are refused", () => {
  expect(() => paceOf(group(), 10, [], { maxSurge: "0", maxUnavailable: "0" })).toThrow("cannot both be 0");
});

test("any pace makes progress within the maximum size", () => {
  const limit = fc.tuple(fc.integer({ min: 1, max: 100 }), fc.constantFrom("", "%")).map((parts) => parts.join(""));
  const count = fc.integer({ min: 1, max: 500 });
  fc.assert(
    fc.property(count, count, limit, fc.option(limit, { nil: undefined }), (size, room, maxSurge, maxUnavailable) => {
      const { surge, unavailable } = paceOf(group(), size, [], { maxSurge, maxUnavailable, maxSize: size + room });
      expect(surge).toBeGreaterThan(0);
      expect(surge).toBeLessThanOrEqual(room);
      expect(Math.sign(unavailable)).toBe(maxUnavailable ? 1 : 0);
    }),
  );
});

test("outdated and annotated members are selected, with --force all, and never one that is leaving", () => {
  const members = [
    member("old", "outdated"),
    member("new", "current"),
    member("unsure", "unknown"),
    member("asked", "current"),
    member("leaving", "outdated", { state: "deleting" }),
  ];
  const asking = node({ annotations: { "kops.k8s.io/needs-update": "" } });
  const select = (force: boolean) =>
    selectOutdated(members, ({ name }) => (name === "asked" ? asking : undefined), force).map(
      (each) => `${each.member.name}: ${each.why}`,
    );
  const asked = "asked: its Node has the annotation kops.k8s.io/needs-update";
  expect(select(false)).toEqual(["old: it is outdated", asked]);
  expect(select(true)).toEqual(["old: it is outdated", "new: --force was given", "unsure: --force was given", asked]);
});

test("a stopped VM takes part, unless it is on standby", () => {
  const stopped = member("a", "outdated", { status: "TERMINATED" });
  expect(takesPart(stopped)).toBe(true);
  expect(takesPart({ ...stopped, standby: true })).toBe(false);
});

test.for([
  ["running", "running", "surging"],
  ["running", undefined, "waiting"],
  ["running", "deleting", "waiting"],
  ["deleting", "running", "surging"],
  [undefined, "running", "surging"],
] as const)("a surge whose member is %s and whose successor is %s resumes as %s", ([old, successor, phase]) => {
  const members = new Map<string, Member>();
  if (old) members.set("a", member("a", "outdated", { state: old }));
  if (successor) members.set("b", member("b", "current", { state: successor }));
  expect(resumed({ name: "a", phase: "surging", successor: "b" }, members).phase).toBe(phase);
});
