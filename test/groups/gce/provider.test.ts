import { describe, expect, test } from "vitest";
import { type Group, GroupNotFoundError, type InstanceGroups } from "../../../src/groups/groups.ts";
import { InvalidInputError } from "../../../src/runtime/errors.ts";
import { fail, PLACED } from "../../gce/rig.ts";
import { eventually } from "../../support/eventually.ts";
import { permissionsOf } from "../../support/shipped.ts";
import { calling, namesOf, SCOPES, startGroups, ZONE } from "./rig.ts";

const WRITE = { write: true };

describe.each(SCOPES)("a $kind group", ({ kind, place, path, location }) => {
  async function start(size = 3, more = {}, options = {}) {
    const rig = await startGroups(options);
    const group = await rig.add("pool", size, { ...place, ...more });
    const writes = () => rig.gce.calls.filter(({ write }) => write);
    const sizeNow = async () => (await rig.groups.get(group.id)).targetSize;
    return { ...rig, group, writes, sizeNow, bodies: () => writes().map(({ body }) => JSON.parse(body)) };
  }

  test("is found by name and by either URL, and its size is never cached", async () => {
    const { groups, group, sizeNow } = await start();
    expect(group).toMatchObject({
      id: `https://www.googleapis.com/compute/v1/projects/rig-project/${path}/instanceGroups/pool`,
      kind,
      location,
      targetSize: 3,
      baseInstanceName: "pool",
      pagingMode: "PAGELESS",
      templates: ["projects/rig-project/global/instanceTemplates/v1"],
    });
    expect(await groups.get(`projects/rig-project/${path}/instanceGroupManagers/pool`)).toEqual(group);
    await groups.resize(group, 0);
    expect(await sizeNow()).toBe(0);
  });

  test("that is gone is a GroupNotFoundError, and deleting it again succeeds", async () => {
    const { groups, group } = await start();
    await groups.delete(group);
    await expect(groups.get(group.id)).rejects.toThrow(GroupNotFoundError);
    await expect(groups.members(group)).rejects.toThrow(GroupNotFoundError);
    await expect(groups.resize(group, 1)).rejects.toThrow(GroupNotFoundError);
    await groups.delete(group);
  });

  test("lists its members over every page, with their exact 64-bit ids", async () => {
    const { gce, groups, group } = await start(5, { listManagedInstancesResults: "PAGINATED" });
    const whole = gce.inject({ match: calling("listManagedInstances"), fault: { kind: "shortPages", size: 2 } });
    const members = await groups.members(group);
    expect([group.pagingMode, members.length, gce.countCalls(calling("listManagedInstances"))]).toEqual([
      "PAGINATED",
      5,
      3,
    ]);
    for (const { name, zone, id, providerID } of members) {
      expect(gce.getVm({ name, zone })).toMatchObject({ id, providerId: providerID });
    }
    whole();
    const body = { managedInstances: [{ name: "big", id: "18446744073709551615" }] };
    gce.inject({ fault: { kind: "body", body }, match: calling("listManagedInstances") });
    expect((await groups.members(group))[0].id).toBe("18446744073709551615");
  });

  test("grows under generated names, 1,000 to a call, and by nothing without a call", async () => {
    const { groups, group, bodies, sizeNow, gce } = await start(0);
    await groups.grow(group, 0);
    await groups.remove(group, []);
    expect(gce.countCalls({ name: "pool" })).toBe(0);
    // A zonal group holds no more than one call's worth.
    const batches = kind === "zonal" ? [1000] : [1000, 1];
    await groups.grow(group, kind === "zonal" ? 1000 : 1001);
    expect(bodies().map(({ instances }) => instances.length)).toEqual(batches);
    await groups.remove(group, namesOf(await groups.members(group)));
    expect(bodies().map(({ instances }) => instances.length)).toEqual([...batches, ...batches]);
    expect(await sizeNow()).toBe(0);
  });

  test("that numbers its VMs grows by a resize", async () => {
    const { groups, group, writes } = await start(0, { baseInstanceName: "pool-###" });
    await groups.grow(group, 2);
    expect(writes().map(({ query }) => query.size)).toEqual(["2"]);
  });

  test("deletes members by full URL with the skip flag, and replaces them at the same size", async () => {
    const { groups, group, bodies, sizeNow } = await start();
    const [first, second] = await groups.members(group);
    await groups.remove(group, [first.name, first.providerID!]);
    const url = `https://www.googleapis.com/compute/v1/projects/rig-project/zones/${first.zone}/instances/${first.name}`;
    expect(bodies()).toEqual([{ instances: [url], skipInstancesOnValidationError: true }]);
    await groups.replace(group, [second.name]);
    await eventually(async () => {
      const again = (await groups.members(group)).find(({ name }) => name === second.name)!;
      expect([again.state, again.id === second.id]).toEqual(["running", false]);
    });
    expect(await sizeNow()).toBe(2);
  });

  test("deletes a queued member by name, in a call of its own", async () => {
    const { gce, groups, group, bodies } = await start(2);
    const [first, second] = await groups.members(group);
    const instance = `https://www.googleapis.com/compute/v1/projects/rig-project/zones/${first.zone}/instances/${first.name}`;
    const body = { managedInstances: [{ instance }, { name: second.name, currentAction: "CREATING" }] };
    gce.inject({ match: calling("listManagedInstances"), fault: { kind: "body", body } });
    await groups.remove(group, [first.name, second.name]);
    expect(bodies().map(({ instances }) => instances)).toEqual([[instance], [second.name]]);
  });

  test("refuses strangers, used names and impossible sizes before any write", async () => {
    const { groups, group, add, writes } = await start();
    const [own] = await groups.members(group);
    const [other] = await groups.members(await add("pool-big", 1, place));
    const attempts = [
      () => groups.remove(group, [own.name, other.name]),
      () => groups.remove(group, ["nobody"]),
      () => groups.replace(group, [own.providerID!.replace("gce:", "aws:")]),
      () => groups.createInstances(group, [own.name]),
      () => groups.createInstances(group, ["twin", "twin"]),
      () => groups.createInstances(group, ["../x"]),
      ...[-1, 1.5, NaN, 10_001].flatMap((size) => [() => groups.resize(group, size), () => groups.grow(group, size)]),
    ];
    for (const attempt of attempts) await expect(attempt()).rejects.toThrow(InvalidInputError);
    expect(writes()).toEqual([]);
  });

  test("repeats a write whose reply was lost under the same requestId, so that it happens once", async () => {
    const { gce, groups, group, writes, sizeNow } = await start();
    gce.inject({ match: WRITE, fault: { kind: "lostWrite" }, times: 1 });
    await groups.createInstances(group, ["chosen"]);
    await groups.createInstances(group, ["next"]);
    const [first, retry, next] = writes().map(({ query }) => query.requestId);
    expect([retry === first, next === first, await sizeNow()]).toEqual([true, false, 5]);
  });

  test("waits through failed and early polls, and a failed operation keeps its codes", async () => {
    const { gce, groups, group, sizeNow } = await start();
    gce.setLatency({ operationMs: 300 });
    gce.inject({ match: calling("wait"), fault: fail(503), times: 5 });
    gce.inject({ match: calling("wait"), fault: { kind: "waitReturnsEarly" }, times: 1 });
    await groups.resize(group, 4);
    expect(await sizeNow()).toBe(4);
    gce.inject({
      match: WRITE,
      fault: { kind: "operationFails", code: "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", status: 400 },
      times: 1,
    });
    await expect(groups.delete(group)).rejects.toThrow(/^RESOURCE_IN_USE_BY_ANOTHER_RESOURCE: /);
    gce.inject({
      match: WRITE,
      fault: { kind: "operationFails", code: "QUOTA_EXCEEDED", status: 403, message: "No CPUs." },
    });
    await expect(groups.resize(group, 5)).rejects.toMatchObject({
      kind: "quota",
      faults: [{ code: "QUOTA_EXCEEDED", message: "No CPUs." }],
      message: expect.stringMatching(/^QUOTA_EXCEEDED: .*No CPUs. Raise the quota/),
    });
  });

  test("has an unknown outcome when its operation outlasts the time-out", async () => {
    const { gce, groups, group } = await start(1, {}, { operationTimeoutMs: 50 });
    gce.inject({ match: calling("wait"), fault: { kind: "hang" } });
    await expect(groups.resize(group, 2)).rejects.toMatchObject({ kind: "outcomeUnknown" });
  });

  test("stops a read, a list, a write and a wait when the caller's signal aborts", async () => {
    const { gce, groups, group } = await start();
    for (const [verb, call] of [
      ["get", (signal) => groups.get(group.id, { signal })],
      ["listManagedInstances", (signal) => groups.members(group, { signal })],
      ["aggregatedList", (signal) => groups.list({}, { signal })],
      ["resize", (signal) => groups.resize(group, 4, { signal })],
      ["wait", (signal) => groups.resize(group, 5, { signal })],
    ] as const) {
      const { reached, release } = gce.hold({ match: calling(verb) });
      const controller = new AbortController();
      void reached.then(() => controller.abort());
      expect(await call(controller.signal).catch((error) => error)).toBe(controller.signal.reason);
      release();
    }
  });

  test("gives each attempt of a generated client the transport's deadline", async () => {
    const { gce, groups, group } = await start(1, {}, { limits: { timeoutMs: 1000 } });
    gce.inject({ match: calling("listManagedInstances"), fault: { kind: "hang" }, times: 1 });
    expect(await groups.members(group)).toHaveLength(1);
    expect(gce.countCalls(calling("listManagedInstances"))).toBeGreaterThan(1);
  });

  test("has the same members in bulk as in its own listing", async () => {
    const { gce, groups, add } = await start(4);
    for (const name of ["pool-big", "b", "c", "d"]) await add(name, 2, place);
    gce.groups.addTemplate({ name: "v2" });
    gce.groups.setTemplate("b", "v2");
    gce.addVm({ name: "pool-stranger" });
    const all = (await groups.list()).groups;
    const bulk = await groups.membersOfAll(all);
    expect(gce.countCalls(calling("listManagedInstances"))).toBe(0);
    const essentials = (members) =>
      members.map(({ providerID, id, state, update }) => JSON.stringify([providerID, id, state, update])).sort();
    for (const each of all) expect(essentials(bulk.get(each.id))).toEqual(essentials(await groups.members(each)));
  });
});

test.each([
  ["redistributes its VMs", { region: "us-central1" }],
  ["updates proactively", { updatePolicy: { type: "PROACTIVE" } }],
  ["has a GCE autoscaler", { status: { autoscaler: `projects/rig-project/zones/${ZONE}/autoscalers/pool` } }],
])("a group that %s grows by a resize, and refuses names", async (_, settings) => {
  const { gce, groups, add } = await startGroups();
  const group = await add("pool", 1, settings);
  await expect(groups.createInstances(group, ["chosen"])).rejects.toThrow("resize it instead");
  await Promise.all([groups.grow(group, 2), groups.grow(group, 1)]);
  expect(gce.calls.filter(({ write }) => write).map(({ query }) => query.size)).toEqual(["3", "4"]);
  expect((await groups.list()).groups).toMatchObject([{ namedCreation: false }]);
});

describe.each([
  ["may list operations", permissionsOf("instance-groups")],
  ["may not list operations", permissionsOf("instance-groups").filter((name) => !name.endsWith("Operations.list"))],
])("after a process has left an operation in flight, one that %s", (role, permissions) => {
  /** A group of three that grows by a resize, and the slow change that another client has begun. */
  async function start(begin: (groups: InstanceGroups, group: Group, options: object) => Promise<void>) {
    const rig = await startGroups({ project: { permissions } });
    const group = await rig.add("pool", 3, { region: "us-central1" });
    const names = namesOf(rig.gce.groups.members("pool"));
    const earlier = await rig.connect();
    rig.gce.inject({ match: WRITE, fault: { kind: "slowOperation", ms: 300 }, times: 1 });
    const wait = rig.gce.hold({ match: calling("wait"), times: 1 });
    const controller = new AbortController();
    const begun = begin(earlier, group, { signal: controller.signal }).catch(() => {});
    await wait.reached;
    controller.abort();
    await begun;
    wait.release();
    return { ...rig, group, names, size: () => rig.gce.groups.get("pool")!.targetSize };
  }
  const growByFive = (groups: InstanceGroups, group: Group, options: object) => groups.grow(group, 5, options);

  test("grows from the size that the operation leaves", async () => {
    const { groups, group, size, logs } = await start(growByFive);
    await groups.grow(group, 1);
    expect(size()).toBe(9);
    expect(logs.join().includes("compute.regionOperations.list")).toBe(role === "may not list operations");
  });

  test("settles on the group as the operation leaves it", async () => {
    const { groups, group } = await start(growByFive);
    expect(await groups.settle(group)).toMatchObject({ targetSize: 8 });
  });

  test("refuses a resize that was meant to grow the group and would now shrink it", async () => {
    const { gce, groups, group, size } = await start(growByFive);
    // The size that `resize` first reads is the old one, however slowly this test runs.
    const body = { ...gce.groups.get("pool"), targetSize: 3 };
    gce.inject({ match: calling("get"), fault: { kind: "body", body }, times: 1 });
    await expect(groups.resize(group, 4)).rejects.toThrow("has just grown to 8");
    expect(size()).toBe(8);
  });

  test("settles although a member can never be created", async () => {
    const { gce, groups, group, size } = await start(growByFive);
    gce.groups.failCreation("pool", [{ code: "ZONE_RESOURCE_POOL_EXHAUSTED" }]);
    await groups.remove(group, ["long-gone", gce.groups.members("pool")[0].name], { skipAbsent: true });
    expect(size()).toBe(7);
  });
});

test("changes nothing while an earlier operation outlasts the time-out, but is not held up by another group's", async () => {
  const { gce, groups, add } = await startGroups({ operationTimeoutMs: 1000 });
  const [group, other] = [await add("pool", 1), await add("big-pool", 1)];
  gce.inject({ match: WRITE, fault: { kind: "slowOperation", ms: 60_000 }, times: 1 });
  await expect(groups.grow(group, 1)).rejects.toMatchObject({ kind: "outcomeUnknown" });
  const refusal = expect(groups.grow(group, 1)).rejects.toThrow(/earlier operation.*Nothing was changed/);
  await Promise.all([refusal, groups.grow(other, 1)]);
  expect(gce.countCalls({ write: true, name: "pool" })).toBe(1);
});

test("stopped and suspended VMs are standby members only in a group with a standby pool", async () => {
  const { gce, groups, add } = await startGroups();
  const pool = await add("pool", 2, { targetStoppedSize: 1, targetSuspendedSize: 1 });
  const standby = (await groups.members(pool)).filter((member) => member.standby);
  expect([pool.targetSize, standby.map(({ status }) => status).sort()]).toEqual([2, ["SUSPENDED", "TERMINATED"]]);
  const plain = await add("plain", 1);
  gce.stopVm(gce.groups.members("plain")[0].name, "SUSPENDED");
  expect(await groups.members(plain)).toMatchObject([{ status: "SUSPENDED", standby: undefined }]);
});

test("a list takes every page, matches whole names, and leaves out unmanaged groups", async () => {
  const { gce, groups, add } = await startGroups();
  await add("pool", 0);
  await add("pool-big", 0, { region: "us-central1" });
  await add("other", 0);
  gce.inject({ fault: { kind: "shortPages", size: 1 } });
  const listed = async (filter) => namesOf((await groups.list(filter)).groups);
  expect(await listed({})).toEqual(["other", "pool", "pool-big"]);
  expect(await listed({ namePattern: "pool|big" })).toEqual(["pool"]);
  expect(await listed({ location: ZONE })).toEqual(["other", "pool"]);
  await expect(listed({ namePattern: "p)|(x" })).rejects.toThrow(InvalidInputError);
  expect(gce.countCalls(({ method }) => method.startsWith("instanceGroups."))).toBe(0);
});

test("a name is refused when two groups share it, or when a zone that might hold it is down", async () => {
  const { gce, groups, add } = await startGroups();
  const only = await add("only", 0);
  await add("twin", 0);
  await expect(add("twin", 0, { zone: "us-central1-b" })).rejects.toThrow(/several groups.*central1-a.*central1-b/);
  gce.inject({ fault: { kind: "unreachable", zones: ["us-central1-b"] } });
  await expect(groups.get("only")).rejects.toThrow("us-central1-b is unreachable");
  expect(await groups.get(only.id)).toEqual(only);
  expect((await groups.list({ location: ZONE })).failures).toEqual([]);
});

test("the generated clients use the token URL of gce.conf, in a domain-scoped project too", async () => {
  const conf = `${PLACED.replace("rig-project", "example.com:proj")}\ntoken-url = BROKER\ntoken-body = x`;
  const { gce, groups, add } = await startGroups({ conf, project: "example.com:proj" });
  const group = await add("pool", 1);
  await groups.resize(group, 2);
  expect((await groups.members(group))[0].providerID).toContain("gce://example.com:proj/");
  expect([...new Set(gce.calls.map(({ tokenSource }) => tokenSource))]).toEqual(["broker"]);
});
