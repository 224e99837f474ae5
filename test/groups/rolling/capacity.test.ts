import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { eventually } from "../../support/eventually.ts";
import { marksOf, PODS, useRig } from "./rig.ts";

// Each test starts several commands, and a starved one would miss its own deadlines.
vi.setConfig({ maxConcurrency: 8 });

const rig = await useRig();
const { admin, gce } = rig;
const IN_PLACE = ["--yes", "--max-surge=0"];
const AUTOSCALED = { status: { autoscaler: "projects/rig-project/zones/us-central1-a/autoscalers/pool" } };
const ids = (group: string) => gce.groups.members(group).map(({ id }) => id);
const setReady = (name: string, status: "True" | "False") => rig.groupKubelets.get(name)!.setReady(status);

test.concurrent.for([
  ["in-place", IN_PLACE],
  ["surged", ["--yes"]],
] as const)("a roll whose %s Nodes turn NotReady after their step stops at its limit", async ([name, args]) => {
  await rig.outdatedGroup(name, 5);
  const before = ids(name);
  rig.sickenNewNodes(name, 1500);
  const { code, output } = await rig.roll(name, [...args, "--post-drain-delay=2s", "--ready-timeout=6s"]);
  expect(code, output).toBe(1);
  expect(output).not.toContain("complete");
  expect(ids(name).filter((id) => before.includes(id)).length, output).toBeGreaterThanOrEqual(4);
  expect((await rig.ready(name)).length).toBeGreaterThanOrEqual(4);
  expect(await rig.marks(name)).toEqual([]);
});

test.concurrent("a new Node that does not stay Ready for --min-ready is not a success", async () => {
  await rig.outdatedGroup("brief", 1);
  rig.sickenNewNodes("brief", 500);
  const { code, output } = await rig.roll("brief", [...IN_PLACE, "--min-ready=3s", "--ready-timeout=2s"]);
  expect(code, output).toBe(1);
  expect(output).toContain("a Ready Node in place of");
});

test.concurrent("a roll is complete only when the whole group serves", async () => {
  const [first, second] = await rig.outdatedGroup("ending", 2);
  const release = await rig.block(second!);
  const run = rig.start("ending", [...IN_PLACE, "--max-unavailable=2", "--ready-timeout=6s"]);
  await run.says("waiting for Pod");
  await setReady(first!, "False");
  await release();
  const { code, output } = await run.ended;
  expect(code, output).toBe(1);
  expect(output).toContain("(2 of 2)");
  await setReady(first!, "True");
  await rig.expectRolled("ending", 2, await rig.roll("ending", IN_PLACE));
});

test.concurrent.for([
  ["yields", IN_PLACE],
  ["lends", ["--yes"]],
] as const)("a drained member %s its turn to one that goes down meanwhile", async ([name, args]) => {
  const [first, second] = await rig.outdatedGroup(name, 2);
  const release = await rig.block(first!);
  const run = rig.start(name, [...args]);
  await run.says("waiting for Pod");
  await setReady(second!, "False");
  await release();
  const result = await run.ended;
  await rig.expectRolled(name, 2, result);
  expect(result.output).toMatch(new RegExp(`${second}: done.*${first}: done`, "s"));
});

test.concurrent.for([
  ["numbered", (id: string) => id.replace(gce.project.id, gce.project.number)],
  ["nameless", () => undefined],
] as const)("a Node with a %s providerID is drained like any other", async ([group, providerIdFor]) => {
  const [name] = await rig.outdatedGroup(group, 2);
  const { spec, status } = await rig.node(name!);
  await admin.delete(`${NODES}/${name}`);
  // The label keeps the controller manager from giving it a providerID.
  const metadata = { name, labels: { "gce-ccm.io/unmanaged": "true" } };
  await admin.create(NODES, { metadata, spec: { providerID: providerIdFor(spec.providerID) }, status });
  const before = ids(group);
  await rig.block(name!);
  const { code, output } = await rig.roll(group, [...IN_PLACE, "--drain-timeout=1s"]);
  expect(code).toBe(1);
  expect(output).toContain(`because of default/${name}`);
  expect(ids(group)).toEqual(before);
});

test.concurrent("a running member with no Node stops the roll, unless a flag allows it", async () => {
  const [name] = await rig.outdatedGroup("lost", 2);
  await admin.delete(`${NODES}/${name}`);
  const before = ids("lost");
  const { code, output } = await rig.roll("lost", IN_PLACE);
  expect(code).toBe(1);
  expect(output).toMatch(new RegExp(`${name}.*--allow-missing-nodes`));
  expect(ids("lost")).toEqual(before);
  await rig.expectRolled("lost", 2, await rig.roll("lost", [...IN_PLACE, "--allow-missing-nodes"]));
});

test.concurrent("a member that loses its Node during the roll is not replaced", async () => {
  const [first, second] = await rig.outdatedGroup("midway", 2);
  const release = await rig.block(first!);
  const run = rig.start("midway", [...IN_PLACE, "--ready-timeout=3s"]);
  await run.says("waiting for Pod");
  const id = ids("midway")[1];
  await admin.delete(`${NODES}/${second}`);
  await release();
  expect((await run.ended).output).toContain("--allow-missing-nodes");
  expect(ids("midway")[1]).toBe(id);
});

test.concurrent("describe shows an unfinished roll, and --abort ends its evictions at once", async () => {
  const [name] = await rig.outdatedGroup("aborted", 1);
  const release = await rig.block(name!);
  const run = rig.start("aborted", IN_PLACE);
  await run.says("waiting for Pod");
  const describe = async () => (await rig.startCommand(["describe", "aborted"]).ended).output;
  expect(await describe()).toMatch(new RegExp(`unfinished.*0 of 1.*${name} is draining`));
  expect((await rig.roll("aborted", ["--abort"])).code).toBe(0);
  await release();
  expect((await run.ended).output).toContain("aborted");
  expect(await admin.get(`${PODS}/${name}`)).toBeDefined();
  expect(await rig.marks("aborted")).toEqual([]);
  expect(await describe()).not.toContain("unfinished");
});

test.concurrent.for([
  ["named", {}, "createInstances"],
  ["resized", AUTOSCALED, "resize"],
] as const)("a %s group's surge is resumed while its operation still runs", async ([name, settings, verb]) => {
  const old = await rig.outdatedGroup(name, 1, settings);
  let sent = false;
  const match = (call: any) => call.method.endsWith(`.${verb}`) && call.name === name && (sent = true);
  gce.inject({ match, fault: { kind: "slowOperation", ms: 8000 } });
  const first = rig.start(name, ["--yes"]);
  await eventually(() => expect(sent).toBe(true), 30_000);
  await first.stop("SIGKILL");
  await rig.expectRolled(name, 1, await rig.roll(name, ["--yes"]));
  expect(rig.members(name)).not.toEqual(old);
});

test.concurrent("delete-instances --drain deletes nothing while a budget holds, and uncordons", async () => {
  const [first, second] = await rig.outdatedGroup("chosen", 2);
  const release = await rig.block(first!);
  const args = ["delete-instances", "chosen", first!, "--yes", "--drain", "--post-drain-delay=0s"];
  const held = await rig.startCommand([...args, "--drain-timeout=1s"]).ended;
  expect([held.code, held.output]).toEqual([1, expect.stringContaining("disruption budget")]);
  expect([rig.members("chosen"), await rig.marks("chosen")]).toEqual([[first, second], []]);
  await release();
  expect((await rig.startCommand(args).ended).code).toBe(0);
  expect(await admin.get(`${PODS}/${first}`)).toBeUndefined();
  await eventually(() => expect(rig.members("chosen")).toEqual([second]));
});

test.concurrent("resize --drain drains the very members that it deletes, those that are down first", async () => {
  const old = await rig.outdatedGroup("smaller", 3);
  await Promise.all(old.map((name) => rig.addPod(name, name)));
  await setReady(old[2]!, "False");
  const { code, output } = await rig.startCommand([
    "resize",
    "smaller",
    "1",
    "--yes",
    "--drain",
    "--post-drain-delay=0s",
  ]).ended;
  expect(code, output).toBe(0);
  await eventually(() => expect(rig.members("smaller")).toHaveLength(1));
  const [left] = rig.members("smaller");
  const pods = await admin.list<any>(PODS);
  expect(pods.map(({ metadata }) => metadata.name).filter((name) => old.includes(name))).toEqual([left]);
  expect(left).not.toBe(old[2]);
  expect(marksOf(await rig.node(left!))).toEqual([]);
});

test.concurrent("a drain that began in place is resumed by a surge when no member may be missing", async () => {
  const [name] = await rig.outdatedGroup("switched", 1);
  const release = await rig.block(name!);
  expect((await rig.roll("switched", [...IN_PLACE, "--drain-timeout=0s"])).code).toBe(1);
  await release();
  await rig.expectRolled("switched", 1, await rig.roll("switched", ["--yes", "--ready-timeout=10s"]));
});

test.concurrent("two interrupted resizes do not share the one successor that came of them", async () => {
  const old = await rig.outdatedGroup("shared", 2, AUTOSCALED);
  const release = await rig.block(old[0]!);
  await rig.roll("shared", [...IN_PLACE, "--drain-timeout=0s"]);
  await release();
  const steps = old.map((name, index) => ({ name, id: ids("shared")[index], phase: "surging" }));
  const data = Object.fromEntries(steps.map((step) => [`member.${step.name}`, JSON.stringify(step)]));
  const { metadata } = await rig.journal("shared");
  await admin.merge(`/api/v1/namespaces/kube-system/configmaps/${metadata.name}`, { data });
  await rig.startCommand(["resize", "shared", "3"]).ended;
  await rig.expectRolled("shared", 2, await rig.roll("shared", ["--yes", "--ready-timeout=10s"]));
});

test.concurrent("a standby VM is not waited for when a surge by resize is resumed", async () => {
  for (const name of ["pooled-v1", "pooled-v2"]) gce.groups.addTemplate({ name });
  gce.groups.addGroup({ name: "pooled", template: "pooled-v1", size: 2, targetStoppedSize: 1, ...AUTOSCALED });
  await eventually(async () => expect(await rig.ready("pooled")).toHaveLength(3));
  // The sandbox gives even a stopped VM a kubelet.
  await setReady(
    gce.groups.members("pooled").find(({ instanceStatus }) => instanceStatus === "TERMINATED")!.name,
    "False",
  );
  gce.groups.setTemplate("pooled", "pooled-v2");
  const restock = rig.stockOut("pooled");
  expect((await rig.roll("pooled", ["--yes"])).output).toContain("cannot be created");
  restock();
  const { code, output } = await rig.roll("pooled", ["--yes", "--ready-timeout=10s"]);
  expect([code, gce.groups.get("pooled")!.targetSize], output).toEqual([0, 2]);
});

test.concurrent("--drain also drains a member whose Node registers while another is drained", async () => {
  const [first] = await rig.outdatedGroup("late", 1);
  const [restock, release] = [rig.stockOut("late"), await rig.block(first!)];
  await rig.startCommand(["resize", "late", "2"]).ended;
  const late = rig.members("late").find((name) => name !== first)!;
  const run = rig.startCommand(["resize", "late", "0", "--yes", "--drain", "--post-drain-delay=0s"]);
  await run.says("waiting for Pod");
  restock();
  await eventually(async () => expect(await rig.ready("late")).toContain(late), 30_000);
  await rig.addPod(late, late);
  await release();
  const { code, output } = await run.ended;
  expect(code, output).toBe(0);
  expect(await admin.get(`${PODS}/${late}`)).toBeUndefined();
});

test.concurrent("resize --drain deletes nothing on top of a shrink that is still in flight", async () => {
  const [first, second] = await rig.outdatedGroup("twice", 2);
  const release = await rig.block(first!);
  const run = rig.startCommand(["resize", "twice", "1", "--yes", "--drain", "--post-drain-delay=0s"]);
  await run.says("waiting for Pod");
  const match = (call: any) => call.write && call.name === "twice";
  gce.inject({ match, times: 1, fault: { kind: "slowOperation", ms: 4000, effectAt: "end" } });
  const other = rig.startCommand(["delete-instances", "twice", second!, "--yes"]);
  await eventually(() => expect(gce.countCalls(match)).toBe(1), 30_000);
  await release();
  const [{ output }] = await Promise.all([run.ended, other.ended]);
  expect(gce.groups.get("twice")!.targetSize, output).toBe(1);
  expect(marksOf(await rig.node(first!))).toEqual([]);
});

test.concurrent("a member whose successor is deleted during its drain stays, and the roll says why once", async () => {
  const [name] = await rig.outdatedGroup("bereft", 1);
  const release = await rig.block(name!);
  const run = rig.start("bereft", ["--yes", "--ready-timeout=5s"]);
  await run.says("waiting for Pod");
  await rig.startCommand(["delete-instances", "bereft", rig.members("bereft").find((each) => each !== name)!, "--yes"])
    .ended;
  await release();
  const { code, output } = await run.ended;
  expect([code, rig.members("bereft")]).toEqual([1, [name]]);
  expect(output.match(/Waiting for .*/g)).toEqual([expect.stringContaining("a successor")]);
});

const interruption = fc.record({
  afterWrites: fc.integer({ min: 1, max: 2 }),
  afterMs: fc.integer({ min: 0, max: 900 }),
  signal: fc.constantFrom("SIGKILL", "SIGINT"),
});
const story = fc.record({
  pace: fc.constantFrom([1, 0], [2, 0], [0, 1], [0, 2], [1, 1]),
  autoscaled: fc.constantFrom(false, true),
  operationMs: fc.integer({ min: 300, max: 1500 }),
  effectAt: fc.constantFrom("start", "end"),
  interruptions: fc.array(interruption, { minLength: 2, maxLength: 3 }),
});
const stories = fc.sample(story, { seed: Number(process.env.SEED ?? 13), numRuns: 4 });

test.concurrent.for(stories.map((each, index) => ({ ...each, name: `random${index}` })))(
  "a roll that is interrupted at random under slow operations keeps its limits: $pace, autoscaled $autoscaled",
  async ({ name, pace: [surge, unavailable], autoscaled, operationMs, effectAt, interruptions }) => {
    const size = 3;
    await rig.outdatedGroup(name, size, autoscaled ? AUTOSCALED : {});
    const match = (call: any) => call.write && call.name === name;
    gce.inject({ match, fault: { kind: "slowOperation", ms: operationMs, effectAt } });
    const seen = { fewest: size, largest: size };
    const stop = new AbortController();
    const watching = (async () => {
      for (; !stop.signal.aborted; await sleep(100)) {
        const usable = (await rig.seenNodes(name)).filter(({ spec }) => !spec.unschedulable);
        const running = gce.groups.members(name).filter(({ currentAction }) => currentAction === "NONE");
        seen.fewest = Math.min(seen.fewest, usable.length, running.length);
        seen.largest = Math.max(seen.largest, gce.groups.get(name)!.targetSize);
      }
    })();
    const args = ["--yes", `--max-surge=${surge}`, `--max-unavailable=${unavailable}`];
    for (const { afterWrites, afterMs, signal } of interruptions) {
      const writes = gce.countCalls(match) + afterWrites;
      const run = rig.start(name, args);
      let ended = false;
      void run.ended.then(() => (ended = true));
      await eventually(() => expect(ended || gce.countCalls(match) >= writes).toBe(true), 60_000);
      await sleep(afterMs);
      await run.stop(signal);
    }
    const last = await rig.roll(name, args);
    stop.abort();
    await watching;
    await rig.expectRolled(name, size, last);
    expect(seen.fewest).toBeGreaterThanOrEqual(size - unavailable);
    expect(seen.largest).toBeLessThanOrEqual(size + surge);
  },
);
