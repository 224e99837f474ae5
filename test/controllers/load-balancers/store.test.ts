import { expect, test } from "vitest";
import { ResourceStore } from "../../../src/controllers/load-balancers/store.ts";
import { signal, startRig } from "../../gce/rig.ts";
import { FakeClock } from "../../support/fake-clock.ts";

const RULE = "projects/rig-project/global/firewalls/k8s-one";
const OTHER_RULE = "projects/rig-project/global/firewalls/k8s-two";
const WRITTEN = { name: "k8s-one" };

/** Compute has neither rule, so a list plays one that lags behind what the store was told. */
async function start() {
  const clock = new FakeClock();
  const { gce, locate } = await startRig({ clock, limits: { timeoutMs: 80_000 } });
  const store = new ResourceStore(await locate(), clock);
  const list = () => Promise.all([RULE, OTHER_RULE].map((path) => store.read([path], "serving", signal)));
  return { clock, gce, store, list };
}

test.each([
  [4999, WRITTEN],
  [5000, undefined],
])("a list that starts %i ms after a write leaves %j", async (ms, value) => {
  const { clock, store, list } = await start();
  store.put(RULE, WRITTEN);
  await clock.advance(ms);
  await list();
  expect(store.peek(RULE)).toEqual(value);
});

test("a get is believed at once after a write, and so is a list after a failed write", async () => {
  const { store, list } = await start();
  store.put(RULE, WRITTEN);
  await store.get(RULE, "serving", signal);
  expect(store.peek(RULE)).toBeUndefined();
  store.invalidate(RULE);
  await list();
  expect(store.knows(RULE)).toBe(true);
});

test.each(["get", "list"])("a %s from before a write does not undo it, however late its reply", async (verb) => {
  const { clock, gce, store, list } = await start();
  const held = gce.hold({ match: { method: `firewalls.${verb}` }, at: "reply" });
  const reading = verb === "get" ? store.get(RULE, "serving", signal) : list();
  await held.reached;
  await clock.advance(1);
  store.put(RULE, WRITTEN);
  await clock.advance(10 * 60_000);
  held.release();
  await reading;
  expect(store.peek(RULE)).toEqual(WRITTEN);
});

test("a get confirms as of its start, and a list never does", async () => {
  const { clock, gce, store, list } = await start();
  const held = gce.hold({ at: "reply" });
  const getting = store.get(RULE, "serving", signal);
  await held.reached;
  await clock.advance(10 * 60_000);
  held.release();
  await getting;
  expect([store.isConfirmed(RULE, 0), store.isConfirmed(RULE, 1)]).toEqual([true, false]);
  await list();
  expect(store.isConfirmed(RULE, 0)).toBe(false);
});
