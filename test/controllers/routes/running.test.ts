import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { Label } from "../../../src/kube/well-known.ts";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { FLAGS, ROUTED, scenes, UNROUTED, WRITES } from "./scenes.ts";

const sandbox = await useSandbox();
const { admin, gce } = sandbox;
const { addNode, condition, hopsOf, linkOf, marked, routes, seed, warned } = scenes(sandbox);
const insertOf = (range: string) => (call) => call.method === "routes.insert" && call.body.includes(`"${range}"`);
/** Gives the name away just as the route is being created. */
const takeName = (range: string, take: (name: string) => unknown) =>
  gce.before({ match: insertOf(range), times: 1, run: (call) => take(JSON.parse(call.body).name) });

const adopted = seed("10.64.0.0/24", "fqdn", { name: await addNode("fqdn.c.rig-project.internal", ["10.64.0.0/24"]) });
const halves = {
  four: seed("10.64.1.0/24", "four", { name: await addNode("four", ["10.64.1.0/24", "fd00:10:0:1::/64"]) }),
  six: seed("fd00:10:0:2::/64", "six", { name: await addNode("six", ["10.64.2.0/24", "fd00:10:0:2::/64"]) }),
};
await addNode("opted-out", ["10.64.3.0/24"], { labels: { [Label.unmanaged]: "true" } });
await addNode("foreign", ["10.64.4.0/24"], { providerID: "aws:///us-east-1a/i-1" });
const survivors = [
  seed("10.64.3.0/24", "elsewhere"),
  seed("10.64.4.0/24", "elsewhere"),
  seed("10.64.5.0/24", "gone", { name: "blue-vpn" }),
  seed("10.64.6.0/24", "gone", { description: "made by hand" }),
  seed("10.64.7.0/24", "gone", { name: `blue-2-${randomUUID()}` }),
  seed("10.64.8.0/24", "gone", { network: gce.project.link("global/networks/other") }),
  seed("10.64.9.0/24", "gone", { tags: ["special"] }),
  seed("192.168.0.0/24", "gone"),
];
seed("10.64.10.0/24", "gone");

// Under Kubernetes' own route-controller role, and with no drift check to make up for a missed change.
await sandbox.startManager([...FLAGS, "--use-service-account-credentials"]);

test.concurrent("a new Node gets upstream's route, which goes when the Node does", async () => {
  const name = await addNode("new", ["10.65.0.0/24"], { conditions: [UNROUTED] });
  await marked("new");
  expect(routes.get(name)).toMatchObject({
    description: "k8s-node-route",
    destRange: "10.65.0.0/24",
    network: gce.project.link("global/networks/net"),
    nextHopInstance: linkOf("new"),
    priority: 1000,
  });
  await admin.delete(`${NODES}/new`);
  await eventually(() => expect(routes.get(name)).toBeUndefined());
});

test.concurrent("the route of a Node named by FQDN is adopted without a write", async () => {
  await marked("fqdn.c.rig-project.internal");
  expect(routes.get(adopted.name)).toBe(adopted);
  expect(gce.countCalls(insertOf("10.64.0.0/24"))).toBe(0);
});

test.concurrent.for([
  ["four", "fd00:10:0:1::/64"],
  ["six", "10.64.2.0/24"],
] as const)("dual-stack Node %s keeps upstream's one route and gains the other", async ([name, missing]) => {
  await marked(name);
  expect(routes.get(halves[name].name)).toBe(halves[name]);
  expect(gce.countCalls(insertOf(halves[name].destRange))).toBe(0);
  expect(hopsOf(missing)).toEqual([name]);
});

test.concurrent("a dual-stack Node is marked as routed only when both families are", async () => {
  const allow = gce.inject({ match: insertOf("fd00:10:1:1::/64"), fault: { kind: "operationFails", status: 400 } });
  await addNode("dual", ["10.65.1.0/24", "fd00:10:1:1::/64"]);
  await marked("dual", UNROUTED);
  allow();
  await marked("dual");
  expect([hopsOf("10.65.1.0/24"), hopsOf("fd00:10:1:1::/64")]).toEqual([["dual"], ["dual"]]);
});

test.concurrent("a stale route goes before its range is reused", async () => {
  const name = await addNode("leaver", ["10.65.2.0/24"]);
  await marked("leaver");
  const inTheWay: unknown[] = [];
  gce.before({ match: insertOf("10.65.2.0/24"), run: () => inTheWay.push(...hopsOf("10.65.2.0/24")) });
  const deletion = gce.hold({ match: { method: "routes.delete", name } });
  await admin.delete(`${NODES}/leaver`);
  await addNode("heir", ["10.65.2.0/24"]);
  await addNode("after-heir", ["10.65.3.0/24"]);
  await Promise.all([deletion.reached, marked("after-heir")]);
  deletion.release();
  await marked("heir");
  expect([inTheWay, hopsOf("10.65.2.0/24")]).toEqual([[], ["heir"]]);
});

test.concurrent("a route whose Node goes while it is being created is deleted", async () => {
  const creation = gce.hold({ match: insertOf("10.65.4.0/24"), times: 1 });
  await addNode("brief", ["10.65.4.0/24"]);
  await creation.reached;
  await admin.delete(`${NODES}/brief`);
  await addNode("successor", ["10.65.4.0/24"]);
  await addNode("after-successor", ["10.65.5.0/24"]);
  await marked("after-successor");
  creation.release();
  await marked("successor");
  expect(hopsOf("10.65.4.0/24")).toEqual(["successor"]);
});

test.concurrent("a 409 for the very same route is success", async () => {
  takeName("10.65.6.0/24", (name) => seed("10.65.6.0/24", "same", { name }));
  const name = await addNode("same", ["10.65.6.0/24"]);
  await marked("same");
  expect(gce.countCalls({ method: "routes.get", name })).toBe(1);
  expect(gce.countCalls(insertOf("10.65.6.0/24"))).toBe(1);
});

test.concurrent.for([
  ["destination", "10.65.7.0/24", "10.65.8.0/24", "destination"],
  ["hop", "10.65.9.0/24", "10.65.9.0/24", "elsewhere"],
] as const)("a 409 for our route with another %s replaces it", async ([node, range, takenRange, takenHop]) => {
  takeName(range, (name) => seed(takenRange, takenHop, { name }));
  const name = await addNode(node, [range]);
  await marked(node);
  expect(routes.get(name)).toMatchObject({ destRange: range, nextHopInstance: linkOf(node) });
});

test.concurrent("a 409 for someone else's route is reported, and that route stays", async () => {
  takeName("10.65.10.0/24", (name) => seed("10.65.10.0/24", "elsewhere", { name, description: "mine" }));
  const name = await addNode("squatted", ["10.65.10.0/24"]);
  await warned("squatted", /not this cluster's.*delete it\. /);
  await marked("squatted", UNROUTED);
  expect(routes.get(name).description).toBe("mine");
  routes.delete(name);
  await marked("squatted");
});

test.concurrent("a write whose reply is lost leaves one route", async () => {
  gce.inject({ match: insertOf("10.65.11.0/24"), times: 1, fault: { kind: "lostWrite" } });
  await addNode("lost", ["10.65.11.0/24"]);
  await marked("lost");
  expect(gce.countCalls({ fault: "lostWrite" })).toBe(1);
  expect(hopsOf("10.65.11.0/24")).toEqual(["lost"]);
});

test.concurrent("a Node that repeats another's pod CIDR does not take its route", async () => {
  await addNode("holder", ["10.65.12.0/24"]);
  await marked("holder");
  await addNode("twin", ["10.65.12.0/24"]);
  await warned("twin", /Node holder has the pod CIDR/);
  await marked("twin", UNROUTED);
  expect(hopsOf("10.65.12.0/24")).toEqual(["holder"]);
});

test.concurrent(
  "a Node with no interface in the network gets a Warning, and one with a second there a route",
  async () => {
    gce.project.addNetwork({ name: "apart" });
    const spec = { name: "apart", network: "apart", region: gce.region, ipCidrRange: "10.9.0.0/24" };
    const apart = { subnetwork: gce.project.addSubnetwork(spec).selfLink };
    await addNode("apart", ["10.65.16.0/24"], { networkInterfaces: [apart] });
    await addNode("astride", ["10.65.17.0/24"], { networkInterfaces: [apart, {}] });
    await warned("apart", /no interface in the network .*networks\/net\b/);
    await Promise.all([marked("apart", UNROUTED), marked("astride")]);
    expect([gce.countCalls(insertOf("10.65.16.0/24")), hopsOf("10.65.17.0/24")]).toEqual([0, ["astride"]]);
  },
);

test("a network plugin's condition is left alone", async () => {
  const plugin = { ...UNROUTED, reason: "CalicoIsDown" };
  await addNode("overlay", ["10.65.13.0/24"], { conditions: [plugin] });
  await eventually(() => expect(hopsOf("10.65.13.0/24")).toEqual(["overlay"]));
  await addNode("after-overlay", ["10.65.14.0/24"]);
  await marked("after-overlay");
  expect(await condition("overlay")).toMatchObject(plugin);
});

test("a quota error names the quota and marks the Node, until there is room", async () => {
  gce.project.resourceQuotas.set("ROUTES", routes.items.length);
  await addNode("over", ["10.65.15.0/24"]);
  await warned("over", /Quota 'ROUTES' exceeded.*Raise that quota/);
  await marked("over", UNROUTED);
  await admin.delete(`${NODES}/after-overlay`);
  await marked("over", ROUTED);
  expect(hopsOf("10.65.15.0/24")).toEqual(["over"]);
});

test("only what is provably this cluster's has been deleted", async () => {
  expect(hopsOf("10.64.10.0/24")).toEqual([]);
  for (const route of survivors) expect(routes.get(route.name)).toBe(route);
  expect(gce.countCalls({ ...WRITES, name: survivors.map(({ name }) => name) })).toBe(0);
  expect([await condition("opted-out"), await condition("foreign")]).toEqual([undefined, undefined]);
  expect(gce.countCalls({ method: "routes.list" })).toBe(1);
  expect(gce.rejected).toEqual([]);
});

test("the Nodes were written to as route-controller, whose role refused nothing", async () => {
  const requests = await sandbox.controlPlane.requests();
  const own = requests.filter(({ user }) => user === "system:serviceaccount:kube-system:route-controller");
  expect(own.some(({ write, resource }) => write && resource.startsWith("nodes"))).toBe(true);
  expect(own.filter(({ status }) => status === 403)).toEqual([]);
});
