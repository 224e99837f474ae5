import { expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { BALANCING, CLUSTER_ID, editingScenes, INTERNAL, LOCAL, rigNodes } from "./scenes.ts";

// One manager builds load balancers, they are changed into what upstream can leave, and another takes over.
const sandbox = await useSandbox();
const { gce, admin } = sandbox;
const { build, change, create, ownedBy, put, remove, resource, writesTo, ...scene } = editingScenes(sandbox);
const [, [{ vm }]] = await Promise.all([scene.setClusterId(), scene.joinNodes(2)]);
const builder = await sandbox.startManager(BALANCING);
const [denied, plain, grouped, moved] = await Promise.all([
  build("denied"),
  build("plain"),
  build("grouped", {}, INTERNAL),
  build("moved", LOCAL),
]);
await builder.stop();

const CLUSTER_ID_PATH = "/api/v1/namespaces/kube-system/configmaps/ingress-uid";
const SHARED = `k8s-${CLUSTER_ID}-node-http-hc`;
const NODES = rigNodes(2);
const NARROW = { loadBalancerSourceRanges: ["10.0.0.0/8"] };
const firewall = (name) => resource("firewalls", name);

// From --enable-l4-deny-firewall.
for (const { lb } of [denied, moved]) {
  const { description, destinationRanges, targetTags, network } = put("firewalls", `k8s-fw-${lb}`, { priority: 999 });
  const deny = { denied: [{ IPProtocol: "all" }], sourceRanges: ["0.0.0.0/0"], priority: 1000 };
  put("firewalls", `k8s-fw-${lb}-deny`, { description, destinationRanges, targetTags, network, ...deny });
}
for (const name of [SHARED, `k8s-${moved.lb}-http-hc`]) put("firewalls", name, { priority: 999 });
// From the alpha feature SkipIGsManagement. Another backend service uses the group too, so its VM cannot move to ours.
const theirs = put(`zones/${vm.zone}/instanceGroups`, "theirs", { instances: [vm.instance.selfLink] });
const ours = resource(`${gce.zones[1]}/instanceGroups`, `k8s-ig--${CLUSTER_ID}`);
put("backendServices", grouped.lb, { backends: [theirs, ours].map(({ selfLink }) => ({ group: selfLink })) });
put("backendServices", "theirs", { backends: [{ group: theirs.selfLink }] });
scene.drop(`zones/${vm.zone}/instanceGroups`, `k8s-ig--${CLUSTER_ID}`);
// From gke-service-lb-controller.
const classed = await create("classed", { loadBalancerClass: "networking.gke.io/l4-regional-external-legacy" });
await scene.patchStatus("classed", { metadata: { finalizers: ["gke.networking.io/l4-netlb-v1"] } });
put("forwardingRules", classed, { IPAddress: "203.0.113.5", target: put("targetPools", classed, {}).selfLink });
// From the alpha feature ILBSubsets.
const subset = await create("subset", {}, INTERNAL);
await scene.patchStatus("subset", { metadata: { finalizers: ["gke.networking.io/l4-ilb-v2"] } });
put("firewalls", grouped.lb, {});
await admin.delete(CLUSTER_ID_PATH);
gce.clearCalls();
const steady = { denied: scene.watchReach(denied.ip, plain.ip), grouped: scene.watchReach(grouped.ip) };
await sandbox.startManager(BALANCING);

test.concurrent("a lost cluster ID is recovered from the load balancers", async () => {
  await eventually(async () => expect((await admin.get<any>(CLUSTER_ID_PATH)).data.uid).toBe(CLUSTER_ID));
});

test.concurrent("allow rules stay above a deny rule, which goes with its Service", async () => {
  await Promise.all([change("denied", NARROW), change("plain", NARROW)]);
  expect([`k8s-fw-${denied.lb}`, SHARED, `k8s-fw-${plain.lb}`].map((name) => firewall(name).priority)).toEqual([
    999, 999, 1000,
  ]);
  expect(firewall(SHARED).destinationRanges).toBeUndefined();
  expect([writesTo(denied.lb), writesTo(plain.lb)]).toEqual([["firewalls.patch"], ["firewalls.patch"]]);
  await Promise.all(["denied", "plain"].map((name) => scene.serves(name, NODES)));
  expect(steady.denied()).toEqual(NODES);
  await remove("denied");
  expect(ownedBy(denied.lb)).toEqual([]);
});

test.concurrent("a deny rule follows its Service to a new IP, and goes when that turns internal", async () => {
  await change("moved", {}, { "cloud.google.com/network-tier": "Standard" });
  expect(firewall(`k8s-fw-${moved.lb}-deny`)).toMatchObject({
    destinationRanges: [await scene.ipOf("moved")],
    priority: 1000,
  });
  await scene.serves("moved", NODES);
  await change("moved", {}, INTERNAL);
  await scene.serves("moved", [NODES[1]]);
  expect(firewall(`k8s-fw-${moved.lb}-deny`)).toBeUndefined();
});

test.concurrent("someone else's group stays a backend while its VMs cannot join ours", async () => {
  await change("grouped", NARROW);
  await eventually(() => expect(firewall(`k8s-fw-${grouped.lb}`).sourceRanges).toEqual(["10.0.0.0/8"]));
  // The traffic rule under its older name goes last.
  await eventually(() => expect(firewall(grouped.lb)).toBeUndefined());
  expect(resource("backendServices", grouped.lb).backends).toContainEqual({ group: theirs.selfLink });
  await scene.serves("grouped", NODES);
  expect(steady.grouped()).toEqual(NODES);
});

test.concurrent("a load balancer of one of GKE's classes stays until its Service is deleted", async () => {
  await build("witness");
  expect(writesTo(classed)).toEqual([]);
  await remove("classed");
  expect(ownedBy(classed)).toEqual([]);
});

test.concurrent("an internal Service that GKE's newer controller has is left to it", async () => {
  await eventually(async () => expect((await scene.service("subset")).metadata.finalizers).toHaveLength(2));
  expect(writesTo(subset)).toEqual([]);
});
