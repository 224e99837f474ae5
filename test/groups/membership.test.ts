import { describe, expect, test } from "vitest";
import { fail } from "../gce/rig.ts";
import { eventually } from "../support/eventually.ts";
import { calling, SCOPES, startGroups, ZONE } from "./gce/rig.ts";

const LISTINGS = calling("listManagedInstances");

describe.each(SCOPES)("the cached group of an instance, among $kind groups", ({ place }) => {
  async function start() {
    const rig = await startGroups();
    const [pool, big] = [await rig.add("pool", 1, place), await rig.add("pool-big", 1, place)];
    const idsOf = async (group) => (await rig.groups.members(group)).map(({ providerID }) => providerID!);
    const [[inPool], [inBig]] = [await idsOf(pool), await idsOf(big)];
    const nameOf = async (providerID: string) => (await rig.groups.groupOf(providerID))?.name;
    rig.gce.clearCalls();
    return { ...rig, pool, big, inPool, inBig, idsOf, nameOf };
  }

  test("is loaded once for concurrent callers, and then costs no call", async () => {
    const { gce, inPool, inBig, nameOf } = await start();
    expect(await Promise.all([inPool, inBig, inPool, inBig].map(nameOf))).toEqual([
      "pool",
      "pool-big",
      "pool",
      "pool-big",
    ]);
    expect(gce.countCalls(calling("aggregatedList"))).toBe(1);
    expect(gce.countCalls()).toBeLessThanOrEqual(3);
    gce.clearCalls();
    expect([
      await nameOf(inBig),
      await nameOf(`gce://rig-project/${ZONE}/control-plane`),
      await nameOf("nonsense"),
    ]).toEqual(["pool-big", undefined, undefined]);
    expect(gce.calls).toEqual([]);
  });

  test("tries pool-big as well as pool on a miss, once for all callers and not again within 5 seconds", async () => {
    const { gce, groups, big, inPool, idsOf, nameOf, skip } = await start();
    await nameOf(inPool);
    // Behind the cache's back: it keeps the group under its proper ID.
    await groups.resize({ ...big, id: big.id.replace("instanceGroups", "instanceGroupManagers") }, 2);
    const ids = await idsOf(big);
    skip(6000);
    gce.clearCalls();
    expect(await Promise.all([...ids, ...ids].map(nameOf))).toEqual(Array(4).fill("pool-big"));
    expect(await nameOf(`gce://rig-project/${ZONE}/pool-big-stranger`)).toBeUndefined();
    expect(gce.countCalls(LISTINGS)).toBe(2);
  });

  test("survives one broken group, whose instances are an error and not strangers", async () => {
    const { gce, inPool, inBig, nameOf, skip } = await start();
    gce.inject({ match: { method: "instances.list" }, fault: fail(403) });
    const mend = gce.inject({ match: { name: "pool-big" }, fault: fail(403) });
    expect(await nameOf(inPool)).toBe("pool");
    await expect(nameOf(inBig)).rejects.toMatchObject({ kind: "denied" });
    mend();
    skip(6000);
    expect(await nameOf(inBig)).toBe("pool-big");
  });

  test("follows our own changes at once, whatever the new member's name", async () => {
    const { groups, pool, big, inPool, inBig, idsOf, nameOf } = await start();
    await nameOf(inPool);
    await groups.createInstances(pool, ["unrelated"]);
    expect(await nameOf((await idsOf(pool)).find((id) => id.endsWith("/unrelated"))!)).toBe("pool");
    await groups.delete(big);
    await eventually(async () => expect(await nameOf(inBig)).toBeUndefined());
  });

  test("learns of a new group after a minute, and lists every group again after an hour", async () => {
    const { gce, add, inPool, idsOf, nameOf, skip } = await start();
    await nameOf(inPool);
    const [late] = await idsOf(await add("late", 1, place));
    skip(61_000);
    expect(await nameOf(late)).toBe("late");
    const readsAfter = async (ms: number) => {
      skip(ms);
      gce.clearCalls();
      await nameOf(inPool);
      return gce.countCalls((call) => LISTINGS(call) || call.method === "instances.list");
    };
    expect(await readsAfter(61_000)).toBe(0);
    expect(await readsAfter(3_600_000)).toBeGreaterThan(0);
  });
});
