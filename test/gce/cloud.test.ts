import { expect, test } from "vitest";
import { systemClock } from "../../src/runtime/clock.ts";
import { fail, PLACED, signal, startRig } from "./rig.ts";

const NUMBERED = { project: { number: "4213" }, conf: "project-id = 4213" };

test("with no configuration the place comes from metadata, and zones from the region", async () => {
  const { gce, locate } = await startRig();
  const cloud = await locate();
  expect(cloud).toMatchObject({ project: "rig-project", zone: "us-central1-a", region: "us-central1" });
  expect(gce.calls).toEqual([]);
  expect(await cloud.zones.get(signal)).toEqual({ names: gce.zones, complete: true });
});

test("a configured place needs no metadata server, and a missing one says what to set", async () => {
  const placed = await startRig({ conf: PLACED });
  await placed.locate();
  expect(placed.gce.metadata.calls).toEqual([]);
  const { gce, locate } = await startRig();
  gce.metadata.inject({ fault: { kind: "htmlNotFound" } });
  await expect(locate()).rejects.toThrow("project-id, local-zone");
});

test("a project number becomes its id, by the API or else by metadata", async () => {
  const { gce, locate } = await startRig(NUMBERED);
  expect((await locate()).project).toBe("rig-project");
  gce.project.deny("compute.projects.get");
  expect((await locate()).project).toBe("rig-project");
  gce.metadata.override("project/numeric-project-id", "9");
  expect((await locate()).project).toBe("4213");
});

test("an outage never leaves a project number in place of its id", async () => {
  const { gce, locate } = await startRig(NUMBERED);
  gce.inject({ fault: fail(503) });
  expect((await locate()).project).toBe("rig-project");
  gce.metadata.override("project/numeric-project-id", "9");
  await expect(locate()).rejects.toMatchObject({ kind: "transient" });
});

/** Backoffs take no time, and the test can skip ahead. */
async function startSkippingRig() {
  let skippedMs = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + skippedMs, sleep: async () => {} };
  return { ...(await startRig({ clock })), skip: (ms: number) => (skippedMs += ms) };
}

test.each([
  [503, true],
  [403, false],
])("the known zones are still searched when their next list gets a %i", async (status, complete) => {
  const { gce, locate, skip } = await startSkippingRig();
  const { zones } = await locate();
  await zones.get(signal);
  const mend = gce.inject({ match: { method: "zones.list" }, fault: fail(status) });
  skip(11 * 60_000);
  expect(await zones.get(signal)).toEqual({ names: gce.zones, complete });
  mend();
  skip(2 * 60_000);
  expect(await zones.get(signal)).toEqual({ names: gce.zones, complete: true });
  expect(gce.countCalls({ method: "zones.list", status: 200 })).toBe(2);
});

test("a token that cannot be renewed is used until it runs out", async () => {
  const { gce, get, skip } = await startSkippingRig();
  await get();
  gce.metadata.inject({ fault: { kind: "htmlNotFound" } });
  skip(59 * 60_000);
  expect(await get()).toMatchObject({ name: "control-plane" });
  skip(60_000);
  await expect(get()).rejects.toMatchObject({ kind: "unauthenticated" });
});
