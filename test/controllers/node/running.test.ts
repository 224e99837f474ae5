import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { A, B, C, ID, internalIp, nodeChecks, pathOf, TYPE, ZONE } from "./checks.ts";

const sandbox = await useSandbox({ gce: { project: "example.com:shop" } });
const { gce, admin, join, startKubelet } = sandbox;
const { until, event, initialized, refused } = nodeChecks(sandbox);
const FAST_SWEEPS = "--node-status-update-frequency=300ms";
const MISMATCH = "gce-ccm.io/pod-cidr-mismatch";

async function settled(spec, options = {}) {
  const { vm, kubelet } = await join(spec, options);
  await initialized(kubelet.name, vm.providerId);
  return vm;
}

async function resizeIsNoticed(vm, machineType: string) {
  gce.updateVm(vm, { machineType });
  await until(vm.name, ({ metadata }) => expect(metadata.labels[TYPE]).toBe(machineType));
}

describe("with no gce.conf, in a domain-scoped project", () => {
  let manager;
  beforeAll(async () => {
    manager = await sandbox.startManager(["--cloud-config=", FAST_SWEEPS]);
  });
  afterAll(() => manager.stop());

  test.concurrent("Nodes join by name and by FQDN", async () => {
    expect((await settled({ name: "plain", zone: B })).providerId).toBe(`gce://example.com:shop/${B}/plain`);
    await settled({ name: "dotted", zone: C }, { name: `dotted.${C}.c.shop.example.com.internal` });
  });

  test.concurrent("a sweep brings changes that no kubelet announces", async () => {
    const vm = await settled("drifting");
    gce.updateVm(vm, { networkInterfaces: [{ networkIP: "10.128.9.9" }] });
    await resizeIsNoticed(vm, "c3-standard-8");
    expect((await sandbox.node("drifting")).status.addresses).toEqual([
      internalIp("10.128.9.9"),
      { type: "Hostname", address: "drifting" },
    ]);
  });

  test.concurrent("a replaced VM takes its Node over", async () => {
    const vm = gce.recreateVm(await settled("swapped"), { machineType: "e2-small" });
    expect(await event("swapped", "InstanceReplaced")).toMatchObject({ type: "Normal" });
    expect((await sandbox.node("swapped")).metadata).toMatchObject({
      annotations: { [ID]: vm.id },
      labels: { [TYPE]: "e2-small" },
    });
  });

  test.concurrent("a replacement is warned of its cordon, and tainted while it lacks the pod CIDR", async () => {
    const aliased = (ipCidrRange) => ({ networkInterfaces: [{ aliasIpRanges: [{ ipCidrRange }] }] });
    const old = await settled({ name: "heir", ...aliased("10.4.1.0/24") });
    await admin.merge(pathOf("heir"), {
      spec: { unschedulable: true, podCIDR: "10.4.1.0/24", podCIDRs: ["10.4.1.0/24"] },
    });
    await resizeIsNoticed(old, "e2-medium"); // The manager has now seen the cordon.
    const vm = gce.recreateVm(old, aliased("10.4.2.0/24"));
    const { type, message } = await event("heir", "InstanceReplaced");
    expect(type).toBe("Warning");
    for (const part of [old.id, vm.id, "kubectl uncordon heir", "10.4.1.0/24"]) expect(message).toContain(part);
    expect(await sandbox.taints("heir")).toContain(MISMATCH);
    gce.updateVm(vm, aliased("10.4.1.0/24"));
    await eventually(async () => expect(await sandbox.taints("heir")).not.toContain(MISMATCH));
    expect((await sandbox.node("heir")).spec.unschedulable).toBe(true);
  });

  test("a zone that fails holds up only the Nodes that could be in it", async () => {
    const mend = gce.inject({ match: { zone: C }, fault: { kind: "error", status: 503 } });
    onTestFinished(mend);
    const { vm } = await join("unsure");
    await Promise.all([
      refused("unsure", "CloudLookupFailed"),
      settled("labelled", { labels: { [ZONE]: A } }),
      settled("zonal", { name: `zonal.${A}.c.shop.example.com.internal` }),
    ]);
    mend();
    await initialized("unsure", vm.providerId);
  });

  test("a zone that hangs stops neither joining nor sweeps elsewhere", async () => {
    const hang = gce.hold({ match: { zone: C } });
    onTestFinished(hang.release);
    await hang.reached;
    const vm = gce.addVm({ name: "addressed" });
    await startKubelet({ name: vm.name, nodeIp: vm.internalIp });
    await initialized(vm.name, vm.providerId);
    await resizeIsNoticed(vm, "e2-micro");
  });

  test("a settled cluster causes no writes, before or after a restart", async () => {
    async function threeSweeps() {
      const before = gce.countCalls({ zone: B });
      await eventually(() => expect(gce.countCalls({ zone: B })).toBeGreaterThan(before + 3));
    }
    await event("addressed", "Synced");
    const writes = await manager.writes();
    await threeSweeps();
    await manager.stop();
    expect(await manager.writes()).toEqual(writes);
    manager = await sandbox.startManager([FAST_SWEEPS]);
    await threeSweeps();
    expect(await manager.writes()).toEqual([]);
  });
});

describe("with --enable-multi-project, and no permission to list VMs", () => {
  let manager;
  beforeAll(async () => {
    gce.project.deny("compute.instances.list");
    manager = await sandbox.startManager(["--enable-multi-project", FAST_SWEEPS]);
  });
  afterAll(() => manager.stop());

  test.concurrent("Nodes join together and stay current", async () => {
    const vms = await Promise.all(["one", "two", "three", "four"].map((name) => settled(name)));
    await resizeIsNoticed(vms[0], "e2-small");
    expect(gce.countCalls({ method: "instances.list", status: 403 })).toBeGreaterThan(0);
  });

  test.concurrent("a Node of another project is managed", async () => {
    gce.addProject({ id: "neighbour" });
    const vm = await settled({ name: "abroad", project: "neighbour" }, { providerID: `gce://neighbour/${A}/abroad` });
    await resizeIsNoticed(vm, "e2-small");
  });

  test.concurrent("a Node that the API server will not update gets an event, and stalls no other", async () => {
    // A label's value may not be this long.
    const { vm } = await join({ name: "rejected", machineType: "x".repeat(64) });
    expect(await refused("rejected", "NodeUpdateFailed")).toContain("422");
    await settled("bystander");
    gce.updateVm(vm, { machineType: "e2-small" });
    await initialized("rejected", vm.providerId);
  });
});
