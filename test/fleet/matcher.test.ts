import { expect, onTestFinished, test } from "vitest";
import { Inventory } from "../../src/fleet/inventory.ts";
import { Matcher } from "../../src/fleet/matcher.ts";
import { startRig } from "../gce/rig.ts";
import { FakeClock, track, until } from "../support/fake-clock.ts";

const MINUTE = 60_000;
const ZONE = "us-central1-a";
const SLOW_ZONE = "us-central1-b";

async function start() {
  const clock = new FakeClock();
  const { gce, locate, runtime } = await startRig({ clock, limits: { timeoutMs: 80_000 } });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const cloud = await locate();
  const inventory = new Inventory(cloud, () => true, runtime);
  const matcher = new Matcher(cloud, inventory, clock);
  gce.addVm({ name: "worker", zone: ZONE });
  const match = (zoneLabel?: string, name = "worker") => matcher.match({ name, zoneLabel }, stop.signal);
  /** Returns once the VM's own zone has answered, while another has not. */
  async function matchWithSlowZone(zoneLabel?: string) {
    const held = gce.hold({ match: { zone: SLOW_ZONE } });
    const matching = track(match(zoneLabel));
    await held.reached;
    await until(() => inventory.cached({ project: cloud.project, zone: ZONE, name: "worker" }));
    return { matching, release: held.release };
  }
  return { clock, gce, match, matchWithSlowZone };
}

test("once one zone has decided a match, a slow one gets 2 s", async () => {
  const { clock, matchWithSlowZone } = await start();
  const { matching } = await matchWithSlowZone(ZONE);
  await clock.advance(1999);
  expect(matching.settled).toBe(false);
  await clock.advance(1);
  expect(matching.settled).toBe(true);
  expect(await matching.result).toMatchObject({ kind: "matched", found: { vm: { zone: ZONE } } });
});

test("a match by name alone waits for a slow zone however long, and sees the namesake there", async () => {
  const { clock, gce, matchWithSlowZone } = await start();
  gce.addVm({ name: "worker", zone: SLOW_ZONE });
  const { matching, release } = await matchWithSlowZone();
  await clock.advance(60 * MINUTE);
  expect(matching.settled).toBe(false);
  release();
  expect((await matching.result).kind).toBe("ambiguous");
});

test("the region's zones are listed again after 10 minutes", async () => {
  const { clock, gce, match } = await start();
  const lists: number[] = [];
  for (const ms of [0, 10 * MINUTE - 1, 1]) {
    await clock.advance(ms);
    await match();
    lists.push(gce.countCalls({ method: "zones.list" }));
  }
  expect(lists).toEqual([1, 1, 2]);
});

test("a VM in another zone is found a minute after zones could not be listed", async () => {
  const { clock, gce, match } = await start();
  gce.addVm({ name: "far", zone: SLOW_ZONE });
  const allow = gce.project.deny("compute.zones.list");
  expect((await match(undefined, "far")).kind).toBe("unknown");
  allow();
  await clock.advance(MINUTE - 1);
  expect((await match(undefined, "far")).kind).toBe("unknown");
  await clock.advance(1);
  expect((await match(undefined, "far")).kind).toBe("matched");
});

test("a denied list of VMs is tried again after 5 minutes, and gets match meanwhile", async () => {
  const { clock, gce, match } = await start();
  gce.project.deny("compute.instances.list");
  const lists: number[] = [];
  for (const ms of [0, 5 * MINUTE - 1000, 1000]) {
    await clock.advance(ms);
    const matches = await Promise.all([match(), match(undefined, "control-plane")]);
    expect(matches.map(({ kind }) => kind)).toEqual(["matched", "matched"]);
    lists.push(gce.countCalls({ method: "instances.list", zone: ZONE }));
  }
  expect(lists).toEqual([1, 1, 2]);
});
