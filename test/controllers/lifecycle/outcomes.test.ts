import { expect, test } from "vitest";
import { Annotation, Label, TaintKey } from "../../../src/kube/well-known.ts";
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

test.concurrent(
  "a VM that is recreated before its kubelet made a Lease loses its Node, and one that lives keeps it",
  async () => {
    const [young, live] = await Promise.all(
      ["young", "live"].map((name) => settled(name, { lease: false, followVm: false })),
    );
    gce.recreateVm(live.vm, { ageMs: 60_000 });
    gce.recreateVm(young.vm);
    await deleted("young");
    await controlIsDeleted();
    expect(await uidOf("live")).toBe(live.uid);
  },
);

test.concurrent("a VM that runs long before its kubelet joins afresh, with its own labels and no cordon", async () => {
  const { vm, kubelet, uid } = await settled("spot", { followVm: false, labels: { old: "1" } });
  await sandbox.admin.merge("/api/v1/nodes/spot", { spec: { unschedulable: true } });
  await kubelet.silence();
  const successor = gce.recreateVm(vm, { networkInterfaces: [{ networkIP: "10.128.7.7" }] });
  await expect(kubelet.join()).rejects.toThrow("exists already");
  await deleted(vm.name);
  await kubelet.join({ labels: { new: "1" } });
  await eventually(async () =>
    expect((await sandbox.node("spot")).metadata.annotations[Annotation.instanceId]).toBe(successor.id),
  );
  const { metadata, spec } = await sandbox.node("spot");
  expect([metadata.uid === uid, metadata.labels.new, metadata.labels.old, spec.unschedulable]).toEqual([
    false,
    "1",
    undefined,
    undefined,
  ]);
  expect(await reasons("spot")).not.toContain("InstanceReplaced");
});

test.concurrent(
  "a stale id keeps the Node of a kubelet that merely pauses, or that is suspended and resumed",
  async () => {
    const stale = { annotations: { [Annotation.instanceId]: "1" }, externalCloudProvider: false };
    const kept = await Promise.all(
      ["pausing", "resuming"].map(async (name) => {
        const vm = gce.addVm({ name, ageMs: 60_000 });
        // Held back, so that the id is still stale when the kubelet falls silent.
        const labels = { [Label.unmanaged]: "true" };
        const kubelet = await sandbox.startKubelet({ name, providerID: vm.providerId, labels, ...stale });
        await kubelet.silence();
        if (name === "resuming") gce.startVm(gce.stopVm(vm, "SUSPENDED"));
        return [name, await uidOf(name)];
      }),
    );
    await controlIsDeleted();
    for (const [name] of kept) {
      await sandbox.admin.merge(`/api/v1/nodes/${name}`, { metadata: { labels: { [Label.unmanaged]: null } } });
    }
    await controlIsDeleted();
    for (const [name, uid] of kept) expect(await uidOf(name)).toBe(uid);
  },
);

test.concurrent("a replacement that has no Node after 10 minutes shows in an event, a metric and doctor", async () => {
  const vm = gce.addVm({ name: "stillborn", ageMs: 11 * 60_000 });
  const longAgo = new Date(Date.now() - 12 * 60_000);
  await sandbox.admin.create("/api/v1/nodes", {
    metadata: { name: vm.name, annotations: { [Annotation.instanceId]: "1" } },
    spec: { providerID: vm.providerId },
    status: { conditions: [{ type: "Ready", status: "Unknown", lastHeartbeatTime: longAgo }] },
  });
  await eventually(async () => expect(await reasons(vm.name)).toContain("InstanceWithoutNode"));
  expect(await sandbox.metricsOf(manager)).toMatch(/^gce_ccm_vms_without_node 1$/m);
  const doctor = ["doctor", `--kubeconfig=${sandbox.controlPlane.kubeconfig}`, "--controllers=cloud-node-lifecycle"];
  expect((await sandbox.runCli(doctor)).stdout).toContain(`${vm.providerId} has been running for over 10 minutes`);
  await sandbox.startKubelet({ name: vm.name });
  await eventually(async () => expect(await sandbox.metricsOf(manager)).toMatch(/^gce_ccm_vms_without_node 0$/m));
  expect((await sandbox.runCli(doctor)).stdout).not.toContain("without a Node");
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

test("a dead Node is not unmatched while host names may not be searched", async () => {
  gce.addVm({ name: "vm-1", hostname: "db.corp.example" });
  const allow = gce.project.deny("compute.instances.list");
  const kubelet = await sandbox.startKubelet({ name: "db.corp.example", ready: "Unknown" });
  await kubelet.silence();
  await controlIsDeleted();
  await controlIsDeleted();
  expect(await uidOf("db.corp.example")).toBeDefined();
  expect(JSON.stringify(await sandbox.events("db.corp.example"))).toContain("compute.instances.list");
  allow();
});

test("when a zone answers 404 while its kubelets are cut off, only five Ready Nodes go, and the rest once unready", async () => {
  await manager.stop();
  await sandbox.admin.delete("/api/v1/nodes");
  await sandbox.startManager(QUICK);
  const names = Array.from({ length: 12 }, (_, index) => `cut-off-${index}`);
  const nodes = await Promise.all(names.map((name) => settled(name, {}, { zone: gce.zones[1] })));
  const replaced = await settled("replaced-meanwhile", { followVm: false });
  const left = async () => (await Promise.all(names.map(uidOf))).filter(Boolean).length;
  await Promise.all(nodes.map(({ kubelet }) => kubelet.silence()));
  gce.inject({ match: { method: "instances.get", zone: gce.zones[1] }, fault: { kind: "error", status: 404 } });
  gce.inject({ match: { method: "instances.list" }, fault: { kind: "omit", names } });
  await eventually(async () => {
    const held = (await Promise.all(names.map(reasons))).filter((each) => each.includes("DeletionHeld"));
    expect([await left(), held.length]).toEqual([7, 7]);
  });
  await replaced.kubelet.silence();
  gce.recreateVm(replaced.vm);
  await deleted(replaced.vm.name);
  expect(await left()).toBe(7);
  await Promise.all(nodes.map(({ kubelet }) => kubelet.setReady("Unknown")));
  await eventually(async () => expect(await left()).toBe(0));
});
