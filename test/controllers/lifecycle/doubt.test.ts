import { expect, test } from "vitest";
import { Annotation, Label, TaintKey } from "../../../src/kube/well-known.ts";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { QUICK, scenes } from "./scenes.ts";

const sandbox = await useSandbox({ leaseDurationSeconds: 4, cloudConfig: { multizone: false } });
const { gce, admin } = sandbox;
const manager = await sandbox.startManager([...QUICK, "--gce-api-timeout=1s"]);
const { settled, deleted, uidOf, gets, reasons, controlIsDeleted } = scenes(sandbox);
const missing = (name) => `gce://${gce.project.id}/${gce.zones[0]}/${name}`;

async function deadNode(options) {
  const kubelet = await sandbox.startKubelet(options);
  await kubelet.silence();
  await kubelet.setReady("Unknown");
}

test.concurrent.for<[string, any]>([
  ["401", { kind: "error", status: 401 }],
  ["403", { kind: "error", status: 403 }],
  ["429", { kind: "error", status: 429 }],
  ["500", { kind: "error", status: 500 }],
  ["503", { kind: "error", status: 503 }],
  ["time-out", { kind: "hang" }],
  ["truncated-json", { kind: "body", body: '{"error":{"code":404,', status: 404 }],
  ["empty-object", { kind: "body", body: {} }],
  ["html-404", { kind: "htmlNotFound" }],
  ["project-404", { kind: "projectNotFound" }],
])("a silent Node is kept while its get meets the fault %s, and deleted after", async ([label, fault]) => {
  const name = `fault-${label}`;
  const { vm, uid } = await settled(name, { ready: "False" });
  const end = gce.inject({ match: { method: "instances.get", name }, fault });
  gce.deleteVm(vm);
  await eventually(() => {
    expect(gce.countCalls({ name, fault: fault.kind })).toBeGreaterThan(1);
    expect(manager.logs).toContainEqual(expect.objectContaining({ queue: "nodeLifecycle", key: name, level: "warn" }));
  });
  await controlIsDeleted();
  expect(await uidOf(name)).toBe(uid);
  end();
  await deleted(name);
});

test.concurrent("dead Nodes that are not ours, or match no VM, are kept", async () => {
  gce.addProject({ id: "other-project" });
  const nodes = [
    { name: "on-aws", providerID: "aws:///us-east-1a/i-0123456789abcdef0" },
    { name: "on-premises", externalCloudProvider: false },
    { name: "unmatched" },
    { name: "elsewhere", providerID: `gce://other-project/${gce.zones[0]}/elsewhere` },
  ];
  await Promise.all(nodes.map(deadNode));
  await controlIsDeleted();
  await controlIsDeleted();
  for (const { name } of nodes) expect(await uidOf(name), name).toBeDefined();
  expect(gce.countCalls({ project: "other-project", method: "instances.get" })).toBe(0);
  expect(JSON.stringify(await sandbox.events("elsewhere"))).toContain("--enable-multi-project");
  expect(await reasons("unmatched")).not.toEqual([]);
});

test.concurrent.for([Label.unmanaged, Label.gkeUnmanaged])(
  "a Node is kept until it loses the label %s",
  async (label) => {
    const name = `opted-out-${label.split(".")[0]}`;
    await deadNode({ name, providerID: missing(name), labels: { [label]: "true" } });
    await controlIsDeleted();
    await controlIsDeleted();
    expect(await uidOf(name)).toBeDefined();
    expect(gets(name)).toBe(0);
    await admin.merge(`${NODES}/${name}`, { metadata: { labels: { [label]: null } } });
    await deleted(name);
  },
);

test.concurrent("without multizone, a dead Node in a second zone lasts as long as its VM", async () => {
  const zone = gce.zones[1];
  const { vm, kubelet, uid } = await settled("second-zone", {}, { zone });
  const before = gets(vm.name);
  await kubelet.silence();
  await kubelet.setReady("Unknown");
  await eventually(() => expect(gets(vm.name)).toBeGreaterThan(before + 1));
  await controlIsDeleted();
  expect(await uidOf(vm.name)).toBe(uid);
  gce.deleteVm(vm);
  await deleted(vm.name);
});

test.concurrent("VMs that lists omit keep their Nodes, and are tainted when they stop", async () => {
  const zone = gce.zones[2];
  const names = ["omitted-1", "omitted-2", "omitted-3"];
  const nodes = await Promise.all(names.map((name) => settled(name, {}, { zone })));
  gce.inject({ match: { zone }, fault: { kind: "omit", names } });
  await Promise.all(nodes.map(({ kubelet }) => kubelet.silence()));
  await eventually(() => expect(gce.countCalls({ zone, fault: "omit" })).toBeGreaterThan(1));
  await controlIsDeleted();
  expect(await Promise.all(names.map(uidOf))).toEqual(nodes.map(({ uid }) => uid));
  for (const name of names) gce.stopVm(name);
  for (const name of names) {
    await eventually(async () => expect(await sandbox.taints(name)).toContain(TaintKey.shutdown));
  }
});

test.concurrent(
  "a kubelet with a wrong providerID keeps its Node while it runs or pauses, until it is not Ready",
  async () => {
    const name = "mistyped";
    const kubelet = await sandbox.startKubelet({ name, providerID: missing("typo") });
    await eventually(async () => expect(await reasons(name)).toContain("KubeletWithoutInstance"));
    const before = gets("typo");
    await kubelet.silence();
    await controlIsDeleted();
    await eventually(() => expect(gets("typo")).toBeGreaterThan(before + 3));
    expect(await uidOf(name)).toBeDefined();
    await kubelet.setReady("Unknown");
    await deleted(name);
  },
);

test.concurrent("a kubelet that has outlived its VM may pause without losing its Node", async () => {
  const { vm, kubelet, uid } = await settled("outlived", { followVm: false });
  const reading = gce.hold({ match: { name: vm.name } });
  gce.deleteVm(vm);
  await kubelet.silence();
  await reading.reached;
  await kubelet.resume();
  reading.release();
  // The held get may have run out of attempts, and nothing polls a live kubelet's VM. A new boot id has it read.
  // On a busy machine that read can time out too, so it is asked for until it has been made.
  let boots = 0;
  await eventually(async () => {
    await admin.patch(`${NODES}/${vm.name}/status`, { status: { nodeInfo: { bootID: `boot-${++boots}` } } });
    await eventually(async () => expect(await reasons(vm.name)).toContain("KubeletWithoutInstance"), 3000);
  });
  const before = gets(vm.name);
  await kubelet.silence();
  await eventually(() => expect(gets(vm.name)).toBeGreaterThan(before + 2));
  await controlIsDeleted();
  expect(await uidOf(vm.name)).toBe(uid);
  await kubelet.setReady("Unknown");
  await deleted(vm.name);
});

test.concurrent("a stale instance-id annotation on a dead Node with a running VM is corrected", async () => {
  const vm = gce.addVm({ name: "stale-id" });
  await deadNode({
    name: vm.name,
    providerID: vm.providerId,
    externalCloudProvider: false,
    annotations: { [Annotation.instanceId]: "1" },
  });
  await controlIsDeleted();
  await controlIsDeleted();
  expect((await sandbox.node(vm.name)).metadata.annotations[Annotation.instanceId]).toBe(vm.id);
  gce.deleteVm(vm);
  await deleted(vm.name);
});
