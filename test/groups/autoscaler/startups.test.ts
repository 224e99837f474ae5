import { expect, test } from "vitest";
import { Startups } from "../../../src/groups/autoscaler/startups.ts";
import { systemClock } from "../../../src/runtime/clock.ts";

test("a group is starting Nodes from the loop after a scale-up until just before scale-down may resume", async () => {
  let now = 0;
  const startups = new Startups({ ...systemClock, now: () => now });
  await expect(startups.scaleUp("refused", () => Promise.reject(new Error("no")))).rejects.toThrow("no");
  await startups.scaleUp("pool", async () => void (now = 60_000));
  expect(startups.isStarting("pool")).toBe(false);
  startups.beginLoop();
  now = 8 * 60_000;
  expect([startups.isStarting("pool"), startups.isStarting("refused")]).toEqual([true, false]);
  now = 9.5 * 60_000;
  expect(startups.isStarting("pool")).toBe(false);
});
