import { expect, test } from "vitest";
import { InvalidInputError } from "../../../src/runtime/errors.ts";
import { fail } from "../../gce/rig.ts";
import { calling, namesOf, startGroups, ZONE } from "./rig.ts";

test("a machine type is kept for an hour, and a custom one is read from its name", async () => {
  const { gce, groups, skip } = await startGroups();
  const read = () => groups.gce.machineType(ZONE, "e2-standard-4");
  const gets = () => gce.countCalls({ method: "machineTypes.get" });
  expect((await Promise.all([read(), read()]))[1]).toMatchObject({ cpus: 4, memoryMiB: 16_384 });
  expect(await groups.gce.machineType(ZONE, "n2-custom-6-8192-ext")).toMatchObject({ cpus: 6, memoryMiB: 8192 });
  expect(gets()).toBe(1);
  skip(3_600_001);
  await read();
  expect(gets()).toBe(2);
});

test.each(["machineTypes", "diskTypes", "cpuPlatforms"] as const)("%s gives every page or an error", async (method) => {
  const { gce, groups } = await startGroups();
  const whole = await groups.gce[method]();
  expect(Object.keys(whole).length).toBeGreaterThan(2);
  gce.inject({ match: ({ query }) => !query.pageToken, fault: { kind: "shortPages", size: 2 } });
  expect(await groups.gce[method]()).toEqual(whole);
  gce.inject({ match: ({ query }) => Boolean(query.pageToken), fault: fail(403) });
  await expect(groups.gce[method]()).rejects.toMatchObject({ kind: "denied" });
});

test("a region's zones are given by name", async () => {
  const { gce, groups } = await startGroups();
  expect(await groups.gce.zones()).toEqual(gce.zones);
  expect(await groups.gce.zones("europe-west1")).toEqual(["europe-west1-b", "europe-west1-c"]);
});

test("reservations come from every zone, and those read before a failure come with it", async () => {
  const { gce, groups } = await startGroups();
  gce.addProject({ id: "shared" });
  gce.groups.addReservation({ name: "a", zone: ZONE, machineType: "e2-standard-4", count: 3 });
  gce.groups.addReservation({ name: "b", zone: "us-central1-b", machineType: "e2-standard-4", count: 1 });
  gce.inject({ match: ({ query }) => !query.pageToken, fault: { kind: "shortPages", size: 1 } });
  expect(await groups.gce.reservations()).toMatchObject({
    reservations: [{ name: "a", zone: ZONE, count: 3, machineType: "e2-standard-4" }, { name: "b" }],
    failure: undefined,
  });
  expect(await groups.gce.reservations({ project: "shared" })).toEqual({ reservations: [], failure: undefined });
  gce.inject({ match: ({ query }) => Boolean(query.pageToken), fault: fail(403) });
  expect(await groups.gce.reservations()).toMatchObject({ reservations: [{ name: "a" }], failure: { kind: "denied" } });
});

test("a template is read, once, from the project and scope that its URL names", async () => {
  const { gce, groups } = await startGroups();
  gce.addProject({ id: "shared" });
  gce.groups.addTemplate({ name: "v1", project: "shared", properties: { machineType: "n2-standard-2" } });
  gce.groups.addTemplate({ name: "v1", region: "europe-west1", properties: { machineType: "n2-standard-8" } });
  for (const [scope, machineType] of [
    ["shared/global", "n2-standard-2"],
    ["rig-project/regions/europe-west1", "n2-standard-8"],
    ["shared/global", "n2-standard-2"],
  ]) {
    const path = `projects/${scope}/instanceTemplates/v1`;
    expect(await groups.gce.template(`https://www.googleapis.com/compute/v1/${path}`)).toMatchObject({
      path,
      machineType,
    });
  }
  expect(gce.countCalls({ name: "v1" })).toBe(2);
});

test("a zone's VMs come over every page, each with the group that created it", async () => {
  const { gce, groups, add } = await startGroups();
  const group = await add("pool", 3);
  gce.inject({ match: calling("list"), fault: { kind: "shortPages", size: 2 } });
  expect((await groups.gce.instances(ZONE)).map(({ groupId }) => groupId)).toEqual([
    undefined,
    group.id,
    group.id,
    group.id,
  ]);
  expect(namesOf(await groups.gce.instances(ZONE, { filter: "name eq control.*" }))).toEqual(["control-plane"]);
});

test("a name that would change the URL is refused without a call", async () => {
  const { gce, groups } = await startGroups();
  for (const attempt of [
    () => groups.gce.machineTypes("a/../b"),
    () => groups.gce.machineType(ZONE, "x?y"),
    () => groups.gce.zones(""),
    () => groups.gce.reservations({ project: ".." }),
    () => groups.gce.template("projects/p/global/instanceTemplates/a#b"),
  ]) {
    await expect(attempt()).rejects.toThrow(InvalidInputError);
  }
  expect(gce.calls).toEqual([]);
});
