import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { ConfigError } from "../../../src/config/errors.ts";
import { resolveGroups } from "../../../src/groups/declared/declaration.ts";
import { parseDeclarations } from "../../../src/groups/declared/file.ts";

const parse = (text) => parseDeclarations(text, "g.yaml");
const BASE = "name: a, zone: us-central1-a, template: t, size: 1";

function faultsOf(text): readonly string[] {
  try {
    parse(text);
    return [];
  } catch (error) {
    if (error instanceof ConfigError) return error.faults;
    throw error;
  }
}

test("every fault is reported together, with its file and line", () => {
  const text = `groups:
  - name: a
    zone: us-central1-a
    template: t
    size: "3"
    size: 4
    baseinstancename: b
    updatePolicy: { type: eager }
  - { name: a, zone: us-central1-a, template: t }
`;
  expect(faultsOf(text).toSorted()).toEqual([
    'g.yaml:5: size must be a whole number from 0 to 10000; it is the text "3".',
    "g.yaml:6: size is already set at g.yaml:5. Remove one.",
    'g.yaml:7: Unknown key "baseinstancename". Did you mean baseInstanceName?',
    'g.yaml:8: type must be one of OPPORTUNISTIC, PROACTIVE; it is the text "eager".',
    "g.yaml:9: Group a is already declared at g.yaml:2. Remove or rename one.",
    "g.yaml:9: This group has no size. Add one.",
  ]);
});

test.each([
  ["it is empty", "", "must be a mapping"],
  ["it is not YAML", "groups: [", "not valid YAML"],
  ["a no-break space follows a key", "groups:\n  - name:\u00a0a\n    size: 1", "no-break spaces"],
  ["tabs indent it", "groups:\n\t- name: a", "Replace tabs"],
  ["it has two documents", "groups: []\n---\ngroups: []", "g.yaml:3: A second YAML document"],
  ["a group has a zone and a region", `groups: [{${BASE}, region: us-central1}]`, "either zone or region"],
  ["a zonal group has zones", `groups: [{${BASE}, zones: [us-central1-a]}]`, "for regional groups"],
  ["a zone is outside the region", "groups: [{region: us-east1, zones: [us-west1-a]}]", "a zone of us-east1"],
  ["a region is given as a zone", "groups: [{zone: us-east1}]", "must be a zone"],
  [
    "a pool is in another region",
    `groups: [{${BASE}, targetPools: [projects/p/regions/us-east1/targetPools/x]}]`,
    "regions/us-central1/targetPools",
  ],
  ["a project would change the URL", `groups: [{${BASE}, project: p/../q}]`, "project must be"],
  ["an alias has no anchor", "groups: *none", "No anchor"],
  ["it nests too deep", "[".repeat(500_000), "more than 20 deep"],
  ["it has too many aliases", `groups: [&a {}${", *a".repeat(2001)}]`, "more than 2000 aliases"],
  ["it has too many groups", `groups: [${"{},".repeat(1001)}]`, "at most 1000"],
  ["it has too many faults", `groups: [${"{},".repeat(1000)}]`, "stopped after 200 faults"],
  ["a group merges only itself", "groups: [&a {<<: *a}]", "has no name"],
])("a file is refused when %s", (_, text, fault) => expect(faultsOf(text).join("\n")).toContain(fault));

test("a group can merge another, and its own keys win", () => {
  const [, second] = parse(`groups:\n- &a {${BASE}}\n- {name: b, <<: *a, size: 0}\n---\n`);
  expect(second).toMatchObject({ name: "b", location: "us-central1-a", template: "t", size: 0 });
});

test("a group declared with and without the default project is a duplicate", async () => {
  const declared = parse(`groups:\n- {${BASE}}\n- {${BASE}, project: p}`);
  await expect(resolveGroups(declared, async () => "p")).rejects.toThrow("g.yaml:3: Group a is already declared");
});

test("valid groups are read as written, with either line ending", () => {
  const name = fc.stringMatching(/^[a-z][a-z0-9]{0,20}$/);
  const group = fc.record(
    {
      name,
      template: name,
      size: fc.nat(10_000),
      description: fc.string({ unit: "grapheme" }),
      targetPools: fc.array(name),
    },
    { requiredKeys: ["name", "template", "size"], noNullPrototype: true },
  );
  fc.assert(
    fc.property(
      fc.uniqueArray(group, { selector: (each) => each.name }),
      fc.constantFrom("\n", "\r\n"),
      (groups, ending) => {
        const text = stringify({ groups: groups.map((each) => ({ ...each, region: "us-east1" })) });
        expect(parse(text.replaceAll("\n", ending))).toMatchObject(groups);
      },
    ),
  );
});

test("any text gives groups, or faults that name a line", () => {
  const piece = fc.constantFrom(
    "groups:",
    "\n",
    "  ",
    "- ",
    BASE,
    "{",
    "}",
    "[",
    "]",
    "&a ",
    "*a ",
    "<<: ",
    "? ",
    "!!set ",
    "!!omap ",
    "!x ",
    '"',
    ",",
    "---",
  );
  fc.assert(
    fc.property(
      fc.array(fc.oneof({ arbitrary: piece, weight: 9 }, fc.string()), { size: "medium", maxLength: 25 }),
      (pieces) => {
        for (const fault of faultsOf(pieces.join(""))) expect(fault).toMatch(/^g\.yaml:[1-9]\d*: /);
      },
    ),
    { numRuns: 1000 },
  );
});
