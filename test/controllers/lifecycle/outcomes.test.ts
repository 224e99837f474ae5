import { expect, test } from "vitest";
import { Annotation, TaintKey } from "../../../src/kube/well-known.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { QUICK, scenes } from "./scenes.ts";

const sandbox = await useSandbox({ leaseDurationSeconds: 4 });
const { gce } = sandbox;
const manager = await sandbox.startManager([...QUICK, "--delete-unmatched-nodes-after=4s"]);
const { settled, deleted, uidOf, gets, reasons, controlIsDeleted } = scenes(sandbox);
const logged = (name, msg = "Deleting the Node") =>
  manager.logs.filter((line) => line.object === `node/${name}` && line.msg === msg);

test.concurrent("a vanished VM's Node is deleted, with one line of evidence and one event", async () => {
  const { vm, uid } = await settled("vanished");
  gce.deleteVm(vm);
  await deleted(vm.name);
  await eventually(async () =>
    expect((await sandbox.events(vm.name)).filter(({ reason }) => reason === "DeletingNode")).toHaveLength(1),
  );
  expect(logged(vm.name)).toMatchObject([
    { uid, reason: "vmGone", recordedVmId: vm.id, cloudReply: expect.stringContaining("instances/vanished") },
  ]);
  expect(logged(vm.name)[0].leaseAgeSeconds).toBeGreaterThanOrEqual(2);
});

test.concurrent.for(["TERMINATED", "SUSPENDED"] as const)(
  "a %s VM's Node is tainted until the VM runs again",
  async (status) => {
    const name = status.toLowerCase();
    const { vm, uid } = await settled(name, { taints: [{ key: "mine", effect: "NoSchedule" }] });
    gce.stopVm(vm, status);
    await eventually(async () => expect(await sandbox.taints(name)).toContain(TaintKey.shutdown));
    // A restart passes through the states of a new VM, but keeps its id.
    gce.updateVm(vm, { status: "STAGING" });
    await controlIsDeleted();
    // A patch that loses to the update of the VM's addresses is logged again when it is retried.
    expect(logged(name, "Adding the shutdown taint").at(-1)).toMatchObject({ uid, cloudReply: status });
    await eventually(async () =>
      expect((await sandbox.events(name)).filter(({ reason }) => reason === "InstanceShutdown")).toHaveLength(1),
    );
    expect(await sandbox.taints(name)).toContain(TaintKey.shutdown);
    gce.startVm(vm);
    await eventually(async () => expect(await sandbox.taints(name)).not.toContain(TaintKey.shutdown));
    expect(await sandbox.taints(name)).toContain("mine");
    expect(await uidOf(name)).toBe(uid);
  },
);

test.concurrent("a Node is deleted before its VM's replacement boots, which then joins afresh", async () => {
  const { vm, uid } = await settled("replaced-slowly");
  const successor = gce.recreateVm(vm, { status: "STAGING" });
  await deleted(vm.name);
  await eventually(() =>
    expect(logged(vm.name)).toMatchObject([{ reason: "vmReplaced", recordedVmId: vm.id, currentVmId: successor.id }]),
  );
  gce.startVm(successor);
  await eventually(async () =>
    expect((await sandbox.node(vm.name)).metadata.annotations[Annotation.instanceId]).toBe(successor.id),
  );
  expect(await uidOf(vm.name)).not.toBe(uid);
});

test.concurrent("a Node that the replacement's kubelet takes over during our get is kept and updated", async () => {
  const { vm, kubelet, uid } = await settled("replaced-quickly", { followVm: false }, { zone: gce.zones[1] });
  const reply = gce.hold({ match: { method: "instances.get", name: vm.name }, at: "reply" });
  const successor = gce.recreateVm(vm, { status: "STAGING", machineType: "n2-standard-16" });
  await kubelet.silence();
  await reply.reached;
  gce.startVm(successor);
  await kubelet.start();
  reply.release();
  await controlIsDeleted();
  await eventually(async () =>
    expect((await sandbox.node(vm.name)).metadata).toMatchObject({
      uid,
      annotations: { [Annotation.instanceId]: successor.id },
      labels: { "node.kubernetes.io/instance-type": "n2-standard-16" },
    }),
  );
});

test.concurrent("a Node without a Lease is deleted at Ready=Unknown, not at False", async () => {
  const { vm, kubelet, uid } = await settled("no-lease", { lease: false });
  gce.deleteVm(vm);
  await kubelet.setReady("False");
  await controlIsDeleted();
  expect(await uidOf(vm.name)).toBe(uid);
  await kubelet.setReady("Unknown");
  await deleted(vm.name);
});

test.concurrent("--delete-unmatched-nodes-after deletes only an uninitialised, dead Node, after the wait", async () => {
  await sandbox.startKubelet({ name: "unmatched-alive", ready: "False" });
  const kubelets = await Promise.all([
    sandbox.startKubelet({ name: "unmatched-ready" }),
    sandbox.startKubelet({ name: "on-premises", externalCloudProvider: false, ready: "Unknown" }),
    sandbox.startKubelet({ name: "unmatched", ready: "Unknown" }),
  ]);
  await Promise.all(kubelets.map((kubelet) => kubelet.silence()));
  await deleted("unmatched");
  await controlIsDeleted();
  expect(logged("unmatched")).toMatchObject([{ reason: "unmatched" }]);
  expect(logged("unmatched")[0].leaseAgeSeconds).toBeGreaterThanOrEqual(4);
  for (const zone of gce.zones) expect(gce.countCalls({ name: "unmatched", zone, status: 404 })).toBeGreaterThan(0);
  for (const name of ["unmatched-alive", "unmatched-ready", "on-premises"]) {
    expect(await uidOf(name), name).toBeDefined();
    expect(await reasons(name)).not.toContain("DeletingNode");
  }
});

test.concurrent("mass silence is read with lists, not with a get for each Node", async () => {
  const zone = gce.zones[2];
  const names = Array.from({ length: 30 }, (_, index) => `crowd-${index}`);
  const nodes = await Promise.all(names.map((name) => settled(name, {}, { zone })));
  const allGets = () => names.reduce((sum, name) => sum + gets(name), 0);
  const lists = () => gce.countCalls({ method: "instances.list", zone });
  const before = { gets: allGets(), lists: lists(), at: Date.now() };
  await Promise.all(nodes.map(({ kubelet }) => kubelet.silence()));
  await eventually(() => expect(lists()).toBeGreaterThan(before.lists + 5));
  await controlIsDeleted();
  const periods = (Date.now() - before.at) / 300;
  expect(lists() - before.lists).toBeLessThan(2 * periods);
  expect(allGets() - before.gets).toBeLessThan(names.length / 2);
  expect(await Promise.all(names.map(uidOf))).toEqual(nodes.map(({ uid }) => uid));
});
