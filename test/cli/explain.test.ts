import { expect, test } from "vitest";
import { Label, TaintKey } from "../../src/kube/well-known.ts";
import { NODES } from "../../sandbox/kube/admin.ts";
import { createServiceAccount } from "../../sandbox/kube/service-account.ts";
import { QUICK, scenes } from "../controllers/lifecycle/scenes.ts";
import { eventually } from "../support/eventually.ts";
import { useSandbox } from "../support/sandbox.ts";

const sandbox = await useSandbox({ leaseDurationSeconds: 4 });
const { admin, controlPlane, gce } = sandbox;
const CONTROLLERS = "--controllers=cloud-node,cloud-node-lifecycle";
const FENCING = "--out-of-service-taint";

// It may write anything, so that only the command's own restraint keeps the audit log clean.
const viewer = await createServiceAccount(admin, "viewer", [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }]);
const kubeconfig = await controlPlane.kubeconfigFor(viewer);
const explain = (...args: string[]) => sandbox.runCli(["explain", ...args], { env: { KUBECONFIG: kubeconfig } });
const previewOnce = (...args: string[]) =>
  sandbox.runCli([
    ...`--cloud-provider=gce --dry-run --once --use-service-account-credentials ${CONTROLLERS}`.split(" "),
    `--cloud-config=${sandbox.cloudConfig}`,
    `--kubeconfig=${kubeconfig}`,
    ...args,
  ]);
const rows = (table: string) =>
  table
    .trim()
    .split("\n")
    .map((line) => line.split(/ {2,}/));

const setUp = await sandbox.startManager(["--leader-elect=false"]);
const { settled } = scenes(sandbox);
const names = ["healthy", "gone", "stopped", "restarted", "resized", "replaced", "outlived", "leaving"];
const nodes = Object.fromEntries(
  await Promise.all(
    names.map(async (name) => [name, await settled(name, { followVm: !/^(outlived|replaced)$/.test(name) })]),
  ),
);
await setUp.stop();

test("--once exits 0 when nothing is pending", async () => {
  expect(await previewOnce()).toMatchObject({ code: 0, stdout: "No changes are pending.\n" });
});

test("a cloud that cannot be read makes --once and explain exit 1", async () => {
  gce.project.setPermissions(["compute.zones.list"]);
  const [preview, one] = await Promise.all([previewOnce(), explain("healthy", "-o", "json")]);
  gce.project.setPermissions("all");
  expect(preview).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("could not be examined") });
  expect([one.code, JSON.parse(one.stdout).state]).toEqual([1, "unreadable"]);
});

let disturbed: Promise<void> | undefined;
/** Gives the cluster one Node of each kind, once. */
const disturb = () =>
  (disturbed ??= (async () => {
    for (const name of ["gone", "outlived", "leaving"]) gce.deleteVm(name);
    gce.stopVm("stopped");
    gce.updateVm("resized", { machineType: "n2-standard-16" });
    gce.recreateVm("replaced");
    await admin.merge(`${NODES}/restarted`, { spec: { taints: [{ key: TaintKey.shutdown, effect: "NoSchedule" }] } });
    await admin.merge(`${NODES}/leaving`, { metadata: { finalizers: ["example.com/hold"] } });
    await admin.delete(`${NODES}/leaving`);
    await sandbox.join("joining");
    await sandbox.join("untainted", { externalCloudProvider: false, addresses: [] });
    await admin.patch(`${NODES}/untainted/status`, {
      status: { addresses: [{ type: "InternalIP", address: gce.getVm("untainted")!.internalIp }] },
    });
    await sandbox.startKubelet({ name: "stray" });
    await sandbox.startKubelet({ name: "foreign", providerID: "aws:///us-east-1a/i-1" });
    await sandbox.join("opted-out", { labels: { "gce-ccm.io/unmanaged": "true" } });
  })());

const CHANGES = [
  ["node/gone", "Deleting the Node"],
  ["node/joining", "Initialising the Node"],
  ["node/replaced", "Recording that the Node's VM was replaced"],
  ["node/resized", "Updating the Node from its VM"],
  ["node/restarted", "Removing the shutdown taint"],
  ["node/stopped", "Adding the out-of-service taint"],
  ["node/stopped", "Adding the shutdown taint"],
  ["node/stopped", "Updating the Node from its VM"],
  ["node/untainted", "Giving the Node its providerID"],
];

test.concurrent("--once lists every pending change and exits 2", async () => {
  await disturb();
  const { code, stdout } = await previewOnce(FENCING);
  expect(rows(stdout).map((row) => row.slice(0, 2))).toEqual([["OBJECT", "CHANGE"], ...CHANGES]);
  expect(code).toBe(2);
});

test.concurrent("--once exits 1 when it may list Nodes but not watch them", async () => {
  await disturb();
  const lister = await createServiceAccount(admin, "lister", [{ apiGroups: ["*"], resources: ["*"], verbs: ["list"] }]);
  const { code, stderr } = await previewOnce(`--kubeconfig=${await controlPlane.kubeconfigFor(lister)}`);
  expect([code, stderr]).toEqual([1, expect.stringContaining("Nodes may not be watched")]);
});

test.concurrent("--dry-run logs each change once, and writes nothing, not even a Lease or an account", async () => {
  await disturb();
  const manager = await sandbox.startManager(
    [...QUICK, CONTROLLERS, FENCING, "--dry-run", "--leader-elect=true", "--use-service-account-credentials"],
    { rules: [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }] },
  );
  const logged = () =>
    manager.logs.flatMap(({ object, msg }) => (msg.startsWith("Dry run: ") ? [[object, msg.slice(9)]] : [])).toSorted();
  await eventually(() => expect(logged()).toEqual(CHANGES));
  const renewals = nodes.healthy.kubelet.renewals;
  await eventually(() => expect(nodes.healthy.kubelet.renewals).toBeGreaterThan(renewals + 1));
  expect((await manager.stop()).code).toBe(0);
  expect(logged()).toEqual(CHANGES);
  expect(await manager.reads()).not.toEqual([]);
  expect(await manager.writes()).toEqual([]);
});

test.concurrent("explain gives each kind of Node its state and pending action", async () => {
  await disturb();
  const { code, stdout } = await explain(FENCING);
  expect(rows(stdout).map(([node, , , state, pending]) => [node, state, pending])).toEqual([
    ["NODE", "STATE", "PENDING"],
    ["foreign", "unmanaged", "none"],
    ["gone", "gone", "delete"],
    ["healthy", "RUNNING", "none"],
    ["joining", "RUNNING", "initialise"],
    ["leaving", "gone", "none"],
    ["opted-out", "unmanaged", "none"],
    ["outlived", "gone", "none"],
    ["replaced", "RUNNING", "record new VM"],
    ["resized", "RUNNING", "update"],
    ["restarted", "RUNNING", "untaint"],
    ["stopped", "TERMINATED", "update, taint, mark out of service"],
    ["stray", "unmatched", "blocked: InstanceNotFound"],
    ["untainted", "RUNNING", "set providerID"],
  ]);
  expect(code).toBe(0);
});

test.concurrent("explain NODE gives the evidence and the reason", async () => {
  await disturb();
  const { stdout } = await explain("node/gone");
  expect(stdout).toMatch(new RegExp(`Recorded VM id: +${nodes.gone.vm.id}`));
  expect(stdout).toMatch(/It will be deleted: its VM does not exist and its kubelet is silent[^]*cloudReply/);
});

test.concurrent("explain prints JSON", async () => {
  await disturb();
  expect(JSON.parse((await explain("joining", "--output=json")).stdout)).toMatchObject({
    node: "joining",
    vm: gce.getVm("joining")!.providerId,
    matchedBy: expect.stringContaining("name"),
    findings: [{ topic: "Initialisation", action: "initialise" }, { topic: "Lifecycle" }],
  });
});

test.concurrent.for([
  ["nobody", "there is no Node nobody"],
  ["a,b=c", "give one Node's name"],
])("explain refuses %s", async ([name, message]) => {
  expect(await explain(name!)).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining(message!) });
});

test("--dry-run follows the cluster, and remembers a VM that it has seen", async () => {
  const manager = await sandbox.startManager([CONTROLLERS, "--dry-run"]);
  const logged = (name: string) => manager.logs.flatMap(({ object, msg }) => (object === `node/${name}` ? msg : []));
  await eventually(() => expect(logged("stray")).toEqual([expect.stringContaining("It cannot be initialised")]));
  // Another controller manager sees a change of a VM before our next sweep does, and updates the Node.
  gce.updateVm("healthy", { machineType: "n2-standard-8" });
  const labels = { [Label.instanceType]: "n2-standard-8", [Label.betaInstanceType]: "n2-standard-8" };
  await admin.merge(`${NODES}/healthy`, { metadata: { labels } });
  // As another controller manager leaves it: Ready, and without our annotation.
  const vm = gce.addVm({ name: "later" });
  await sandbox.startKubelet({ name: vm.name, providerID: vm.providerId, externalCloudProvider: false }, vm);
  await eventually(() => expect(logged("later")).toEqual(["Dry run: Updating the Node from its VM"]));
  gce.deleteVm(vm);
  await eventually(() => expect(logged("later")).toContain("Dry run: Deleting the Node"));
  await manager.stop();
  expect(logged("stray")).toHaveLength(1);
  expect(logged("healthy")).toEqual([]);
  expect(logged("outlived")).toContainEqual(expect.stringContaining("yet the Node's kubelet is running"));
  expect(await manager.writes()).toEqual([]);
});

test("neither explain nor --once has written anything", async () => {
  const requests = (await controlPlane.requests()).filter(({ user }) => user === viewer.user);
  expect(requests).not.toEqual([]);
  expect(requests.filter(({ write }) => write)).toEqual([]);
  expect(gce.calls.filter(({ method }) => !/\.(get|list)$/.test(method ?? ""))).toEqual([]);
});
