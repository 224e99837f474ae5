import { expect, test } from "vitest";
import { FIREWALLS, firewall, startBuilder } from "./gce-balancer-fixture.ts";

const RULE = `${FIREWALLS}/rule`;
const NEVER_MS = 600_000;

async function startWithRule() {
  const rig = await startBuilder();
  await rig.insert(FIREWALLS, firewall("rule"));
  const stored = rig.gce.project.collection<any>(FIREWALLS);
  const slowNext = (ms: number, effectAt?: "start" | "end") =>
    rig.gce.inject({ times: 1, fault: { kind: "slowOperation", ms, effectAt } });
  return { ...rig, stored, slowNext };
}

test.each([
  ["start", 1],
  ["end", 1000],
] as const)("with its effect at the %s, a running operation leaves the priority at %i", async (effectAt, priority) => {
  const { gce, get, begin, current } = await startWithRule();
  gce.setLatency({ operationMs: NEVER_MS, effectAt });
  const operation = await begin("PATCH", RULE, { priority: 1 });
  expect([(await get(RULE)).priority, (await current(operation)).status]).toEqual([priority, "RUNNING"]);
});

test.each(["start", "end"] as const)("an insert with its effect at the %s holds its name while it runs", async (at) => {
  const { begin, insert, slowNext } = await startWithRule();
  slowNext(NEVER_MS, at);
  await begin("POST", FIREWALLS, firewall("slow"));
  expect(await insert(FIREWALLS, firewall("slow"))).toMatch(/^refused 409/);
  expect(await insert(FIREWALLS, firewall("other"))).toBe("done");
});

test.each([
  ["start", "start"],
  ["start", "end"],
  ["end", "start"],
  ["end", "end"],
] as const)("a slow write (%s) takes effect and ends before a later fast one (%s)", async (first, second) => {
  const { gce, begin, current, write, slowNext, stored } = await startWithRule();
  const priorities: number[] = [];
  gce.afterWrite(() => priorities.push(stored.get("rule").priority));
  slowNext(150, first);
  const slow = await begin("PATCH", RULE, { priority: 1 });
  slowNext(0, second);
  expect(await write("PATCH", RULE, { priority: 2 })).toBe("done");
  expect([(await current(slow)).status, priorities]).toEqual(["DONE", [1, 2]]);
});

test.each(["DELETE", "PATCH"])("a running %s leaves a later resource of the same name alone", async (method) => {
  const { gce, write, slowNext, stored } = await startWithRule();
  const successor = { ...stored.get("rule"), id: "1" };
  gce.before({ at: "reply", match: { write: true }, run: () => stored.put(successor) });
  slowNext(50);
  expect(await write(method, RULE, { priority: 1 })).toMatch(/^failed 404/);
  expect(stored.get("rule")).toBe(successor);
});

test("a name is free once its deletion has taken effect, although the operation runs on", async () => {
  const { begin, insert, outcome, slowNext, stored } = await startWithRule();
  slowNext(150, "start");
  const deletion = await begin("DELETE", RULE);
  expect(await insert(FIREWALLS, firewall("rule"))).toBe("done");
  expect(await outcome(deletion)).toBe("done");
  expect(stored.get("rule")).toBeDefined();
});

test("afterWrite hears of each write that takes effect, until it is unsubscribed", async () => {
  const { gce, write } = await startWithRule();
  const heard: unknown[] = [];
  const unsubscribe = gce.afterWrite((applied) => heard.push(applied));
  gce.inject({ times: 1, fault: { kind: "operationFails" } });
  await write("DELETE", RULE);
  await write("PATCH", RULE, { priority: 1 });
  unsubscribe();
  await write("DELETE", RULE);
  expect(heard).toEqual([{ method: "firewalls.patch", targetLink: gce.project.link(RULE) }]);
});

test("what a listener throws is kept for the test, and the write succeeds", async () => {
  const { gce, write } = await startWithRule();
  gce.afterWrite(() => expect.fail("exposed"));
  expect(await write("DELETE", RULE)).toBe("done");
  expect(gce.rejected.splice(0)).toEqual([expect.stringMatching(/firewalls\.delete.*exposed/)]);
});
