import fc from "fast-check";
import { expect, test } from "vitest";
import { Registry } from "../../../src/groups/autoscaler/registry.ts";
import { Scaler } from "../../../src/groups/autoscaler/scaler.ts";
import { loadGceConfig } from "../../../src/config/gce-config.ts";
import { connectCompute } from "../../../src/gce/cloud.ts";
import { connectGroups } from "../../../src/groups/connect.ts";
import { InvalidInputError } from "../../../src/runtime/errors.ts";
import { Changes } from "../../../src/runtime/changes.ts";
import { systemClock } from "../../../src/runtime/clock.ts";
import { createRuntime } from "../../../src/runtime/runtime.ts";
import { signal, startRig } from "../../gce/rig.ts";
import { calling, ZONE } from "../gce/rig.ts";
import { eventually } from "../../support/eventually.ts";
import { permissionsOf } from "../../support/shipped.ts";

const ROLE = permissionsOf("instance-groups");
const WITHOUT_LIST = ROLE.filter((name) => !name.endsWith("Operations.list"));
const REGIONAL = { region: ZONE.slice(0, -2) };

async function start() {
  const { gce, cloudConfig } = await startRig({ project: { permissions: ROLE } });
  const { config } = await loadGceConfig(cloudConfig, gce.env);
  gce.groups.addTemplate({ name: "v1" });
  let writesSent = 0;

  /** A group, and a way to start servers for it. A server that is killed sends no further write. */
  function add(name: string, size: number, limits: { minSize: number; maxSize: number }, settings: object = {}) {
    const id = gce.groups.addGroup({ name, template: "v1", size, ...settings }).instanceGroup;
    async function serve() {
      let killed = false;
      const guardWrite = () => {
        if (killed) throw new Error("killed");
        writesSent++;
      };
      const runtime = createRuntime({ guardWrite });
      const flags = { gceApiQps: 1000, gceApiBurst: 1000, gceApiTimeoutMs: 20_000 };
      const { groups, gce: provider } = await connectGroups(
        connectCompute(config, flags, runtime),
        { provider: "gce" },
        {},
      );
      const served = { named: new Map([[id, limits]]), discovered: [], regional: false };
      const registry = new Registry(groups, provider.cloud, served, runtime);
      const scaler = new Scaler(groups, registry, new Changes(false, runtime.log), runtime.clock);
      return {
        increase: (delta: number, stop = signal) => scaler.increase(id, delta, stop),
        remove: (providerIDs: string[], stop = signal) =>
          scaler.deleteNodes(
            id,
            providerIDs.map((providerID) => ({ providerID, annotations: {} })),
            stop,
          ),
        async kill() {
          killed = true;
          // A restart takes longer than a request is on its way.
          while (gce.countCalls({ write: true }) < writesSent) await systemClock.sleep(1, signal);
        },
      };
    }
    const providerIDs = () => gce.groups.members(name).map((member) => gce.getVm(member.name)!.providerId);
    return { serve, providerIDs, size: () => gce.groups.get(name)!.targetSize };
  }
  return { gce, add };
}

test("removals that wait share a call, and each is judged by itself", async () => {
  const { gce, add } = await start();
  const { serve, providerIDs, size } = add("pool", 13, { minSize: 2, maxSize: 20 });
  const [server, ids] = [await serve(), providerIDs()];
  const first = gce.hold({ match: { write: true }, times: 1 });
  const leading = server.remove([ids[0]]);
  await first.reached;
  const impatient = new AbortController();
  const outcomes = Promise.allSettled([
    server.remove([ids[12]], impatient.signal),
    server.remove([`gce://rig-project/${ZONE}/pool-gone`, ids[1]]),
    server.remove([gce.addVm({ name: "pool-stranger" }).providerId, ids[12]]),
    ...ids.slice(1, 12).map((id) => server.remove([id])),
  ]);
  impatient.abort(new Error("gave up"));
  first.release();
  await leading;
  expect((await outcomes).map((outcome: any) => outcome.reason?.message ?? "removed")).toEqual([
    "gave up",
    "removed",
    expect.stringContaining("is not a member"),
    ...Array(10).fill("removed"),
    expect.stringContaining("below its minimum of 2"),
  ]);
  expect([size(), providerIDs(), gce.countCalls({ write: true })]).toEqual([2, ids.slice(11), 2]);
});

test("a member that leaves just before a removal is sent does not refuse the rest", async () => {
  const { gce, add } = await start();
  const { serve, providerIDs } = add("pool", 3, { minSize: 0, maxSize: 3 });
  const [server, other, ids] = [await serve(), await serve(), providerIDs()];
  const listing = gce.hold({ match: calling("listManagedInstances"), at: "reply", times: 1 });
  const removal = server.remove(ids.slice(0, 2));
  await listing.reached;
  await other.remove([ids[0]]);
  listing.release();
  await removal;
  expect(providerIDs()).toEqual([ids[2]]);
});

const call = fc.oneof(
  fc.record({ add: fc.integer({ min: 1, max: 4 }) }),
  fc.record({ remove: fc.uniqueArray(fc.nat(7), { minLength: 1, maxLength: 2 }) }),
);
/** Calls that arrive together, and what befalls them once Compute has accepted their first write. */
const burst = fc.record({
  calls: fc.array(call, { minLength: 2, maxLength: 3 }),
  mishap: fc.constantFrom("restart", "restart", "callersLeave", "none"),
});
const scenario = fc.record({
  settings: fc.constantFrom({}, REGIONAL, { updatePolicy: { type: "PROACTIVE" } }),
  bursts: fc.array(burst, { minLength: 3, maxLength: 4 }),
});

test.each([
  ["may list operations", ROLE],
  ["may not list operations", WITHOUT_LIST],
])("interrupted at random, a server that %s keeps the limits and deletes only what it is told to", async (_, role) => {
  const { gce, add } = await start();
  gce.project.setPermissions(role);
  gce.setLatency({ operationMs: 400 });
  const limits = { minSize: 3, maxSize: 8 };

  const runs = fc.sample(scenario, { seed: 7, numRuns: 12 }).map(async ({ settings, bursts }, index) => {
    const name = `pool${index}`;
    const { serve, providerIDs, size } = add(name, 4, limits, settings);
    const [faults, asked, unanswered] = [[] as string[], new Set<string>(), [] as Promise<unknown>[]];
    let before = providerIDs();
    gce.afterWrite(({ method, targetLink }) => {
      if (!targetLink.endsWith(`/${name}`)) return;
      const now = providerIDs();
      const lost = before.filter((id) => !now.includes(id) && !(method.endsWith("deleteInstances") && asked.has(id)));
      if (lost.length > 0) faults.push(`${method} deleted ${lost.length} VMs`);
      if (size() < limits.minSize || size() > limits.maxSize) faults.push(`${method} left ${size()} members`);
      before = now;
    });

    let server = await serve();
    for (const { calls, mishap } of bursts) {
      const [callers, ids] = [new AbortController(), providerIDs()];
      const accepted = gce.hold({ match: { write: true, name }, at: "reply", times: 1 });
      const answers = calls.map((each) => {
        if ("add" in each) return server.increase(each.add, callers.signal);
        const victims = each.remove.map((place) => ids[place % ids.length]);
        for (const victim of victims) asked.add(victim);
        return server.remove(victims, callers.signal);
      });
      const answered = Promise.allSettled(answers);
      unanswered.push(answered);
      await Promise.race([accepted.reached, answered]);
      accepted.release();
      if (mishap === "callersLeave") callers.abort();
      if (mishap === "restart") server = await server.kill().then(serve);
      if (mishap !== "none") continue;
      for (const { reason } of (await answered) as any[]) {
        if (reason && !(reason instanceof InvalidInputError)) faults.push(String(reason));
      }
    }
    await Promise.all(unanswered);
    await eventually(() => expect(gce.groups.get(name)!.status.isStable).toBe(true));
    expect(faults, JSON.stringify({ settings, bursts })).toEqual([]);
    return size();
  });
  expect(new Set(await Promise.all(runs)).size).toBeGreaterThan(1);
});
