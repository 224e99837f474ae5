import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Label } from "../../../src/kube/well-known.ts";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { BRANCH, concerns, from, guardedScenes, OFFICE, REFUSED, TIER } from "./guards.ts";
import { BALANCING, INTERNAL, ports } from "./scenes.ts";

const sandbox = await useSandbox();
const { gce, admin } = sandbox;
const { build, create, edit, ipOf, reaches, served, warned, ...scene } = guardedScenes(sandbox);
await Promise.all([scene.setClusterId(), scene.joinNodes(2)]);

const QUOTA = "FORWARDING_RULES";
const WAVE = 25;
const SMALL_BUDGET = { qps: 5, burst: 40 };
const FEW_CALLS = 5;
type Manager = Awaited<ReturnType<typeof sandbox.startManager>>;

/** Load balancers' names, by Service. */
const failing = new Map<string, string>();
let healthy: { lb: string; ip: string };
let manager: Manager;

const addWave = (prefix: string) =>
  Promise.all(
    Array.from({ length: WAVE }, async (_, index) => {
      const name = `${prefix}-${index}`;
      failing.set(name, await create(name, {}, index % 5 === 4 ? INTERNAL : {}));
    }),
  );
/** The Services that this manager has not yet reported as failing on the quota. */
function unreported() {
  const reported = new Set(manager.logs.filter(({ msg }) => msg?.includes(QUOTA)).map(({ service }) => service));
  return [...failing.keys()].filter((name) => !reported.has(name));
}
/** Without the sweep of VMs, which goes on regardless. */
const callsSince = (count: number) =>
  gce.calls.slice(count).filter(({ method }) => !/^(instances|zones)\./.test(method));

async function restart(flags: string[]) {
  await manager?.stop();
  manager = await sandbox.startManager([BALANCING[0]!, ...flags]);
}

beforeAll(async () => {
  await restart(["--gce-api-qps=2000"]);
  await scene.warmUp();
  [healthy] = await Promise.all([build("healthy", from(OFFICE, BRANCH)), build("inner", {}, INTERNAL)]);
});

test("an invalid Service causes no calls until it changes", async () => {
  const { ip } = await build("spoilt");
  await Promise.all([scene.annotate("spoilt", { [TIER]: "Gold" }), create("sctp", ports([80], "SCTP"))]);
  await Promise.all([warned("spoilt", REFUSED), warned("sctp", REFUSED)]);
  await sleep(500);
  const before = gce.calls.length;
  await sleep(3500);
  const calls = callsSince(before).map(({ method }) => method);

  await edit("spoilt", { metadata: { annotations: { [TIER]: null } }, spec: ports([80, 81]) });
  await edit("sctp", { spec: ports([80]) });
  await served(OFFICE, ip, 81);
  await served(OFFICE, await ipOf("sctp"));
  expect(calls).toEqual([]);
});

describe("with the quota spent", () => {
  beforeAll(async () => {
    gce.project.resourceQuotas.set(QUOTA, scene.ruleCount());
    await addWave("early");
    await eventually(() => expect(unreported()).toEqual([]));
  });

  describe.concurrent("and the call budget too", () => {
    beforeAll(async () => {
      await restart([`--gce-api-qps=${SMALL_BUDGET.qps}`, `--gce-api-burst=${SMALL_BUDGET.burst}`]);
      gce.clearCalls();
      await addWave("late");
      await eventually(() =>
        expect(gce.countCalls({ write: false }) > SMALL_BUDGET.burst + 10 || unreported().length === 0).toBe(true),
      );
    });

    /** The calls so far that had to wait for the budget. Reads and writes have a burst each. */
    const rationed = () =>
      [false, true].reduce((sum, write) => sum + Math.max(0, gce.countCalls({ write }) - SMALL_BUDGET.burst), 0);

    /** In a queue that is served in order, every failing Service would make a call first. */
    async function expectToOvertake(action: () => Promise<unknown>, done: () => boolean | Promise<boolean>) {
      await action();
      const before = rationed();
      let ahead = 0;
      while (!(await done()) && (ahead = rationed() - before) < failing.size) await sleep(50);
      expect(ahead, "calls that went first").toBeLessThan(failing.size);
    }

    test("a Node is initialised ahead of the failing Services' calls", () =>
      expectToOvertake(
        () => sandbox.join({ name: "rig-node-new", tags: ["rig-node"] }),
        async () => Boolean((await sandbox.node("rig-node-new")).spec.providerID),
      ));

    test("a narrowing lands ahead of the failing Services' calls", () =>
      expectToOvertake(
        () => edit("healthy", { spec: from(OFFICE) }),
        () => !reaches(BRANCH, healthy.ip),
      ));
  });

  describe("and calls to spare", () => {
    beforeAll(async () => {
      await restart(["--gce-api-qps=2000"]);
      await eventually(() => expect(unreported()).toEqual([]));
    });

    test("a retry costs a few calls", async () => {
      // A backoff that doubles from a second allows three retries in this time.
      const before = gce.calls.length;
      await sleep(7000);
      expect(callsSince(before).length / failing.size).toBeLessThanOrEqual(3 * FEW_CALLS);
    });

    test("a change of Nodes makes no failing Service try again", async () => {
      const CHANGES = 4;
      const tries = new Map([...failing.values()].map((lb) => [lb, 0]));
      for (let change = 0; change < CHANGES; change++) {
        const before = gce.calls.length;
        const excluded = change % 2 === 0;
        await admin.merge(`${NODES}/rig-node-0000`, {
          metadata: { labels: { [Label.excludeFromLoadBalancers]: excluded ? "true" : null } },
        });
        await eventually(() => expect(scene.members(healthy.lb).includes("rig-node-0000")).toBe(!excluded));
        await sleep(300);
        const calls = callsSince(before);
        for (const [lb, count] of tries) tries.set(lb, count + Number(calls.some((call) => concerns(call, lb))));
      }
      // Its own backoff may end during one change, or two.
      expect(Math.max(...tries.values())).toBeLessThanOrEqual(2);
    });

    test("no failing Service holds an address between its attempts", async () => {
      const holders = new Set(failing.values());
      await eventually(() => {
        for (const lb of holders) if (scene.addressesOf(lb).length === 0) holders.delete(lb);
        expect(holders.size).toBe(0);
      });
    });

    test("each failing Service is told the quota's name, and is built once that is raised", async () => {
      await Promise.all([...failing.keys()].map((name) => warned(name, REFUSED, QUOTA)));
      gce.project.resourceQuotas.clear();
      await eventually(() => {
        const waiting = [...failing].filter(([, lb]) => !reaches(OFFICE, scene.rule(lb)?.IPAddress));
        expect(waiting.map(([name]) => name)).toEqual([]);
      }, 80_000);
    });
  });
});

afterAll(() => expect(gce.rejected).toEqual([]));
