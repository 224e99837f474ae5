import fc from "fast-check";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { DeadlineError, NEVER_ABORTED, withDeadline } from "../../src/runtime/abort.ts";
import { Batcher } from "../../src/runtime/batcher.ts";
import { Changes } from "../../src/runtime/changes.ts";
import { systemClock as clock } from "../../src/runtime/clock.ts";
import { Expiring } from "../../src/runtime/expiring.ts";
import { Backlog } from "../../src/runtime/backlog.ts";
import { Pacer } from "../../src/runtime/pacer.ts";
import { RateLimiter } from "../../src/runtime/rate-limiter.ts";
import { createRuntime } from "../../src/runtime/runtime.ts";
import { Semaphore } from "../../src/runtime/wait-line.ts";
import { WorkQueue } from "../../src/runtime/work-queue.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());
const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
const sleep = (ms) => clock.sleep(ms, NEVER_ABORTED);

describe("the work queue", () => {
  function start(reconcile, runtime = createRuntime()) {
    const stop = new AbortController();
    const queue = new WorkQueue({ name: "test", firstBackoffMs: 100, longestBackoffMs: 1000, reconcile }, runtime);
    return { queue, stop, stopped: queue.run(stop.signal) };
  }

  test("a key added many times during its pass gets exactly one more, and never two at once", async () => {
    const log = [];
    const { queue } = start(async () => {
      log.push("start");
      await sleep(50);
      log.push("end");
      return "done";
    });
    for (let count = 0; count < 4; count++) {
      queue.add("a");
      await pass(10);
    }
    await pass(500);
    expect(log).toEqual(["start", "end", "start", "end"]);
  });

  test("a failing key backs off without holding up another", async () => {
    const passes = { bad: 0, good: 0 };
    const { queue } = start(async (key) => {
      passes[key]++;
      if (key === "bad") throw new Error("no");
      return "done";
    });
    queue.add("bad");
    queue.add("good");
    await pass(1);
    expect(passes).toEqual({ bad: 1, good: 1 });
    await pass(10_000);
    expect(passes.bad).toBeGreaterThanOrEqual(13);
    expect(passes.bad).toBeLessThanOrEqual(24);
    expect(passes.good).toBe(1);
  });

  test.for([
    ["error", new TypeError("no")],
    ["error", new Error("wrapped", { cause: new RangeError("no") })],
    ["warn", new Error("refused")],
    ["warn", new TypeError("fetch failed", { cause: new Error("ECONNRESET") })],
  ] as const)("a pass is logged at %s for %s", async ([level, error]) => {
    const levels: string[] = [];
    const log = { ...createRuntime().log, warn: () => levels.push("warn"), error: () => levels.push("error") };
    const { queue } = start(() => Promise.reject(error), createRuntime({ log }));
    queue.add("a");
    await pass(1);
    expect(levels).toEqual([level]);
  });

  test("stopping waits for the passes under way and leaves no timer", async () => {
    let finished = false;
    const { queue, stop, stopped } = start(async (key) => {
      if (key === "later") return { againInMs: 5000 };
      await sleep(50);
      finished = true;
      return "retry";
    });
    queue.add("later");
    queue.add("slow");
    await pass(10);
    stop.abort();
    const outcome = stopped.then(() => finished);
    await pass(100);
    expect(await outcome).toBe(true);
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe("the batcher", () => {
  function create() {
    const batches = [];
    const start = (items, signal) => {
      const batch = { items: [...items], startedAt: clock.now(), signal };
      batches.push(batch);
      return () => sleep(100).then(() => batch);
    };
    return {
      batches,
      batcher: new Batcher({ firstGapMs: 40, longestGapMs: 400, ready: async () => {}, start }, clock),
    };
  }

  test("every request is answered by work that started after it, within the longest gap", () =>
    fc.assert(
      fc.asyncProperty(fc.array(fc.nat(300), { maxLength: 30 }), async (pauses) => {
        const { batcher } = create();
        const answers = [];
        for (const [item, pause] of pauses.entries()) {
          await pass(pause);
          const askedAt = clock.now();
          answers.push(batcher.request(item, NEVER_ABORTED).then((batch) => ({ item, askedAt, batch })));
        }
        await pass(1000);
        for (const { item, askedAt, batch } of await Promise.all(answers)) {
          expect(batch.items).toContain(item);
          expect(batch.startedAt - askedAt).toBeGreaterThanOrEqual(0);
          expect(batch.startedAt - askedAt).toBeLessThanOrEqual(401);
        }
      }),
      { numRuns: 30 },
    ));

  test("a stream of requests takes few batches", async () => {
    const { batcher, batches } = create();
    for (let item = 0; item < 400; item++) {
      void batcher.request(item, NEVER_ABORTED);
      await pass(5);
    }
    await pass(1000);
    expect(batches.flatMap(({ items }) => items)).toHaveLength(400);
    expect(batches.length).toBeLessThan(11);
  });

  test("a caller that asks again after each answer never waits", async () => {
    const start = () => async () => clock.now();
    const batcher = new Batcher({ firstGapMs: 40, longestGapMs: 400, ready: async () => {}, start }, clock);
    for (let count = 0; count < 10; count++) {
      const askedAt = clock.now();
      const answer = batcher.request(count, NEVER_ABORTED);
      await pass(2);
      expect((await Promise.race([answer, Infinity])) - askedAt).toBeLessThan(2);
    }
  });

  test("shared work is cancelled only when its last waiter gives up", async () => {
    const { batcher, batches } = create();
    const waiters = [new AbortController(), new AbortController()];
    const results = Promise.allSettled(waiters.map(({ signal }, item) => batcher.request(item, signal)));
    await pass(10);
    waiters[0].abort();
    expect(batches[0].signal.aborted).toBe(false);
    waiters[1].abort();
    expect(batches[0].signal.aborted).toBe(true);
    expect((await results).map(({ status }) => status)).toEqual(["rejected", "rejected"]);
  });
});

describe("the rate limiter", () => {
  test("lets through the burst, then the rate", async () => {
    const limiter = new RateLimiter(15, 500, clock);
    let taken = 0;
    for (let count = 0; count < 3000; count++) void limiter.take("foreground", NEVER_ABORTED).then(() => taken++);
    await pass(0);
    expect(taken).toBe(500);
    await pass(60_000);
    expect(taken).toBeGreaterThan(1390);
    expect(taken).toBeLessThanOrEqual(1400);
  });

  test("background callers leave half of the burst, and are overtaken", async () => {
    const limiter = new RateLimiter(1, 10, clock);
    const order = [];
    const take = (priority) => void limiter.take(priority, NEVER_ABORTED).then(() => order.push(priority[0]));
    for (let count = 0; count < 8; count++) take("background");
    for (let count = 0; count < 6; count++) take("foreground");
    await pass(20_000);
    expect(order.join("")).toBe("bbbbbbffffffbb");
  });

  test("a pause holds everyone", async () => {
    const limiter = new RateLimiter(100, 10, clock);
    limiter.pause(1000);
    let taken = false;
    void limiter.take("foreground", NEVER_ABORTED).then(() => (taken = true));
    await pass(990);
    expect(taken).toBe(false);
    await pass(30);
    expect(taken).toBe(true);
  });
});

test("a semaphore keeps its size when a waiter gives up", async () => {
  const semaphore = new Semaphore(1);
  const quitter = new AbortController();
  const started = [];
  const run = (name, signal) => semaphore.run(signal, () => (started.push(name), sleep(10)));
  const results = Promise.allSettled([run("a", NEVER_ABORTED), run("b", quitter.signal), run("c", NEVER_ABORTED)]);
  quitter.abort();
  await pass(5);
  expect(started).toEqual(["a"]);
  await pass(50);
  expect(started).toEqual(["a", "c"]);
  expect((await results)[1].status).toBe("rejected");
});

test("a deadline aborts the work with its own error", async () => {
  const result = withDeadline(50, NEVER_ABORTED, (signal) => clock.sleep(1000, signal)).catch((error) => error);
  await pass(60);
  expect(await result).toBeInstanceOf(DeadlineError);
});

test("an expiring value is loaded once for all, and again after it expires or fails", async () => {
  let loads = 0;
  const value = new Expiring(clock, async () => {
    if (++loads === 2) throw new Error("down");
    return { value: loads, validForMs: 100 };
  });
  expect(await Promise.all([value.get(NEVER_ABORTED), value.get(NEVER_ABORTED)])).toEqual([1, 1]);
  await pass(101);
  await expect(value.get(NEVER_ABORTED)).rejects.toThrow("down");
  expect(await value.get(NEVER_ABORTED)).toBe(3);
  value.invalidate(1);
  expect(await value.get(NEVER_ABORTED)).toBe(3);
});

test("a value that is still usable outlasts a load that hangs, unless it was refused", async () => {
  let loads = 0;
  const value = new Expiring(clock, async () => {
    if (++loads > 1) await clock.sleep(60_000, NEVER_ABORTED);
    return { value: loads, validForMs: 100, usableForMs: Infinity };
  });
  await value.get(NEVER_ABORTED);
  await pass(101);
  const during = value.get(NEVER_ABORTED);
  await pass(5000);
  expect(await Promise.race([during, Promise.resolve("waiting")])).toBe(1);
  value.invalidate(1);
  const after = value.get(NEVER_ABORTED);
  await pass(60_000);
  expect(await after).toBe(2);
});

test("a long dry run forgets the changes that no longer come up, and repeats none that do", () => {
  const logged: string[] = [];
  const changes = new Changes(true, { ...createRuntime().log, info: ({ object }: any) => logged.push(object) });
  const propose = (object: string) => changes.proceed({ object, action: "Deleting the Node", details: {} });
  propose("node/once");
  for (let index = 0; index < 30_000; index++) for (const name of ["lasting", index]) propose(`node/${name}`);
  propose("node/once");
  expect(logged.filter((object) => /once|lasting/.test(object))).toEqual(["node/once", "node/lasting", "node/once"]);
});

test("slow work gives its place to the next, and still yields its own result", async () => {
  const pacer = new Pacer(1, 100, clock);
  const started = [];
  const run = (name, ms) => pacer.run(NEVER_ABORTED, () => (started.push(name), sleep(ms).then(() => name)));
  const results = Promise.all([run("slow", 1000), run("quick", 10), run("last", 10)]);
  await pass(105);
  expect(started).toEqual(["slow", "quick"]);
  await pass(1000);
  expect(await results).toEqual(["slow", "quick", "last"]);
});

test("a key in a backlog is queued when another's turn ends or has lasted too long", async () => {
  const queued = [];
  const backlog = new Backlog({ size: 1, holdMs: 100, queue: (key) => queued.push(key) }, clock);
  expect(["quick", "slow", "third", "last"].map((key) => backlog.takeTurn(key))).toEqual([true, false, false, false]);
  await pass(50);
  backlog.endTurn("quick");
  await pass(99);
  expect([queued, backlog.takeTurn("slow")]).toEqual([["slow"], true]);
  await pass(2);
  // The end of the slow pass frees no second place.
  backlog.endTurn("slow");
  expect(queued).toEqual(["slow", "third"]);
  backlog.clear();
  await pass(1000);
  expect(queued).toEqual(["slow", "third"]);
});
