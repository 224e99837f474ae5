import { expect, test, vi } from "vitest";
import type { Clock } from "../../src/runtime/clock.ts";
import { fail, signal, startRig } from "./rig.ts";

/** Time passes only when the test says so. */
function manualClock() {
  let now = 0;
  const timers = new Set<{ at: number; callback: () => void }>();
  const clock: Clock = {
    now: () => now,
    after(ms, callback) {
      const timer = { at: now + ms, callback };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
    sleep: async () => {},
  };
  const advance = (ms: number) => {
    now += ms;
    for (const timer of timers) if (timer.at <= now && timers.delete(timer)) timer.callback();
  };
  return { clock, advance };
}

test("an attempt that gets no reply ends at its deadline", async () => {
  const { gce, get } = await startRig({ limits: { timeoutMs: 50 } });
  gce.inject({ fault: { kind: "hang" } });
  await expect(get()).rejects.toMatchObject({ kind: "transient" });
});

test("a cancelled call rejects with the caller's reason and is not retried", async () => {
  const { gce, get } = await startRig();
  const [held, controller, reason] = [gce.hold(), new AbortController(), new Error("stop")];
  const reply = get("control-plane", controller.signal);
  await held.reached;
  controller.abort(reason);
  await expect(reply).rejects.toBe(reason);
  await expect(get("control-plane", controller.signal)).rejects.toBe(reason);
  expect(gce.calls).toHaveLength(1);
});

test.each([
  fail(500),
  fail(503),
  fail(400, "resourceNotReady"),
  { kind: "reset" },
  { kind: "cutOff" },
  { kind: "malformedJson" },
  { kind: "body", body: [] },
] as const)("a read outlasts three faults of %j", async (fault) => {
  const { gce, get } = await startRig();
  gce.inject({ fault, times: 3 });
  expect((await get()).name).toBe("control-plane");
  expect(gce.calls).toHaveLength(4);
});

test.each([
  ["invalid", fail(400), 1],
  ["inUse", fail(400, "resourceInUseByAnotherResource"), 1],
  ["notReady", fail(400, "resourceNotReady"), 4],
  ["unauthenticated", fail(401), 2],
  ["denied", fail(403), 1],
  ["denied", fail(403, "accessNotConfigured"), 1],
  ["quota", fail(403, "quotaExceeded"), 1],
  ["alreadyExists", fail(409), 1],
  ["staleFingerprint", fail(412), 1],
  ["transient", fail(502), 4],
  ["unresolved", { kind: "projectNotFound" }, 1],
  ["unresolved", { kind: "projectNotFound", olderText: true }, 1],
  ["unresolved", { kind: "htmlNotFound" }, 1],
] as const)("%s is the error for %j, after %i calls", async (kind, fault, calls) => {
  const { gce, get } = await startRig();
  gce.inject({ fault });
  await expect(get()).rejects.toMatchObject({ name: "ComputeError", kind });
  expect(gce.calls).toHaveLength(calls);
});

test("a rejected token is replaced, even when another fault came first", async () => {
  const { gce, get } = await startRig();
  await get();
  gce.tokens.revokeAll();
  gce.inject({ fault: fail(503), times: 1 });
  gce.before({ at: "reply", times: 1, run: () => gce.inject({ fault: fail(401), times: 1 }) });
  expect((await get()).name).toBe("control-plane");
  expect(gce.calls.at(-2)?.status).toBe(401);
  expect(gce.metadata.countCalls({ token: true })).toBe(2);
});

test("calls past the burst wait, and the foreground goes before the background", async () => {
  const { clock, advance } = manualClock();
  const { gce, compute, list, get } = await startRig({ clock, limits: { qps: 1, burst: 2 } });
  await Promise.all([get(), get()]);
  const background = compute.get(`${list}/sweep`, { priority: "background" }, signal);
  const foreground = get("joining");
  expect(compute.transport.reads.waiting).toBe(2);
  advance(1000);
  await foreground;
  expect(compute.transport.reads.waiting).toBe(1);
  advance(1000);
  await background;
  expect(gce.calls.slice(2).map(({ name }) => name)).toEqual(["joining", "sweep"]);
});

test.each([fail(403, "rateLimitExceeded"), fail(429)])("%j pauses every reader", async (fault) => {
  const { clock, advance } = manualClock();
  const { gce, compute, get } = await startRig({ clock });
  gce.inject({ fault, times: 1 });
  const refused = get();
  await vi.waitFor(() => expect(compute.transport.reads.waiting).toBe(1), 20_000);
  const other = get();
  advance(400);
  expect([compute.transport.reads.waiting, gce.calls.length]).toEqual([2, 1]);
  advance(1000);
  expect(await refused).toEqual(await other);
});
