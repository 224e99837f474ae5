import { describe, expect, test } from "vitest";
import { NodeWriter } from "../../../src/kube/node-writer.ts";
import { createNodeCache, projectNode } from "../../../src/kube/nodes.ts";
import { WatchCache } from "../../../src/kube/watch-cache.ts";
import { createRuntime } from "../../../src/runtime/runtime.ts";
import upstream from "../../fixtures/node-initialization.json" with { type: "json" };
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { A, B, C, ID, internalIp, nodeChecks, pathOf, TYPE, UNINITIALIZED, ZONE } from "./checks.ts";

const sandbox = await useSandbox({ cloudConfig: { multizone: undefined } });
const { gce, admin, join, startKubelet } = sandbox;
const { until, event, initialized, refused } = nodeChecks(sandbox);
gce.addProject({ id: "neighbour" });

const versions: any[] = [];
// A bare watch would end for good at the first error, which an API server that has just started may give.
const project = (node) => (versions.push(node), node.metadata);
const recorder = new WatchCache(admin.client, { path: "/api/v1/nodes", project }, createRuntime());
void recorder.run(admin.signal);
await eventually(() => expect(recorder.health.state).toBe("current"));
const manager = await sandbox.startManager();

const writesTo = async (name: string) =>
  (await manager.writes()).filter((write) => write.name === name && write.resource !== "events");
const twins = (name: string) => [A, B].map((zone) => gce.addVm({ name, zone }));
/** Holds the answer to the first lookup of a VM in zone A, be it a get or a list. */
const holdLookup = (name: string) =>
  gce.hold({
    at: "reply",
    times: 1,
    match: (call) => call.zone === A && `${call.name} ${call.query.filter}`.includes(name),
  });

describe.concurrent("upstream's cases", () => {
  for (const { instance, node, result, right = result } of upstream.cases as any[]) {
    test(`${node.name} is ${right.initialized ? "initialised in two writes" : "refused"}`, async () => {
      gce.addVm(instance);
      await startKubelet(node);
      if (!right.initialized) {
        await refused(node.name, node.name.endsWith("garbage") ? "InvalidNodeIP" : "NodeIPMismatch");
        return expect(await writesTo(node.name)).toEqual([]);
      }
      const { metadata, status } = await initialized(node.name, right.providerID);
      const registered = /^(beta\.)?kubernetes\.io\/(os|arch|hostname)$/;
      const labels = Object.entries(metadata.labels).filter(([key]) => !registered.test(key));
      expect(Object.fromEntries(labels)).toEqual(right.labels);
      expect(status.addresses).toEqual(right.addresses);
      expect(await event(node.name, "Synced")).toMatchObject({
        type: "Normal",
        message: "Node synced successfully",
        source: { component: "cloud-node-controller" },
      });
      expect(await writesTo(node.name)).toMatchObject([
        { resource: "nodes/status", status: 200 },
        { resource: "nodes", status: 200 },
      ]);
    });
  }
});

describe.concurrent("matching", () => {
  test.for<[string, string, any]>([
    ["its name, in a second zone without multizone", "far", { name: "far", zone: C }],
    ["its global FQDN", "global.c.rig-project.internal", { name: "global", zone: B }],
    ["its custom host name", "db.corp.example", { name: "vm-1", hostname: "db.corp.example" }],
    ["its host name's first label", "mq", { name: "vm-2", zone: B, hostname: "mq.corp.example" }],
  ])("a VM is found by %s", async ([, name, spec]) => {
    const { vm } = await join(spec, { name });
    await initialized(name, vm.providerId);
  });

  test("a providerID may give the project's number", async () => {
    const providerID = `gce://${gce.project.number}/${A}/numbered`;
    const { vm } = await join("numbered", { providerID });
    expect((await initialized("numbered", providerID)).metadata.annotations[ID]).toBe(vm.id);
  });

  test.for<[string, string, (vm) => object]>([
    ["the FQDN's zone", "twin-a", (vm) => ({ name: vm.hostname })],
    ["the zone label", "twin-b", () => ({ labels: { [ZONE]: B } })],
    ["the node IP", "twin-c", (vm) => ({ nodeIp: vm.internalIp })],
  ])("%s decides between two VMs of one name", async ([, name, claims]) => {
    const vm = twins(name)[1]!;
    const kubelet = await startKubelet({ name, ...claims(vm) });
    await initialized(kubelet.name, vm.providerId);
  });

  test("two VMs of one name are refused until a label decides", async () => {
    const [first, second] = twins("twin");
    await startKubelet({ name: "twin" });
    expect(await refused("twin", "AmbiguousInstance")).toContain(`${first!.providerId}, ${second!.providerId}`);
    await admin.merge(pathOf("twin"), { metadata: { labels: { [ZONE]: B } } });
    await initialized("twin", second!.providerId);
  });

  test("a zone label does not decide between a VM's name and its neighbour's host name", async () => {
    gce.addVm({ name: "web" });
    await join({ name: "vm-3", hostname: "web.corp.example" }, { name: "web.corp.example", labels: { [ZONE]: A } });
    await refused("web.corp.example", "AmbiguousInstance");
  });

  test.for<[string, string, object, string]>([
    [
      "a reported IP that its VM lacks",
      "NodeIPMismatch",
      { name: "liar", addresses: [internalIp("10.9.9.9")] },
      "10.9.9.9",
    ],
    ["another project's FQDN", "OtherProject", { name: `alien.${A}.c.neighbour.internal` }, "project neighbour"],
    [
      "a providerID of no VM",
      "InstanceNotFound",
      { name: "typo", providerID: `gce://rig-project/${B}/typo` },
      "--provider-id",
    ],
    ["a malformed providerID", "InvalidProviderID", { name: "bent", providerID: "gce://bent" }, "gce://bent"],
  ])("a Node with %s gets %s, though a VM has its name", async ([, reason, options, hint]) => {
    const { name } = options as { name: string };
    await join(name.split(".")[0]!, options);
    expect(await refused(name, reason)).toContain(hint);
    expect(await writesTo(name)).toEqual([]);
  });

  test("a Node waits, with events, for its VM and then for the VM's address", async () => {
    await startKubelet({ name: "early" });
    expect(await refused("early", "InstanceNotFound")).toContain(`${A}, ${B}, ${C}`);
    const vm = gce.addVm({ name: "early", networkInterfaces: [] });
    await refused("early", "NoAddresses");
    gce.updateVm(vm, { networkInterfaces: [{}] });
    await admin.merge(pathOf("early"), { metadata: { labels: { [ZONE]: A } } }); // Ends the back-off.
    await initialized("early", vm.providerId);
  });

  test("an untainted Node gets a providerID from its name and address together", async () => {
    const vm = gce.addVm({ name: "legacy" });
    await startKubelet({ name: "legacy", externalCloudProvider: false, nodeIp: vm.internalIp });
    await until("legacy", ({ spec }) => expect(spec.providerID).toBe(vm.providerId));
  });

  test.for<[string, any, string | undefined]>([
    ["spot", { provisioningModel: "SPOT", preemptible: true }, "spot"],
    ["preemptible", { preemptible: true }, "preemptible"],
    ["standard", { provisioningModel: "STANDARD" }, undefined],
  ])("a %s VM's provisioning model shows on its Node", async ([name, scheduling, label]) => {
    const { vm } = await join({ name, scheduling });
    const { metadata } = await initialized(name, vm.providerId);
    expect(metadata.labels["gce-ccm.io/provisioning-model"]).toBe(label);
  });

  test("the largest VM id is recorded exactly", async () => {
    const { vm } = await join({ name: "huge", id: "18446744073709551615" });
    expect((await initialized("huge", vm.providerId)).metadata.annotations[ID]).toBe("18446744073709551615");
  });

  test("a reboot brings the new address and machine type, without waiting for a sweep", async () => {
    const { vm } = await join("resized");
    await initialized("resized", vm.providerId);
    gce.stopVm(vm);
    gce.updateVm(vm, { machineType: "n2-highmem-8" });
    const { externalIp } = gce.startVm(vm);
    expect(externalIp).not.toBe(vm.externalIp);
    await until("resized", ({ metadata, status }) => {
      expect(metadata.labels[TYPE]).toBe("n2-highmem-8");
      expect(status.addresses).toContainEqual({ type: "ExternalIP", address: externalIp });
    });
  });

  test("addresses that a kubelet overwrites are repaired", async () => {
    const { vm } = await join("scribbled");
    const { addresses } = (await initialized("scribbled", vm.providerId)).status;
    await admin.merge(`${pathOf("scribbled")}/status`, { status: { addresses: addresses.slice(-1) } });
    await until("scribbled", ({ status }) => expect(status.addresses).toEqual(addresses));
  });

  test("other writers' taints, labels and conditions survive", async () => {
    const { vm } = await join("busy");
    const keys = Array.from({ length: 15 }, (_, index) => `example.com/edit-${index}`);
    for (const key of keys) {
      await eventually(async () => {
        const node = await sandbox.node("busy");
        node.spec.taints = [...(node.spec.taints ?? []), { key, effect: "NoSchedule" }];
        node.metadata.labels[key] = "kept";
        await admin.replace(pathOf("busy"), node);
      });
      await admin.patch(`${pathOf("busy")}/status`, { status: { conditions: [{ type: key, status: "True" }] } });
    }
    const { metadata, status } = await initialized("busy", vm.providerId);
    expect(await sandbox.taints("busy")).toEqual(expect.arrayContaining(keys));
    expect(Object.keys(metadata.labels)).toEqual(expect.arrayContaining(keys));
    expect(status.conditions.map(({ type }) => type)).toEqual(expect.arrayContaining([...keys, "Ready"]));
  });
});

describe.concurrent("a VM that is recreated between the two writes", () => {
  const PENDING = "gce-ccm.io/provider-id-pending";
  /** Registers a Node as the first write left it, when its VM was in zone A with another IP. */
  const halfWritten = (name: string) =>
    admin.create("/api/v1/nodes", {
      metadata: { name, annotations: { [PENDING]: `gce://${gce.project.id}/${A}/${name}` } },
      spec: { taints: [{ key: UNINITIALIZED, value: "true", effect: "NoSchedule" }] },
      status: { addresses: [internalIp("10.9.9.8")] },
    });

  test("the first write names the VM, and the second removes the note", async () => {
    const { vm } = await join("noted");
    await initialized("noted", vm.providerId);
    const notes = () =>
      versions.filter((node) => node.metadata.name === "noted").map((node) => node.metadata.annotations?.[PENDING]);
    await eventually(() => expect(notes().slice(-2)).toEqual([vm.providerId, undefined]));
  });

  test("its successor initialises the Node", async () => {
    const vm = gce.addVm({ name: "halfway", zone: A });
    await halfWritten("halfway");
    expect((await initialized("halfway", vm.providerId)).status.addresses[0]).toEqual(internalIp(vm.internalIp));
  });

  test("a namesake in another zone does not", async () => {
    gce.addVm({ name: "namesake", zone: B });
    await halfWritten("namesake");
    await refused("namesake", "NodeIPMismatch");
  });
});

describe("a change during a lookup", () => {
  /** Once a later Node has been refused, the manager has seen every earlier change. */
  async function managerCaughtUp(name: string) {
    await startKubelet({ name: `after-${name}`, providerID: "gce://" });
    await event(`after-${name}`, "InvalidProviderID");
  }

  test("a re-created Node never gets the old VM's identity", async () => {
    const lookup = holdLookup("reborn");
    const old = await join("reborn", { followVm: false });
    await lookup.reached;
    gce.deleteVm(old.vm);
    await admin.delete(pathOf("reborn"));
    const vm = gce.addVm({ name: "reborn", zone: B });
    await old.kubelet.start();
    lookup.release();
    expect((await initialized("reborn", vm.providerId)).metadata.annotations[ID]).toBe(vm.id);
    expect(JSON.stringify(versions.filter((node) => node.metadata.name === "reborn"))).not.toContain(
      `"${old.vm.internalIp}"`,
    );
  });

  test.for<[string, string, string, object]>([
    ["loses its taint", "freed", "", { spec: { taints: null } }],
    ["reports a foreign IP", "moved", "/status", { status: { addresses: [internalIp("10.9.9.9")] } }],
  ])("a Node that %s is not given the VM that its name matched", async ([, name, part, edit]) => {
    const lookup = holdLookup(name);
    await join(name);
    await lookup.reached;
    await admin.merge(pathOf(name) + part, edit);
    await managerCaughtUp(name);
    lookup.release();
    const { vm } = await join(`next-${name}`);
    await initialized(vm.name, vm.providerId);
    expect(await writesTo(name)).toEqual([]);
  });

  test("the API server refuses writes planned from an older Node", async () => {
    const options = { name: "stale", providerID: "kind://stale", lease: false };
    const kubelet = await startKubelet(options);
    const view = projectNode(await sandbox.node("stale"), undefined, 0);
    const nodes = createNodeCache(admin.client, createRuntime());
    await nodes.list(admin.signal);
    const writer = new NodeWriter(admin.client, nodes);
    await admin.merge(pathOf("stale"), { metadata: { labels: { edited: "yes" } } });
    expect(await writer.patch(view, { spec: { taints: [] } }, "foreground", admin.signal)).toMatchObject({
      kind: "conflict",
    });
    await admin.delete(pathOf("stale"));
    await kubelet.start();
    const before = await sandbox.node("stale");
    expect(await writer.setAddresses(view, [internalIp("10.0.0.1")], admin.signal)).toEqual({ kind: "gone" });
    expect(await writer.patch(view, { labels: { a: "b" } }, "foreground", admin.signal)).toEqual({ kind: "gone" });
    expect(await sandbox.node("stale")).toEqual(before);
  });
});

test("Nodes that are not ours are left alone", async () => {
  const strangers = {
    aws: { providerID: "aws:///us-east-1a/i-0123" },
    opted: { labels: { "gce-ccm.io/unmanaged": "true" } },
    gke: { labels: { "components.gke.io/gke-unmanaged-node": "true" } },
    nameonly: { externalCloudProvider: false },
    onprem: { externalCloudProvider: false, nodeIp: "192.168.1.5" },
    abroad: { providerID: `gce://neighbour/${A}/abroad` },
  };
  gce.addVm({ name: "abroad", project: "neighbour" });
  await Promise.all(Object.entries(strangers).map(([name, options]) => join(name, options)));
  expect(await refused("abroad", "OtherProject")).toContain("--enable-multi-project");
  const { vm } = await join({ name: "witness", hostname: "last.corp.example" }, { name: "last" });
  await initialized("last", vm.providerId);
  for (const name of Object.keys(strangers)) {
    expect(await writesTo(name)).toEqual([]);
    expect(await sandbox.events(name)).toHaveLength(name === "abroad" ? 1 : 0);
  }
  expect(gce.countCalls({ project: "neighbour" })).toBe(0);
});

test("no Node was ever schedulable without its providerID, addresses and topology", () => {
  const neverTainted = ["legacy", "nameonly", "onprem", "freed"];
  const schedulable = versions.filter(
    ({ metadata, spec }) =>
      !spec.taints?.some(({ key }) => key === UNINITIALIZED) && ![...neverTainted, "scribbled"].includes(metadata.name),
  );
  expect(schedulable.length).toBeGreaterThan(upstream.cases.length);
  for (const { metadata, spec, status } of schedulable) {
    expect(spec.providerID, metadata.name).toMatch(/^gce:/);
    expect(status.addresses.map(({ type }) => type)).toContain("InternalIP");
    expect(Object.keys(metadata.labels)).toEqual(expect.arrayContaining([ZONE, "topology.kubernetes.io/region", TYPE]));
  }
  expect(gce.rejected).toEqual([]);
});
