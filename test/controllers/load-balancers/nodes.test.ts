import { afterEach, beforeEach, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { BALANCING, CLUSTER_ID, editingScenes, INTERNAL } from "./scenes.ts";

// Every Service sees every Node, so these scenarios take turns.
const sandbox = await useSandbox({ cloudConfig: { "subnetwork-name": "subnet" } });
const { gce, admin } = sandbox;
const { build, members, put, resource, told, writes, ...scene } = editingScenes(sandbox);
const [, first] = await Promise.all([scene.setClusterId(), scene.joinNodes(2)]);
await sandbox.startManager(BALANCING);
await scene.warmUp();
const [outer, inner, second] = await Promise.all([
  build("outer"),
  build("inner", {}, INTERNAL),
  build("second", {}, INTERNAL),
]);

const GROUP = `k8s-ig--${CLUSTER_ID}`;
const EXCLUDE = "node.kubernetes.io/exclude-from-external-load-balancers";
const join = (name, vm = {}, kubelet = {}) => sandbox.join({ name, tags: ["rig-node"], ...vm }, kubelet);
const patch = (name, change) => admin.merge(`/api/v1/nodes/${name}`, change);
const label = (name, labels) => patch(name, { metadata: { labels } });
const reached = ({ ip }) => gce.reach({ source: "10.1.2.3", ip, protocol: "TCP", port: 80 });
const balanced = (name, wanted = true) =>
  eventually(() => {
    const lists = [members(outer.lb), members(GROUP), ...[outer, inner, second].map(reached)];
    expect(
      lists.map((list) => list.includes(name)),
      name,
    ).toEqual(lists.map(() => wanted));
  });
const zonesOf = ({ lb }) => resource("backendServices", lb).backends.map(({ group }) => group.split("/").at(-3));
const ONE_JOIN = [`instanceGroups.addInstances ${GROUP}`, `targetPools.addInstance ${outer.lb}`];

let steady: () => string[];
beforeEach(() => {
  gce.clearCalls();
  steady = scene.watchReach(inner.ip, second.ip);
});
afterEach(() => expect(steady()).toContain("rig-node-0000"));

test("a new Node costs one write for each pool and group, and no listing for each Service", async () => {
  await join("rig-node-dotted", {}, { name: "rig-node-dotted.c.rig-project.internal" });
  await balanced("rig-node-dotted");
  expect(writes().sort()).toEqual(ONE_JOIN);
  expect(gce.countCalls({ method: "instanceGroups.listInstances" })).toBeLessThanOrEqual(1);
  expect(gce.countCalls({ method: ["instances.list", "instances.aggregatedList"] })).toBeLessThanOrEqual(1);
});

test("Ready flapping, a cordon, a missing zone label and a dotted name cause no write", async () => {
  for (const ready of ["False", "True", "Unknown", "True", "False"] as const) await first[0].kubelet.setReady(ready);
  await patch("rig-node-0000", { spec: { unschedulable: true } });
  await label("rig-node-0001", { "topology.kubernetes.io/zone": null, "failure-domain.beta.kubernetes.io/zone": null });
  // Its arrival shows that the changes before it have been seen.
  await join("rig-node-witness");
  await balanced("rig-node-witness");
  expect(writes().sort()).toEqual(ONE_JOIN);
  await first[0].kubelet.setReady("True");
});

test("the exclusion label takes a Node out at once, but one that is tainted or being deleted stays until it is gone", async () => {
  const names = ["rig-node-labelled", "rig-node-tainted", "rig-node-deleting"];
  await Promise.all(names.map((name) => join(name).then(() => balanced(name))));
  const stayed = scene.watchReach(outer.ip, inner.ip);
  await patch(names[1], { spec: { taints: [{ key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" }] } });
  await patch(names[2], { metadata: { finalizers: ["example.com/hold"] } });
  await admin.delete(`/api/v1/nodes/${names[2]}`);
  await label(names[0], { [EXCLUDE]: "" });
  await balanced(names[0], false);
  expect(stayed()).toEqual(expect.arrayContaining(names.slice(1)));

  await admin.delete(`/api/v1/nodes/${names[1]}`);
  await patch(names[2], { metadata: { finalizers: null } });
  await Promise.all(names.map((name) => balanced(name, false)));
  await label(names[0], { [EXCLUDE]: "false" });
  await balanced(names[0]);
});

test("a Node with a new tag is covered by every firewall rule", async () => {
  await join("gpu-node-1", { tags: ["gpu", "gpu-node", "ssh"] });
  await eventually(() =>
    expect(gce.project.collection<any>("global/firewalls").items.map(({ targetTags }) => targetTags)).toEqual(
      Array(5).fill(["gpu-node", "rig-node"]),
    ),
  );
  await balanced("gpu-node-1");
});

test("a zone that loses its last Node loses its group", async () => {
  const zone = gce.zones[2];
  await join("rig-node-far", { zone });
  await eventually(() => [inner, second].forEach((each) => expect(zonesOf(each)).toContain(zone)));
  await admin.delete("/api/v1/nodes/rig-node-far");
  await eventually(() => expect(resource(`${zone}/instanceGroups`, GROUP)).toBeUndefined());
  expect(zonesOf(inner)).toEqual(gce.zones.slice(0, 2));
});

test("a VM that is recreated under its name is put back", async () => {
  const { kubelet } = await join("rig-node-again", {}, { followVm: false });
  await balanced("rig-node-again");
  await kubelet.setReady("Unknown");
  gce.deleteVm("rig-node-again");
  gce.addVm({ name: "rig-node-again", tags: ["rig-node"] });
  expect(members(outer.lb)).not.toContain("rig-node-again");
  await kubelet.start();
  await balanced("rig-node-again");
});

test("VMs that went unnoticed cost one refusal between them, and their successors are put back", async () => {
  const names = ["a", "b", "c", "d"].map((letter) => `rig-node-lost-${letter}`);
  const joined = await Promise.all(names.map((name) => join(name, {}, { followVm: false })));
  await Promise.all(names.map((name) => balanced(name)));
  for (const name of names) gce.deleteVm(name);
  gce.clearCalls();
  const fresh = await build("fresh");
  expect(members(fresh.lb)).toContain("rig-node-0000");
  expect(gce.countCalls({ method: "targetPools.addInstance", status: 404 })).toBeLessThan(names.length);
  expect((await scene.eventsOf("fresh")).map(({ reason }) => reason)).not.toContain("UnusableBackend");

  for (const name of names) gce.addVm({ name, tags: ["rig-node"] });
  await Promise.all(joined.map(({ kubelet }) => kubelet.start()));
  await eventually(() => expect(members(fresh.lb)).toEqual(expect.arrayContaining(names)));
  await Promise.all(names.map((name) => balanced(name)));
  await scene.remove("fresh");
});

test("an edit and a Node change wait for the Service's pass that is running", async () => {
  const { reached, release } = gce.hold({ match: { method: "targetPools.addInstance" }, times: 1 });
  await join("rig-node-early");
  await reached;
  await scene.edit("outer", { spec: { sessionAffinity: "ClientIP" } });
  await join("rig-node-late");
  await eventually(() => expect(members(GROUP)).toContain("rig-node-late"));
  expect(scene.writesTo(outer.lb)).toEqual(["targetPools.addInstance"]);
  await scene.settle("outer", async () => release());
  await balanced("rig-node-late");
  expect(resource("targetPools", outer.lb).sessionAffinity).toBe("CLIENT_IP");
  expect(gce.calls.filter(({ write, status }) => write && status !== 200)).toEqual([]);
});

test("a Node of another node pool's subnetwork stays out of the groups", async () => {
  await join("rig-node-pooled", {}, { labels: { "cloud.google.com/gke-node-pool-subnet": "other" } });
  await join("rig-node-usual", {}, { labels: { "cloud.google.com/gke-node-pool-subnet": "subnet" } });
  await balanced("rig-node-usual");
  await eventually(() => expect(members(outer.lb)).toContain("rig-node-pooled"));
  expect(members(GROUP)).not.toContain("rig-node-pooled");
});

test("Nodes that are in another load-balanced group, or lack a tag or a VM, fail no Service", async () => {
  const vm = gce.addVm({ name: "rig-node-taken", tags: ["rig-node"] });
  const group = put(`zones/${vm.zone}/instanceGroups`, "theirs", { instances: [vm.instance.selfLink] });
  put("backendServices", "theirs", { backends: [{ group: group.selfLink }] });
  await Promise.all([
    sandbox.startKubelet({ name: vm.name }),
    sandbox.startKubelet({ name: "no-vm" }),
    join("bare-1", { tags: [] }),
    join("rig-node-fine"),
  ]);
  await balanced("rig-node-fine");
  await told("outer", "NodesWithoutTag", "gcloud compute instances add-tags bare-1");
  expect(reached(await build("later", {}, INTERNAL))).toEqual(
    expect.arrayContaining(["rig-node-0000", "rig-node-fine"]),
  );
  await eventually(async () => {
    const events = (await Promise.all(["outer", "inner", "second", "later"].map(scene.eventsOf))).flat();
    expect(events.find(({ reason }) => reason === "UnusableBackend").message).toContain("rig-node-taken");
    expect(events.filter(({ reason }) => reason.endsWith("Failed"))).toEqual([]);
  });
});

test("with no eligible Node the last backends are kept, with a warning", async () => {
  const last = "rig-node-0000";
  const others = (await admin.list<any>("/api/v1/nodes")).filter(({ metadata }) => metadata.name !== last);
  await Promise.all(others.map(({ metadata }) => label(metadata.name, { [EXCLUDE]: "true" })));
  await eventually(() => expect([members(outer.lb), members(GROUP)]).toEqual([[last], [last]]));
  await label(last, { [EXCLUDE]: "true" });
  await Promise.all(["outer", "inner"].map((name) => told(name, "UnAvailableLoadBalancer")));
  expect([members(outer.lb), members(GROUP), zonesOf(inner)]).toEqual([[last], [last], [gce.zones[0]]]);
  await Promise.all(["outer", "inner"].map((name) => scene.serves(name, [last])));
});
