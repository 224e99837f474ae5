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

describe("with pod CIDRs from alias ranges", () => {
  const aliased = (ipCidrRange) => ({ networkInterfaces: [{ aliasIpRanges: [{ ipCidrRange }] }] });
  let manager;
  beforeAll(async () => {
    const flags = [
      "--controllers=cloud-node,nodeipam",
      "--allocate-node-cidrs",
      "--cidr-allocator-type=CloudAllocator",
    ];
    await admin.delete("/api/v1/nodes");
    const { providerId } = gce.addVm({ name: "inherited", ...aliased("10.8.9.0/24") });
    await admin.create("/api/v1/nodes", {
      metadata: { name: "inherited" },
      spec: { providerID: providerId, podCIDRs: ["10.8.8.0/24"] },
    });
    manager = await sandbox.startManager([...flags, "--cluster-cidr=10.8.0.0/14", FAST_SWEEPS]);
  });
  afterAll(() => manager.stop());
  const tainted = (name) => eventually(async () => expect(await sandbox.taints(name)).toContain(MISMATCH));

  test.concurrent("a range that changed before our first run taints the Node, with advice that works", async () => {
    await tainted("inherited");
    expect((await event("inherited", "PodCIDRMismatch")).message).toContain("/etc/cni/net.d/");
  });

  test.concurrent("a range that moves to another VM taints the first Node, and both are reported", async () => {
    const first = await settled({ name: "giver", ...aliased("10.8.1.0/24") });
    gce.updateVm(first, aliased("10.8.2.0/24"));
    await settled({ name: "taker", ...aliased("10.8.1.0/24") });
    await tainted("giver");
    expect((await event("giver", "CIDROverlap")).message).toContain("taker");
    expect((await event("taker", "CIDROverlap")).message).toContain("giver");
    expect(await sandbox.taints("taker")).not.toContain(MISMATCH);
  });

  test.concurrent(
    "nothing is said of a new VM until its kubelet runs, and then its inherited taints are named",
    async () => {
      const old = gce.addVm({ name: "late", ...aliased("10.8.3.0/24") });
      const kubelet = await startKubelet({ name: "late", nodeIp: old.internalIp });
      await initialized("late", old.providerId);
      await admin.merge(pathOf("late"), {
        spec: { taints: [{ key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" }] },
      });
      const vm = gce.recreateVm(old, aliased("10.8.3.0/24"));
      await resizeIsNoticed(await settled({ name: "witness", ...aliased("10.8.4.0/24") }), "e2-small");
      expect((await sandbox.node("late")).metadata.annotations[ID]).toBe(old.id);
      expect(manager.logs.filter(({ node }) => node === "late")).toEqual([]);
      await kubelet.start({ nodeIp: vm.internalIp });
      expect((await event("late", "InstanceReplaced")).message).toContain("ToBeDeletedByClusterAutoscaler");
    },
  );
});

describe("while Compute is unreachable", () => {
  const { self } = gce;
  beforeAll(() => {
    const mend = gce.inject({ fault: { kind: "error", status: 403 } });
    return mend;
  });
  async function start(options, env = {}) {
    await admin.delete("/api/v1/nodes");
    const manager = await sandbox.startManager(["--controllers=cloud-node"], { env });
    onTestFinished(async () => void (await manager.stop()));
    await startKubelet(options);
  }

  test.for([
    ["the Pod is on it", { name: "any-name" }, { NODE_NAME: "any-name" }],
    ["its providerID says so", { name: self.name, providerID: self.providerId }, {}],
    ["its zonal DNS name says so", { name: self.hostname }, {}],
    ["its address says so", { name: self.name, nodeIp: self.internalIp }, {}],
  ] as const)("the controller's own Node is initialised when %s", async ([, options, env]) => {
    await start(options, env);
    await initialized(options.name, self.providerId);
    expect(await sandbox.node(options.name)).toMatchObject({
      metadata: { annotations: { [ID]: self.id }, labels: { [TYPE]: self.machineType, [ZONE]: self.zone } },
      status: { addresses: expect.arrayContaining([internalIp(self.internalIp)]) },
    });
  });

  test("a Node that only has this VM's name waits, as do one with another address and a namesake elsewhere", async () => {
    await start({ name: self.name }, { NODE_NAME: "moved" });
    await startKubelet({ name: "moved", nodeIp: "10.99.0.1" });
    await startKubelet({ name: "namesake", providerID: self.providerId.replace(self.zone, C) });
    for (const name of [self.name, "moved", "namesake"]) await refused(name, "CloudLookupFailed");
  });
});

test("an event about a bug says so, and blames neither RBAC nor credentials", async () => {
  // It stands in for faults of ours, in the requests about three Nodes.
  const fault = `
    const encode = encodeURIComponent;
    const places = { unwritten: "setAddresses", unread: "projectPath", unassigned: "assignPodCidrs" };
    Error.stackTraceLimit = 50;
    globalThis.encodeURIComponent = (text) => {
      if (Object.hasOwn(places, text) && new Error().stack.includes(places[text])) throw new TypeError("planted");
      return encode(text);
    };`;
  await admin.delete("/api/v1/nodes");
  const manager = await sandbox.startManager(
    ["--controllers=cloud-node,nodeipam", "--allocate-node-cidrs", "--cluster-cidr=10.4.0.0/14"],
    { env: { NODE_OPTIONS: `--import=data:text/javascript;base64,${btoa(fault)}` } },
  );
  onTestFinished(async () => void (await manager.stop()));
  const reasons = { unwritten: "NodeUpdateFailed", unread: "CloudLookupFailed", unassigned: "CIDRAssignmentFailed" };
  for (const [name, reason] of Object.entries(reasons)) {
    await startKubelet({ name, providerID: gce.addVm({ name }).providerId });
    const { message } = await event(name, reason);
    expect.soft(message).toContain("bug in gce-ccm");
    expect.soft(message).not.toMatch(/RBAC|credentials/);
  }
});
