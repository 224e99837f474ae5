import { expect, onTestFinished, test } from "vitest";
import { parseRange } from "../../../src/runtime/ip-range.ts";
import { RouteController } from "../../../src/controllers/routes/controller.ts";
import { Fleet } from "../../../src/fleet/fleet.ts";
import { KubeError } from "../../../src/kube/errors.ts";
import { EventRecorder } from "../../../src/kube/events.ts";
import { createNodeCache } from "../../../src/kube/nodes.ts";
import { abortable } from "../../../src/runtime/abort.ts";
import { type Clock, systemClock } from "../../../src/runtime/clock.ts";
import { startRig } from "../../gce/rig.ts";
import { eventually } from "../../support/eventually.ts";

/** The real controller and the simulator, over Nodes in memory, with a clock that the test can put forward. */
async function start(podCidrs: Record<string, string>) {
  let skippedMs = 0;
  const longTimers = new Set<() => void>();
  const clock: Clock = {
    ...systemClock,
    now: () => systemClock.now() + skippedMs,
    after(ms, fire) {
      if (ms < 5 * 60_000) return systemClock.after(ms, fire);
      longTimers.add(fire);
      return () => void longTimers.delete(fire);
    },
  };
  const { gce, locate, runtime, logs } = await startRig({ clock });
  let items = Object.entries(podCidrs).map(([name, range]) => ({
    metadata: { name, uid: crypto.randomUUID(), resourceVersion: "1" },
    spec: { providerID: gce.addVm({ name }).providerId, podCIDRs: [range] },
  }));
  const life = new AbortController();
  const eventWrites: string[] = [];
  let endWatch: (error: Error) => void;
  const client: any = {
    pages: () => [{ metadata: { resourceVersion: "1" }, items }],
    stream: (_, { onOpen }) => (onOpen(), abortable(new Promise((__, fail) => (endWatch = fail)), life.signal)),
    request: async ({ path, method }) => (path.includes("/events") ? eventWrites.push(method) : {}),
  };
  const nodes = createNodeCache(client, runtime);
  const fleet = new Fleet(await locate(), nodes, false, runtime);
  const events = new EventRecorder(client, "route_controller", runtime);
  const depths: (() => [number][])[] = [];
  const gauge: any = ({ name }, collect) => name === "workqueue_depth" && depths.push(collect);
  const metrics = { ...runtime.metrics, gauge };
  const controller = new RouteController(
    { fleet, client, events, runtime: { ...runtime, metrics } },
    { clusterName: "blue", clusterCidrs: [parseRange("10.64.0.0/10")!], multiProject: false, driftPeriodMs: 300_000 },
  );
  const running = [nodes.run(life.signal), nodes.synced(life.signal).then(() => controller.run(life.signal))];
  onTestFinished(async () => void (life.abort(), await Promise.all(running)));
  return {
    gce,
    logs,
    eventWrites,
    ranges: () => gce.project.collection<any>("global/routes").items.map(({ destRange }) => destRange),
    settled: () => eventually(() => expect(new Set(depths.map((collect) => collect()[0]![0]))).toEqual(new Set([0]))),
    skipHalfAnHour() {
      skippedMs += 30 * 60_000;
      for (const fire of Array.from(longTimers)) if (longTimers.delete(fire)) fire();
    },
    restoreEmptyBackup() {
      items = [];
      endWatch(new KubeError("expired", "too old"));
    },
  };
}

test("a blocked route's Warning is renewed before the API server drops it", async () => {
  const { eventWrites, settled, skipHalfAnHour } = await start({ a: "10.64.0.0/24", b: "10.64.0.0/24" });
  await eventually(() => expect(eventWrites).toEqual(["POST", "POST"]));
  await settled();
  skipHalfAnHour();
  await eventually(() => expect(eventWrites).toEqual(["POST", "POST", "PATCH", "PATCH"]));
});

test("a Node that a new list merely lacks keeps its route while its VM runs", async () => {
  const { gce, logs, ranges, settled, restoreEmptyBackup } = await start({ a: "10.64.0.0/24", b: "10.64.1.0/24" });
  await eventually(() => expect(ranges()).toHaveLength(2));
  gce.deleteVm("b");
  restoreEmptyBackup();
  await eventually(() => expect(ranges()).not.toContain("10.64.1.0/24"));
  await settled();
  expect(ranges()).toEqual(["10.64.0.0/24"]);
  expect(logs.join()).toContain("is kept");
});
