import { describe, test, vi } from "vitest";
import { nodeFinder } from "../../../src/groups/node-join.ts";
import { createInstanceGroups, GroupNotFoundError } from "../../../src/index.ts";
import type { NodeView } from "../../../src/kube/nodes.ts";
import { scratch } from "../../support/scratch.ts";
import { FLAVOURS, startRig } from "./rig.ts";

const names = (items: readonly { name: string }[]) => items.map(({ name }) => name);
const capacity = { minimum: 0, maximum: 1, target: 0 };

test("the library finds Spotinst through the environment, and needs no GCE on AWS", async (t) => {
  const { env, elastigroup, memberIds } = await startRig("aws", scratch(), t);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  t.onTestFinished(() => void vi.unstubAllEnvs());
  const groups = await createInstanceGroups({ provider: "spotinst", spotinstFlavour: "aws" });
  t.onTestFinished(() => groups.close());
  t.expect(names(await groups.members(await groups.get(elastigroup.name)))).toEqual(memberIds(elastigroup));
});

describe.concurrent.each(FLAVOURS)("on %s", (flavour) => {
  test("every kind is listed with its real target and limits", async (t) => {
    const { groups, ocean } = await startRig(flavour, scratch(), t);
    const ownAutoscaler = [t.expect.stringContaining("own autoscaler")];
    t.expect(await groups.list()).toMatchObject({
      failures: [],
      groups: [
        { name: "large", kind: "launchSpec", targetSize: 1, maxSize: undefined, parentId: ocean.id },
        { name: "nodes.prod.example.com", kind: "elastigroup", targetSize: 3, minSize: 1, maxSize: 6, warnings: [] },
        { name: "ocean.example.com", kind: "ocean", targetSize: 3, warnings: ownAutoscaler },
        { name: "small", kind: "launchSpec", targetSize: 2, minSize: 0, maxSize: 4, warnings: ownAutoscaler },
      ],
    });
  });

  test("an unreadable Ocean is reported, hides no other group, and stops a look-up by name", async (t) => {
    const { groups, spotinst, ocean } = await startRig(flavour, scratch(), t);
    spotinst.inject({ match: ({ path }) => path.endsWith("/nodes"), fault: { kind: "error", status: 400 } });
    const listing = await groups.list();
    t.expect(names(listing.groups)).toEqual(["nodes.prod.example.com"]);
    t.expect(listing.failures).toEqual([t.expect.stringContaining(ocean.id)]);
    await t.expect(groups.get("nodes.prod.example.com")).rejects.toThrow("Give its URL or ID");
  });

  test("a cluster owns groups by suffix and its Ocean's launch specs, but not Ocean's own Elastigroups", async (t) => {
    const { groups, account } = await startRig(flavour, scratch(), t);
    for (const name of ["Spotinst::Ocean::x.example.com", "nodes.notexample.com"]) {
      account.add("elastigroup", { name, capacity });
    }
    const listed = async (cluster: string) => names((await groups.list({ cluster })).groups);
    t.expect(await listed("example.com")).toEqual(["large", "nodes.prod.example.com", "ocean.example.com", "small"]);
    t.expect(await listed("prod.example.com")).toEqual(["nodes.prod.example.com"]);
  });

  test("a short name matches exactly, never by suffix, and two matches are refused", async (t) => {
    const { groups, account, elastigroup } = await startRig(flavour, scratch(), t);
    const masters = account.add("elastigroup", { name: "a.masters.example.com", capacity });
    t.expect((await groups.get("nodes", { cluster: "prod.example.com" })).id).toBe(elastigroup.id);
    t.expect((await groups.get("a", { cluster: "example.com" })).id).toBe(masters.id);
    await t.expect(groups.get("nodes", { cluster: "example.com" })).rejects.toThrow(GroupNotFoundError);
    account.add("elastigroup", { name: "a.example.com", capacity });
    await t.expect(groups.get("a", { cluster: "example.com" })).rejects.toThrow("several groups");
  });

  test("members find their Nodes, and a request without an instance is skipped", async (t) => {
    const { groups, account, elastigroup, memberIds } = await startRig(flavour, scratch(), t);
    const ids = memberIds(elastigroup);
    account.addMember(elastigroup, { id: undefined });
    const members = await groups.members(await groups.get(elastigroup.id));
    t.expect(members).toMatchObject(ids.map((name) => ({ name, state: "running" })));
    const providerId = flavour === "aws" ? `aws:////${ids[0]}` : `gce://shop-prod/us-central1-a/${ids[0]}`;
    const node = { providerId } as NodeView;
    t.expect(members.map(nodeFinder([node]))).toEqual([node, undefined, undefined]);
  });

  test("each pass reads an Ocean's nodes once and splits them by launch spec", async (t) => {
    const { groups, spotinst, account, ocean, small, large, memberIds } = await startRig(flavour, scratch(), t);
    const all = (await groups.list()).groups;
    for (const status of ["Registering", "Failed"]) {
      const added = account.addMember(large, { status });
      spotinst.clearCalls();
      const members = await groups.membersOfAll(all);
      for (const group of [ocean, small, large]) {
        t.expect(members.get(group.id)).toMatchObject(memberIds(group).map((name) => ({ name })));
      }
      const error = status === "Failed" ? t.expect.objectContaining({ class: "other" }) : undefined;
      t.expect(members.get(large.id)).toContainEqual(
        t.expect.objectContaining({ name: added.id, state: "creating", error }),
      );
      t.expect(spotinst.countCalls(({ path }) => path.endsWith("/nodes"))).toBe(1);
    }
    const [member] = await groups.members(await groups.get(small.id));
    t.expect((await groups.groupOf(member!.providerID!))?.id).toBe(small.id);
  });

  test.for(["elastigroup", "ocean"] as const)("an %s is resized and grown, and keeps its limits", async (kind, t) => {
    const rig = await startRig(flavour, scratch(), t);
    const group = await rig.groups.get(rig[kind].id);
    await rig.groups.resize(group, 2);
    t.expect(rig.memberIds(group)).toHaveLength(2);
    await rig.groups.grow(group, 3);
    t.expect(rig.memberIds(group)).toHaveLength(5);
    t.expect(rig[kind].capacity).toEqual({ minimum: 1, maximum: 6, target: 5 });
    for (const size of [0, 7]) await t.expect(rig.groups.resize(group, size)).rejects.toThrow("from 1 to 6");
    t.expect(rig.writes()).toHaveLength(2);
  });

  test("an Ocean without a target grows from its number of nodes", async (t) => {
    const { groups, ocean, memberIds } = await startRig(flavour, scratch(), t);
    Object.assign(ocean.capacity!, { target: null });
    await groups.grow(await groups.get(ocean.id), 1);
    t.expect(memberIds(ocean)).toHaveLength(4);
  });

  test("a launch spec grows by launching nodes, and cannot be lowered", async (t) => {
    const { groups, small, memberIds, writes } = await startRig(flavour, scratch(), t);
    const group = await groups.get(small.id);
    await groups.resize(group, 3);
    await groups.grow(group, 1);
    await groups.resize(group, 4);
    t.expect(memberIds(small)).toHaveLength(4);
    await t.expect(groups.resize(group, 1)).rejects.toThrow("by name instead");
    await t.expect(groups.grow(group, 1)).rejects.toThrow("from 0 to 4");
    t.expect(writes()).toHaveLength(2);
  });

  test.for(["elastigroup", "ocean", "small"] as const)(
    "replace keeps the size of %s and remove lowers it",
    async (key, t) => {
      const rig = await startRig(flavour, scratch(), t);
      const group = await rig.groups.get(rig[key].id);
      const [first, second] = rig.memberIds(group);
      const changes: string[] = [];
      rig.account.onMemberChange(({ type, member }) => changes.push(type === "added" ? type : `${type} ${member.id}`));
      await rig.groups.replace(group, [first!]);
      t.expect((await rig.groups.get(group.id)).targetSize).toBe(group.targetSize);
      await rig.groups.remove(group, [second!]);
      t.expect((await rig.groups.get(group.id)).targetSize).toBe(group.targetSize - 1);
      t.expect(changes).toEqual([`terminated ${first}`, "added", `terminated ${second}`]);
    },
  );

  test("a stranger, a removal past the minimum and a surge are refused before any write", async (t) => {
    const { groups, elastigroup, small, large, memberIds, writes } = await startRig(flavour, scratch(), t);
    const group = await groups.get(elastigroup.id);
    await t.expect(groups.remove(await groups.get(small.id), memberIds(large))).rejects.toThrow("not a member");
    await t.expect(groups.remove(group, memberIds(group))).rejects.toThrow("from 1 to");
    await t.expect(groups.createInstances(group, ["surge"])).rejects.toThrow("cannot create instances by name");
    await t.expect(groups.delete({ ...group, id: "x-12345678" })).rejects.toThrow("is not the ID");
    t.expect(writes()).toEqual([]);
  });

  test.for(["elastigroup", "ocean", "small"] as const)(
    "deleting %s takes its VMs alone, and then it is not found",
    async (key, t) => {
      const rig = await startRig(flavour, scratch(), t);
      const { groups } = rig;
      const group = await groups.get(rig[key].id);
      await groups.delete(group);
      t.expect(rig.account.members.size).toBe(6 - group.targetSize);
      await t.expect(groups.get(group.id)).rejects.toThrow(GroupNotFoundError);
      for (const method of ["members", "dump", "delete"] as const) {
        await t.expect(groups[method](group)).rejects.toThrow(GroupNotFoundError);
      }
      await t.expect(groups.resize(group, 2)).rejects.toThrow(GroupNotFoundError);
    },
  );

  test("a 400 for a group that is still listed does not mean that it is gone", async (t) => {
    const { groups, spotinst, elastigroup } = await startRig(flavour, scratch(), t);
    spotinst.inject({ times: 1, fault: { kind: "error", status: 400, reason: "BUSY" } });
    await t
      .expect(groups.get(elastigroup.id))
      .rejects.toMatchObject({ name: "SpotinstError", status: 400, codes: ["BUSY"] });
  });

  test.for([
    ["2026-03-05T11:57:59.999Z", "2026-03-05T12:00:00.000Z", "outdated"],
    ["2026-03-05T11:58:00.000Z", "2026-03-05T12:00:00.000Z", "current"],
    ["2026-03-5T11:57:00.000+0000", "2026-03-05T12:00:00Z", "outdated"],
    ["2026-03-05T11:59:00Z", "2026-3-5T12:00:00Z", "current"],
    ["2026-03-05T13:57:00+02:00", "2026-03-05T12:00:00", "outdated"],
    [undefined, "2026-03-05T12:00:00Z", "unknown"],
    ["2026-03-05T12:00:00Z", undefined, "unknown"],
    ["0", "2026-03-05T12:00:00Z", "unknown"],
  ])("a member made at %s in a group changed at %s is %s", async ([createdAt, updatedAt, state], t) => {
    const { groups, account, elastigroup, small } = await startRig(flavour, scratch(), t);
    for (const resource of [elastigroup, small]) {
      resource.updatedAt = updatedAt;
      account.membersOf(resource.id)[0]!.createdAt = createdAt;
      t.expect((await groups.members(await groups.get(resource.id)))[0]!.update.state).toBe(state);
    }
  });
});
