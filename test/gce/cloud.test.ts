import { expect, test } from "vitest";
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
  await expect(locate()).rejects.toMatchObject({ kind: "transient" });
});
