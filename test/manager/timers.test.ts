import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { Fleet } from "../../src/fleet/fleet.ts";
import { Heartbeats } from "../../src/fleet/heartbeats.ts";
import { Sweeper, sweepPeriodMs } from "../../src/fleet/sweeper.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeCredentials } from "../../src/kube/credentials.ts";
import { LeaderElection } from "../../src/kube/leader-election.ts";
import { createNodeCache } from "../../src/kube/nodes.ts";
import { type ReplicaFault, lead } from "../../src/manager/leadership.ts";
import { aborted } from "../../src/runtime/abort.ts";
import { createRuntime } from "../../src/runtime/runtime.ts";
import { NODE_LEASES, NODES } from "../../sandbox/kube/admin.ts";
import { clientCertificate } from "../../sandbox/kube/certificates.ts";
import { fail, startRig } from "../gce/rig.ts";
import { borrowControlPlane } from "../support/control-planes.ts";
import { FakeClock, track, until } from "../support/fake-clock.ts";
import { startProxy } from "../support/proxy.ts";

// The rules of time that need an API server, in one file so that they share it.
const controlPlane = await borrowControlPlane();
afterAll(() => controlPlane.close());
const { admin } = controlPlane;
const identity = await clientCertificate(controlPlane.authority, "timers", ["system:masters"]);

const MINUTE = 60_000;
let names = 0;

/** A client on a fake clock. What `run` is given must end with `signal`, and the test waits for that. */
async function connect() {
  const clock = new FakeClock();
  const runtime = createRuntime({ clock });
  const proxy = await startProxy(controlPlane.url);
  const kubeconfig = await controlPlane.kubeconfigFor(identity, proxy.url);
  const client = new KubeClient(await loadKubeCredentials({ kubeconfig }), runtime);
  const stop = new AbortController();
  const running: Promise<unknown>[] = [];
  onTestFinished(async () => {
    stop.abort();
    await Promise.allSettled(running);
    await Promise.all([client.close(), proxy.close()]);
    vi.useRealTimers();
  });
  function run<T>(work: Promise<T>) {
    running.push(work);
    return track(work);
  }
  return { clock, runtime, proxy, client, signal: stop.signal, run, name: `timed-${++names}` };
}

/** One Node that is watched from time 0. Without `leaseDurationSeconds` it has no Lease. */
async function watchKubelet(leaseDurationSeconds?: number) {
  const { clock, runtime, proxy, client, signal, run, name } = await connect();
  let second = 10;
  const nextSpec = () => ({ leaseDurationSeconds, renewTime: `2020-01-01T00:00:${second++}.000000Z` });
  await admin.create(NODES, { metadata: { name } });
  if (leaseDurationSeconds) await admin.create(NODE_LEASES, { metadata: { name }, spec: nextSpec() });
  const query = { fieldSelector: `metadata.name=${name}` };
  const nodes = createNodeCache(client, runtime, query);
  const heartbeats = new Heartbeats(client, nodes, runtime, query);
  run(nodes.run(signal));
  run(heartbeats.run(signal));
  const watching = () => nodes.health.state === "current" && heartbeats.leases.health.state === "current";
  await until(watching);
  const kubelet = () => heartbeats.kubeletOf(nodes.get(name)!);
  return {
    clock,
    proxy,
    heartbeats,
    watching,
    kubelet,
    unheard: () => heartbeats.unheardNodes.has(name),
    confirm: () => heartbeats.confirmSilent(nodes.get(name)!, signal),
    async renew() {
      await admin.merge(`${NODE_LEASES}/${name}`, { spec: nextSpec() });
      await until(() => kubelet().renewedAt === clock.now());
    },
    async expectSilentAfter(ms: number) {
      await clock.advance(ms);
      expect(kubelet().state).not.toBe("silent");
      await clock.advance(1);
      expect(kubelet().state).toBe("silent");
    },
  };
}

describe("heartbeats", () => {
  test.each([
    [4, 2000],
    [40, 12_000],
    [3600, 18 * MINUTE],
  ])("a kubelet with a Lease of %i s is silent %i ms after its last renewal", async (seconds, overdueMs) => {
    const { clock, kubelet, renew, expectSilentAfter } = await watchKubelet(seconds);
    await clock.advance(overdueMs);
    expect(kubelet().state).toBe("unknown");
    await renew();
    expect(kubelet().state).toBe("alive");
    await expectSilentAfter(overdueMs);
  });

  test("a Node without a Lease is unheard from the first scan after 12 s, but never silent", async () => {
    const { clock, kubelet, unheard } = await watchKubelet();
    await clock.advance(12_000);
    expect(unheard()).toBe(false);
    await clock.advance(1000);
    expect(unheard()).toBe(true);
    await clock.advance(60 * MINUTE);
    expect(kubelet()).toMatchObject({ state: "alive", leaseMissing: true });
  });

  test("silence is confirmed only once the Lease is overdue, and not after a renewal", async () => {
    const { clock, confirm, renew } = await watchKubelet(40);
    await clock.advance(12_000);
    expect(await confirm()).toBe(false);
    await clock.advance(1);
    expect(await confirm()).toBe(true);
    await renew();
    expect(await confirm()).toBe(false);
  });

  test.each([5001, 60 * MINUTE])("after we were frozen for %i ms, silence is counted anew", async (ms) => {
    const { clock, kubelet, expectSilentAfter } = await watchKubelet(40);
    await clock.advance(10_000);
    clock.jump(ms);
    expect(kubelet().state).toBe("unknown");
    await until(() => clock.pending.includes(1000));
    await expectSilentAfter(12_000);
  });

  test("a scan that comes 5 s after the last is no freeze", async () => {
    const { clock, kubelet } = await watchKubelet(40);
    await clock.advance(10_000);
    clock.jump(5000);
    expect(kubelet().state).toBe("silent");
  });

  test("an outage of the API server does not count as silence", async () => {
    const { clock, proxy, heartbeats, watching, kubelet, expectSilentAfter } = await watchKubelet(40);
    proxy.cut();
    await until(() => heartbeats.whyBlind !== undefined);
    await clock.advance(3 * MINUTE);
    expect(kubelet().state).toBe("unknown");
    proxy.restore();
    // The watches retry on the fake clock, so one step may pass after they have resumed.
    await until(() => watching() || clock.advance(1000));
    const { quietForMs } = kubelet();
    expect(quietForMs).toBeLessThanOrEqual(1000);
    await expectSilentAfter(12_000 - quietForMs);
  });
});

const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
/** Longer than the defaults, since a request gets half of the renew deadline in real time. */
const TERMS = { leaseDurationMs: 3 * MINUTE, renewDeadlineMs: 2 * MINUTE, retryPeriodMs: 20_000 };

async function contend() {
  const connection = await connect();
  const { clock, client, runtime, name } = connection;
  const election = new LeaderElection(client, { namespace: "kube-system", name, ...TERMS }, runtime);
  /** Waits until a standby leads, or has looked at the Lease and sleeps again. */
  const looked = () => until(() => election.leading || clock.pending.includes(50));
  async function leadsAfter(ms: number) {
    clock.jump(ms);
    await looked();
    return election.leading;
  }
  return { ...connection, election, looked, leadsAfter };
}

describe("leader election", () => {
  test.each(["2001", "2101"])("a standby waits out the holder's duration, though renewTime is in %s", async (year) => {
    const { election, name, run, signal, looked, leadsAfter } = await contend();
    const spec = { holderIdentity: "other", leaseDurationSeconds: 3600, renewTime: `${year}-01-01T00:00:00.000000Z` };
    await admin.create(LEASES, { metadata: { name }, spec });
    run(election.acquire(signal));
    await looked();
    expect(await leadsAfter(60 * MINUTE - 1)).toBe(false);
    expect(await leadsAfter(400)).toBe(true);
  });

  test("a renewal restarts a standby's wait, and deleting the Lease does not shorten it", async () => {
    const { election, name, run, signal, looked, leadsAfter } = await contend();
    await admin.create(LEASES, { metadata: { name }, spec: { holderIdentity: "other", leaseDurationSeconds: 180 } });
    run(election.acquire(signal));
    await looked();
    await admin.merge(`${LEASES}/${name}`, { spec: { renewTime: "2001-01-01T00:00:00.000000Z" } });
    expect(await leadsAfter(2 * MINUTE)).toBe(false);
    await admin.delete(`${LEASES}/${name}`);
    expect(await leadsAfter(3 * MINUTE - 1)).toBe(false);
    expect(await leadsAfter(400)).toBe(true);
  });

  test("a leader that is cut off stops at the renew deadline, and is out of contact after the duration", async () => {
    const { clock, election, proxy, run, signal } = await contend();
    await election.acquire(signal);
    proxy.cut();
    const holding = run(election.hold(signal));
    await clock.advance(TERMS.renewDeadlineMs - 1);
    expect([election.leading, holding.settled]).toEqual([true, false]);
    clock.jump(1);
    expect(election.leading).toBe(false);
    await expect(holding.result).rejects.toThrow("could not be renewed in time");
    clock.jump(MINUTE - 1);
    expect(election.inContact).toBe(true);
    clock.jump(1);
    expect(election.inContact).toBe(false);
  });

  test.each([
    ["in new seconds each extend the term", 1000, 80_000 + TERMS.renewDeadlineMs],
    ["within one second, which client-go cannot see, end it before a takeover", 1, TERMS.leaseDurationMs - 100],
  ])("renewals %s", async (_, dateStepMs, endsAt) => {
    const { clock, election, run, signal } = await contend();
    vi.setSystemTime(new Date().setMilliseconds(0));
    await election.acquire(signal);
    run(election.hold(signal));
    const renewed = () => until(() => clock.pending.includes(TERMS.retryPeriodMs));
    await renewed();
    while (clock.now() < 80_000) {
      vi.setSystemTime(Date.now() + dateStepMs);
      await clock.advance(TERMS.retryPeriodMs);
      await renewed();
    }
    clock.jump(endsAt - clock.now() - 1);
    expect(election.leading).toBe(true);
    clock.jump(1);
    expect(election.leading).toBe(false);
  });

  test("a leader with a fault stands back after 4 durations, then twice as many each time, up to 128", async () => {
    const { clock, election, client, runtime, run, signal } = await contend();
    const terms: AbortSignal[] = [];
    let fault: ReplicaFault | undefined;
    const work = { run: (term: AbortSignal) => (terms.push(term), aborted(term)), fault: () => fault };
    const standBackMs = 3 * TERMS.retryPeriodMs;
    run(lead(election, client, work, runtime, signal));
    for (const [index, durations] of [4, 8, 16, 32, 64, 128, 128].entries()) {
      await until(() => terms.length > index && clock.pending.includes(TERMS.retryPeriodMs));
      // Dating the fault back spares thousands of renewals.
      const since = clock.now() + 2000 - durations * TERMS.leaseDurationMs;
      fault = { cause: "test", error: new Error("denied"), since };
      await clock.advance(1999);
      expect(terms[index]!.aborted, `before ${durations} durations`).toBe(false);
      await clock.advance(1);
      expect(terms[index]!.aborted, `after ${durations} durations`).toBe(true);
      fault = undefined;
      await until(() => clock.pending.length > 0);
      expect([election.leading, clock.pending]).toEqual([false, [standBackMs]]);
      await clock.advance(standBackMs);
    }
  });
});

/** Two Nodes in zone a, and one in zone b. */
async function startSweeper(fixedPeriodMs?: number) {
  const { clock, client, signal, run, name: group } = await connect();
  const { gce, locate, runtime } = await startRig({ clock, limits: { timeoutMs: 80_000 } });
  const nodes = createNodeCache(client, runtime, { labelSelector: `group=${group}` });
  const fleet = new Fleet(await locate(), nodes, false, runtime);
  for (const [index, letter] of ["a", "a", "b"].entries()) {
    const name = `${group}-${index}`;
    const { providerId } = gce.addVm({ name, zone: `us-central1-${letter}` });
    await admin.create(NODES, { metadata: { name, labels: { group } }, spec: { providerID: providerId } });
  }
  await nodes.list(signal);
  const sweeper = new Sweeper(fleet, fixedPeriodMs, runtime);
  const readAt = () => [...nodes.values()].map((node) => fleet.readingOf(node)?.startedAt);
  return { clock, gce, sweeper, signal, run, readAt };
}

describe("the sweeper", () => {
  test.each([
    [undefined, 30_000],
    [60 * MINUTE, 60 * MINUTE],
  ])("with a fixed period of %s, it reads a small cluster every %i ms", async (fixedPeriodMs, periodMs) => {
    const { clock, sweeper, signal, run, readAt } = await startSweeper(fixedPeriodMs);
    run(sweeper.run(signal));
    for (const time of [0, periodMs, 2 * periodMs]) {
      await until(() => readAt().every((at) => at === time) && clock.pending.length > 0);
      expect([readAt(), clock.pending]).toEqual([[time, time, time], [periodMs]]);
      await clock.advance(periodMs);
    }
  });

  test.each([40, 300])("it rests a second for each call, up to 5 minutes: %i more pages", async (pages) => {
    const { gce, sweeper, signal } = await startSweeper();
    for (let index = 0; index < pages; index++) gce.addVm({ name: `other-${index}` });
    gce.inject({ fault: { kind: "shortPages", size: 1 } });
    const restMs = await sweeper.sweep(signal);
    expect(gce.calls.length).toBeGreaterThan(pages);
    expect(restMs).toBe(Math.min(5 * MINUTE, gce.calls.length * 1000));
  });

  test("only a cluster of over 2,500 Nodes is read less often for its size", () => {
    expect([2500, 5000, 50_000].map((vms) => sweepPeriodMs(12, vms))).toEqual([30_000, MINUTE, 5 * MINUTE]);
  });

  test("failures back off from 5 s to 5 minutes, and a success starts that anew", async () => {
    const { gce, sweeper, signal } = await startSweeper(60 * MINUTE);
    for (const steps of [[5, 10, 20, 40, 80, 160, 300, 300, 300], [5]]) {
      const heal = gce.inject({ match: { zone: "us-central1-b" }, fault: fail(400) });
      for (const seconds of steps) {
        const restMs = await sweeper.sweep(signal);
        expect(restMs).toBeGreaterThanOrEqual(seconds * 500);
        expect(restMs).toBeLessThanOrEqual(seconds * 1000);
      }
      heal();
      expect(await sweeper.sweep(signal)).toBe(60 * MINUTE);
    }
  });

  test("a zone that hangs holds a sweep up for 30 s, and sits out the next", async () => {
    const { clock, gce, sweeper, signal, run, readAt } = await startSweeper();
    const held = gce.hold({ match: { zone: "us-central1-b" }, times: 1 });
    const first = run(sweeper.sweep(signal));
    await held.reached;
    await until(() => readAt()[0] === 0);
    await clock.advance(29_999);
    expect(first.settled).toBe(false);
    await clock.advance(1);
    expect(first.settled).toBe(true);
    await sweeper.sweep(signal);
    expect(readAt()).toEqual([30_000, 30_000, undefined]);
    held.release();
    await until(() => readAt()[2] !== undefined);
  });
});
