import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { startGceSimulator } from "../../../sandbox/gce/simulator.ts";
import { runCli, startBrokenCli } from "../../support/cli.ts";
import { scratch } from "../../support/scratch.ts";
import { permissionsOf } from "../../support/shipped.ts";

const gce = await startGceSimulator({ project: { permissions: permissionsOf("instance-groups-admin") } });
afterAll(async () => {
  await gce.close();
  expect(gce.rejected).toEqual([]);
});
for (const name of ["old", "new"]) gce.groups.addTemplate({ name });

const NOT_READY = { kind: "error", status: 400, reason: "resourceNotReady" } as const;
const group = (name, more = {}) => ({ name, zone: gce.zones[0], template: "old", size: 1, ...more });
const writeTo = (name) => (call) => call.write && (call.name === name || call.body.includes(`"name":"${name}"`));
const writes = (name) => gce.calls.filter(writeTo(name)).map(({ method }) => method.split(".")[1]);

function runOn(content, command, ...args) {
  const cwd = scratch();
  writeFileSync(join(cwd, "g.yaml"), content);
  return runCli(["groups", command, "-f", "g.yaml", ...args], { cwd, env: gce.env });
}
const run = (command, groups, ...args) => runOn(stringify({ groups }), command, ...args);
const OK = { code: 0, stderr: "" };
const failure = (text) => ({ code: 1, stderr: expect.stringContaining(text) });

test.concurrent(
  "groups are created with safe defaults and a size of 0, and a second apply changes nothing",
  async () => {
    const groups = [
      group("empty", { size: 0, description: "a\nb", targetPools: ["y", "x"] }),
      { name: "wide", region: gce.region, zones: gce.zones.slice(0, 2), template: "old", size: 2 },
    ];
    expect(await run("apply", groups)).toMatchObject(OK);
    expect(JSON.parse(gce.calls.find(writeTo("empty"))!.body).targetSize).toBe(0);
    expect(gce.groups.get("wide")).toMatchObject({
      listManagedInstancesResults: "PAGINATED",
      updatePolicy: { type: "OPPORTUNISTIC", instanceRedistributionType: "NONE" },
    });
    const sent = (name) => JSON.parse(gce.calls.find(writeTo(name))!.body).updatePolicy.maxUnavailable;
    expect([sent("empty"), sent("wide")]).toEqual([{ fixed: 1 }, { fixed: 2 }]);
    expect(gce.groups.members("wide")).toHaveLength(2);
    expect(await run("apply", groups)).toMatchObject({ ...OK, stdout: expect.stringContaining("Plan: 2 unchanged.") });
    expect([writes("empty"), writes("wide")]).toEqual([["insert"], ["insert"]]);
  },
);

test.concurrent("plan shows a diff as text, JSON or YAML, and writes nothing", async () => {
  gce.groups.addGroup(group("shown"));
  const groups = [group("shown", { template: "new", description: "\u001b[2J" })];
  const [text, json, yaml] = await Promise.all(
    ["table", "json", "yaml"].map((format) => run("plan", groups, "-o", format)),
  );
  expect(text!.stdout).toMatch(
    /^~ shown .*: update\n {4}template: \S+\/old -> \S+\/new\n {4}description: "" -> "\\u001b\[2J"/,
  );
  expect(JSON.parse(json!.stdout)).toMatchObject([{ name: "shown", action: "update" }]);
  expect(parse(yaml!.stdout)).toEqual(JSON.parse(json!.stdout));
  expect(writes("shown")).toEqual([]);
});

test.concurrent("a group is updated in place, leaving PROACTIVE before its template changes", async () => {
  gce.groups.addGroup(
    group("edited", { description: "x", updatePolicy: { type: "PROACTIVE", minimalAction: "RESTART" } }),
  );
  const before = gce.groups.members("edited");
  const groups = [
    group("edited", {
      template: "new",
      size: 5,
      description: "",
      targetPools: ["lb"],
      paging: "PAGINATED",
      updatePolicy: { type: "OPPORTUNISTIC" },
    }),
  ];
  expect(await run("apply", groups)).toMatchObject(OK);
  expect(await run("apply", groups)).toMatchObject(OK);
  expect(writes("edited")).toEqual(["patch", "setTargetPools", "setInstanceTemplate"]);
  expect(gce.groups.get("edited")).toMatchObject({ targetSize: 1, updatePolicy: { minimalAction: "RESTART" } });
  expect(gce.groups.members("edited")).toEqual(before);
});

test.concurrent.each([
  ["shrunk", {}, { size: 0 }, ["resize"]],
  ["rolled", { updatePolicy: { type: "PROACTIVE" } }, { template: "new" }, ["setInstanceTemplate"]],
  ["eager", {}, { template: "new", updatePolicy: { type: "PROACTIVE" } }, ["setInstanceTemplate", "patch"]],
])("the %s group can lose VMs, so it needs --yes", async (name, live, wanted, expected) => {
  gce.groups.addGroup(group(name, live));
  expect(await run("apply", [group(name, wanted)], "--resize")).toMatchObject(failure("pass --yes"));
  expect(writes(name)).toEqual([]);
  expect(await run("apply", [group(name, wanted)], "--resize", "--yes")).toMatchObject(OK);
  expect(writes(name)).toEqual(expected);
});

test.concurrent("a missing template, a new base name or a move refuses the whole file", async () => {
  for (const name of ["renamed", "moved"]) gce.groups.addGroup(group(name));
  const groups = [
    group("innocent"),
    group("lost", { template: "none" }),
    group("renamed", { baseInstanceName: "x" }),
    group("moved", { zone: gce.zones[1] }),
  ];
  const { code, stderr } = await run("apply", groups, "--yes");
  expect(stderr).toMatch(/g.yaml:6: Group lost: .*does not exist.*\n.*baseInstanceName cannot change.*\n.*cannot move/);
  expect([code, groups.flatMap(({ name }) => writes(name))]).toEqual([1, []]);
});

test.concurrent("an empty list of target pools removes them all, in both scopes", async () => {
  const targetPools = [`regions/${gce.region}/targetPools/lb`];
  const groups = [group("unpooled"), group("unpooled-wide", { zone: undefined, region: gce.region })];
  for (const each of groups) gce.groups.addGroup({ ...each, targetPools });
  expect(
    await run(
      "apply",
      groups.map((each) => ({ ...each, targetPools: [] })),
    ),
  ).toMatchObject(OK);
  for (const { name } of groups) {
    expect(gce.groups.get(name)!.targetPools).toBeUndefined();
    expect(JSON.parse(gce.calls.find(writeTo(name))!.body)).toEqual({ targetPools: [] });
  }
});

test.concurrent("with --detailed-exitcode, plan exits 0 for nothing, 2 for changes and 1 for a problem", async () => {
  gce.groups.addGroup(group("settled"));
  const code = async (groups, ...args) => (await run("plan", groups, ...args)).code;
  expect(await code([group("settled", { size: 7 })], "--detailed-exitcode")).toBe(0);
  expect(await code([group("settled"), group("pending")], "--detailed-exitcode")).toBe(2);
  expect(await code([group("pending"), group("faulty", { template: "none" })], "--detailed-exitcode")).toBe(1);
  expect(await code([group("pending")])).toBe(0);
});

test.concurrent("-f - reads standard input, under the rules for a file", async () => {
  const piped = (command, input) => runCli(["groups", command, "-f", "-"], { env: gce.env, input });
  const input = `\ufeff${stringify({ groups: [group("fed")] })}`;
  for (const command of ["plan", "terraform", "apply"]) {
    expect(await piped(command, input)).toMatchObject({ ...OK, stdout: expect.stringContaining("fed") });
  }
  expect(writes("fed")).toEqual(["insert"]);
  expect(await piped("plan", "")).toMatchObject(failure("standard input:1: The file must be a mapping"));
  expect(await piped("plan", "#".repeat(2 ** 21))).toMatchObject(failure("standard input: It is larger than 1 MiB"));
});

test.concurrent("a place that does not exist fails the plan", async () => {
  const { code, stderr } = await run("plan", [
    group("no-zone", { zone: "us-central1-z" }),
    group("no-region", { zone: undefined, region: "mars-north1" }),
    group("no-zones", { zone: undefined, region: gce.region, zones: [gce.zones[0], "us-central1-z"] }),
  ]);
  expect(stderr).toMatch(
    /no-zone: .*Unknown zone.*\n.*no-region: .*Unknown region.*\n.*no-zones: .*no zone us-central1-z/,
  );
  expect(code).toBe(1);
});

test.concurrent("resourceNotReady is retried", async () => {
  gce.inject({ match: writeTo("late"), times: 2, fault: NOT_READY });
  expect(await run("apply", [group("late")])).toMatchObject(OK);
  expect(writes("late")).toEqual(["insert", "insert", "insert"]);
});

test.concurrent("resourceNotReady is not retried for ever", async () => {
  gce.inject({ match: writeTo("never"), fault: NOT_READY });
  expect(await run("apply", [group("never")], "--timeout", "1s")).toMatchObject(failure("still not ready"));
});

test.concurrent("an insert is awaited, and groups that fail or cannot be read do not stop the others", async () => {
  gce.inject({
    match: writeTo("doomed"),
    fault: { kind: "operationFails", code: "QUOTA_EXCEEDED", status: 403, message: "No CPUS left" },
  });
  gce.inject({ match: { name: "hidden" }, fault: { kind: "error", status: 403 } });
  const { code, stderr } = await run("apply", [group("doomed"), group("hidden"), group("fine")]);
  expect(stderr).toMatch(/Group hidden: .*403[^]*Group doomed: .*No CPUS left/);
  expect([code, writes("hidden"), gce.groups.members("fine").length]).toEqual([1, [], 1]);
});

test.concurrent("a group that changes after the plan is left alone", async () => {
  gce.groups.addGroup(group("raced"));
  gce.groups.addTemplate({ name: "third" });
  gce.before({ match: { name: "third" }, run: () => gce.groups.setTemplate("raced", "new") });
  expect(await run("apply", [group("raced", { template: "third" })])).toMatchObject(failure("changed after the plan"));
  expect(writes("raced")).toEqual([]);
});

test.concurrent("a BOM is accepted, and a file that is too large or not UTF-8 is refused", async () => {
  expect(await runOn("\ufeffgroups: []\r\n", "plan")).toMatchObject(OK);
  expect(await runOn("#".repeat(2 ** 20 + 1), "plan")).toMatchObject(failure("larger than 1 MiB"));
  expect(await runOn(Buffer.from("groups: []", "utf16le"), "plan")).toMatchObject(failure("Save it as UTF-8"));
});

test.concurrent.for([
  ["piped", { stdout: "closed" }, /standard output.*EPIPE/],
  ["filled", { stdout: "full" }, /standard output.*ENOSPC/],
  ["mute", { stdout: "closed", stderr: "closed" }, /^$/],
  ["unlogged", { stderr: "full" }, /^$/],
] as const)("apply runs to its end and then fails, when its output is lost: %s", async ([name, broken, message]) => {
  const cwd = scratch();
  writeFileSync(join(cwd, "g.yaml"), stringify({ groups: [group(name)] }));
  const { ended } = startBrokenCli(["groups", "apply", "-f", "g.yaml", "-v", "6"], broken, { cwd, env: gce.env });
  const { code, stderr } = await ended;
  expect([code, writes(name)]).toEqual([1, ["insert"]]);
  expect(stderr).toMatch(message);
});
