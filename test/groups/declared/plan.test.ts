import fc from "fast-check";
import { expect, test } from "vitest";
import { planGroup } from "../../../src/groups/declared/plan.ts";

const link = (path) => `https://www.googleapis.com/compute/v1/${path}`;
const template = (name, place = "p/global") => `projects/${place}/instanceTemplates/${name}`;
const pool = (name) => `projects/p/regions/us-east1/targetPools/${name}`;
const BASE = {
  where: "",
  project: "p",
  scope: "regions",
  location: "us-east1",
  name: "g",
  template: template("a"),
  size: 2,
};

const managerOf = (group) => ({
  selfLink: link("projects/p/regions/us-east1/instanceGroupManagers/g"),
  instanceTemplate: link(group.template),
  targetSize: group.size,
  baseInstanceName: group.baseInstanceName,
  description: group.description,
  targetPools: group.targetPools?.map(link).toReversed(),
  distributionPolicy: { zones: group.zones?.map((zone) => ({ zone: link(`projects/p/zones/${zone}`) })) },
  updatePolicy: group.updatePolicy,
  listManagedInstancesResults: group.paging,
});
const plan = (wanted, live, resize = true) =>
  planGroup({ ...BASE, ...wanted }, { kind: "present", manager: managerOf({ ...BASE, ...live }) }, resize);

const PROACTIVE = { updatePolicy: { type: "PROACTIVE" } };
const NEW = { template: template("b") };

test.each([
  ["a new template", NEW, {}, "update", false],
  ["a namesake template of another project", { template: template("a", "q/global") }, {}, "update", false],
  ["a namesake regional template", { template: template("a", "p/regions/us-east1") }, {}, "update", false],
  ["a new template under a live PROACTIVE policy", NEW, PROACTIVE, "update", true],
  ["a new template as PROACTIVE ends", { ...NEW, updatePolicy: { type: "OPPORTUNISTIC" } }, PROACTIVE, "update", false],
  ["a switch to PROACTIVE", PROACTIVE, {}, "update", true],
  [
    "a switch to redistribution",
    { updatePolicy: { instanceRedistributionType: "PROACTIVE" } },
    { updatePolicy: { instanceRedistributionType: "NONE" } },
    "update",
    true,
  ],
  ["a shrink", { size: 0 }, {}, "update", true],
  ["growth", { size: 3 }, {}, "update", false],
  ["a new base name", { baseInstanceName: "x" }, {}, "replace-required", false],
  ["other zones", { zones: ["us-east1-b"] }, { zones: ["us-east1-c"] }, "replace-required", false],
])("the plan for %s has the right action and danger", (_, wanted, live, action, dangerous) => {
  const result = plan(wanted, live);
  expect([result.action, result.dangers.length > 0]).toEqual([action, dangerous]);
});

const settings = fc.record(
  {
    template: fc.constantFrom(template("a"), template("b")),
    size: fc.nat(3),
    baseInstanceName: fc.constantFrom("g", "x"),
    description: fc.string(),
    zones: fc.shuffledSubarray(["us-east1-b", "us-east1-c"], { minLength: 1 }),
    targetPools: fc.shuffledSubarray(["a", "b", "c"].map(pool)),
    paging: fc.constantFrom("PAGINATED", "PAGELESS"),
    updatePolicy: fc.record({ type: fc.constantFrom("PROACTIVE", "OPPORTUNISTIC") }, { requiredKeys: [] }),
  },
  { requiredKeys: ["template", "size"] },
);

test("a group that has what is declared needs nothing, whatever else it has", () =>
  fc.assert(
    fc.property(settings, settings, (wanted, live) => plan(wanted, { ...live, ...wanted }).action === "nothing"),
  ));

test("only declared fields change, and the size only when asked", () =>
  fc.assert(
    fc.property(settings, settings, fc.boolean(), (wanted, live, resize) => {
      const fields = plan(wanted, live, resize).changes.map(({ field }) => field.split(".")[0]);
      expect(Object.keys(wanted)).toEqual(expect.arrayContaining(fields));
      expect(fields.includes("size")).toBe(resize && wanted.size !== live.size);
      expect(fields.includes("template")).toBe(wanted.template !== live.template);
    }),
  ));
