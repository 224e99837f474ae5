import { expect, test } from "vitest";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { startSpotinstSimulator } from "../../../sandbox/spotinst/simulator.ts";
import { eventually } from "../../support/eventually.ts";
import { marksOf, PODS, useRig } from "./rig.ts";

const rig = await useRig();
const { admin, gce } = rig;
const IN_PLACE = ["--yes", "--max-surge=0"];

test.concurrent("a member is replaced by a Node with a new UID, and only DaemonSet and mirror Pods stay", async () => {
  const [name] = await rig.outdatedGroup("same", 1);
  const { uid } = (await rig.node(name!)).metadata;
  const template = { metadata: { labels: { app: "agent" } }, spec: { containers: [{ name: "app", image: "app" }] } };
  const { metadata } = await admin.create<any>("/apis/apps/v1/namespaces/default/daemonsets", {
    metadata: { name: "agent" },
    spec: { selector: { matchLabels: { app: "agent" } }, template },
  });
  const ownedBy = (owner: string) => ({
    ownerReferences: [{ apiVersion: "apps/v1", kind: "DaemonSet", name: owner, uid: metadata.uid, controller: true }],
  });
  await rig.addPod("daemon", name!, ownedBy("agent"));
  await rig.addPod("orphan", name!, ownedBy("deleted"));
  await rig.addPod("mirror", name!, { annotations: { "kubernetes.io/config.mirror": "hash" } });
  await rig.addPod("bare", name!);

  await rig.expectRolled("same", 1, await rig.roll("same", IN_PLACE));
  expect((await rig.node(name!)).metadata.uid).not.toBe(uid);
  expect(await rig.taints(name!)).toEqual([]);
  const pods = await admin.list<any>(PODS, { fieldSelector: `spec.nodeName=${name}` });
  expect(pods.map((pod) => pod.metadata.name)).toEqual(["daemon", "mirror"]);
});

test.concurrent("a run killed while a VM is recreated is resumed without taking a second member away", async () => {
  const [first, second] = await rig.outdatedGroup("cut", 2);
  const restock = rig.stockOut("cut");
  const run = rig.start("cut", IN_PLACE);
  await eventually(async () => expect(await rig.node(first!)).toBeUndefined());
  await run.stop("SIGKILL");
  const { output } = await rig.roll("cut", IN_PLACE);
  expect(output).toContain(`${first} cannot be created`);
  expect(output).not.toContain(`${second}: cordoning`);
  restock();
  await eventually(async () => expect(await rig.node(first!)).toBeDefined());
  await rig.expectRolled("cut", 2, await rig.roll("cut", IN_PLACE));
});

test.concurrent("without --yes, or with a surge that is impossible, nothing changes", async () => {
  const old = await rig.outdatedGroup("dry", 1);
  const before = await rig.nodes("dry");
  const plan = await rig.roll("dry");
  expect(plan.output).toMatch(new RegExp(`${old[0]} +${old[0]} +it runs dry-v1.*pass --yes`, "s"));
  const full = await rig.roll("dry", ["--yes", "--max-surge=1", "--max-size=1"]);
  expect(full.output).toContain("cannot surge, as it is at its maximum size");
  expect([plan.code, full.code]).not.toContain(0);
  expect(await rig.nodes("dry")).toEqual(before);
  expect(rig.members("dry")).toEqual(old);
  expect(await rig.journal("dry")).toBeUndefined();
});

test.concurrent("a cluster that has none of the group's Nodes is refused", async () => {
  const old = await rig.outdatedGroup("foreign", 1);
  await admin.delete(`${NODES}/${old[0]}`);
  const { code, output } = await rig.roll("foreign", ["--yes"]);
  expect(code).not.toBe(0);
  expect(output).toContain("Check --kubeconfig");
  expect(rig.members("foreign")).toEqual(old);
  expect(await rig.journal("foreign")).toBeUndefined();
});

test.concurrent("SIGINT, a time-out and --abort undo our marks, but not a cordon that was there before", async () => {
  const old = await rig.outdatedGroup("undone", 3);
  await rig.block(old[0]!);
  await rig.block(old[1]!);
  // One member is current, so that no canary goes first.
  gce.groups.setTemplate("undone", "undone-v1");
  for (const name of old.slice(0, 2)) {
    await admin.merge(`${NODES}/${name}`, { metadata: { annotations: { "kops.k8s.io/needs-update": "" } } });
  }
  await admin.merge(`${NODES}/${old[0]}`, { spec: { unschedulable: true } });
  const marks = async () => (await rig.nodes("undone")).map(marksOf);
  const args = [...IN_PLACE, "--max-unavailable=2"];
  async function stopWith(signal: NodeJS.Signals) {
    const run = rig.start("undone", args);
    for (const name of old.slice(0, 2)) await run.says(`waiting for Pod default/${name}`);
    return run.stop(signal);
  }

  expect((await stopWith("SIGINT")).code).not.toBe(0);
  expect(await marks()).toEqual([["cordon"], [], []]);
  const { output } = await rig.roll("undone", [...args, "--drain-timeout=1s"]);
  expect(output).toContain(`not drained within 1s, because of default/${old[0]}`);
  expect(await marks()).toEqual([["cordon"], [], []]);

  await stopWith("SIGKILL");
  const draining = ["cordon", "exclude", "record"];
  expect(await marks()).toEqual([draining, draining, []]);
  const { metadata } = await rig.journal("undone");
  await admin.merge(`/api/v1/namespaces/kube-system/configmaps/${metadata.name}`, { data: { format: "2" } });
  expect((await rig.roll("undone", args)).output).toContain("written by a later version");
  expect((await rig.roll("undone", ["--abort"])).code).toBe(0);
  expect(await marks()).toEqual([["cordon"], [], []]);
  expect(await rig.journal("undone")).toBeUndefined();
});

test.concurrent(
  "an Elastigroup is rolled in place, and a member that joins meanwhile is not taken for a successor",
  async () => {
    let age = 3_600_000;
    const spotinst = await startSpotinstSimulator({ flavour: "gcp", now: () => Date.now() - age });
    rig.onClose(spotinst.close);
    const { account } = spotinst;
    const joins: Promise<unknown>[] = [];
    account.onMemberChange(({ type, member }) => {
      if (type === "added") joins.push(rig.join({ name: member.id!, zone: member.zone }));
    });
    const group = account.add("elastigroup", { name: "elastic", capacity: { minimum: 0, maximum: 5, target: 2 } });
    const names = () => account.membersOf(group.id).map(({ id }) => id!);
    const old = names();
    await eventually(async () => expect(await Promise.all(old.map(rig.taints))).toEqual([[], []]));
    age = 0;
    account.touch(group);

    const release = await rig.block(old[0]!);
    const run = rig.start(group.id, ["--yes"], spotinst.env);
    await run.says("waiting for Pod");
    group.capacity!.target++;
    const bystander = account.addMember(group).id;
    const releaseSecond = await rig.block(old[1]!);
    await release();
    await run.says("(1 of 2)");
    const { data } = (await admin.list<any>("/api/v1/namespaces/kube-system/configmaps")).find(
      (map) => map.data?.group === group.id,
    );
    expect(JSON.parse(data[`member.${old[0]}`]).successor).toBe(
      names().find((name) => name !== bystander && !old.includes(name)),
    );
    await releaseSecond();

    const { code, output } = await run.ended;
    expect(code, output).toBe(0);
    await Promise.all(joins);
    expect(names().filter((name) => !old.includes(name))).toHaveLength(3);
    expect((await rig.nodes("sin")).map(({ metadata }) => metadata.name)).toEqual(names());
    expect(await rig.marks("sin")).toEqual([]);
    expect(spotinst.rejected).toEqual([]);
  },
);
