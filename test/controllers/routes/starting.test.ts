import { randomUUID } from "node:crypto";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { inParallel } from "../../../bench/fleet.ts";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { createServiceAccount } from "../../../sandbox/kube/service-account.ts";
import { TaintKey } from "../../../src/kube/well-known.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { FLAGS, ROUTED, scenes, UNROUTED, WRITES } from "./scenes.ts";

const sandbox = await useSandbox();
const { admin, controlPlane, gce } = sandbox;
const { addNode, condition, hopsOf, marked, routes, seed, warned } = scenes(sandbox);
const DRIFT = "--route-reconciliation-period=1s";
const LISTS = { method: "routes.list" };
const failLists = () => gce.inject({ match: LISTS, fault: { kind: "error", status: 403 } });

// It may write anything, so that only the command's own restraint keeps the audit log clean.
const viewer = await createServiceAccount(admin, "viewer", [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }]);
const kubeconfig = await controlPlane.kubeconfigFor(viewer);
const ACCESS = [`--cloud-config=${sandbox.cloudConfig}`, `--kubeconfig=${kubeconfig}`];
const previewOnce = (...args: string[]) =>
  sandbox.runCli(["--cloud-provider=gce", "--dry-run", "--once", ...FLAGS, ...ACCESS, ...args]);

async function start(...[args = [], options]: Parameters<typeof sandbox.startManager>) {
  const manager = await sandbox.startManager([...FLAGS, ...args], options);
  onTestFinished(async () => void (await manager.stop()));
  return manager;
}

async function moreLists(count: number) {
  const before = gce.countCalls(LISTS);
  await eventually(() => expect(gce.countCalls(LISTS)).toBeGreaterThanOrEqual(before + count));
}

beforeEach(async () => {
  await admin.delete(NODES);
  for (const { name } of routes.items.slice()) routes.delete(name);
  gce.clearCalls();
});

test("a dry run and explain tell what would change, and change nothing", async () => {
  const wanted = await addNode("bare", ["10.64.0.0/24"]);
  seed("10.64.1.0/24", "routed", { name: await addNode("routed", ["10.64.1.0/24"], { conditions: [ROUTED] }) });
  const stale = seed("10.64.2.0/24", "gone");
  const explain = (name: string) => sandbox.runCli(["explain", `node/${name}`, ...FLAGS, ...ACCESS]);
  const [preview, bare, routed] = await Promise.all([previewOnce(), explain("bare"), explain("routed")]);

  expect(preview.code).toBe(2);
  expect(preview.stdout.match(/route\/\S+/g)?.toSorted()).toEqual(
    [`route/${wanted}`, `route/${stale.name}`].toSorted(),
  );
  expect(bare.stdout + bare.stderr).toContain("A pod CIDR has no route");
  expect(routed.stdout).toContain("Each pod CIDR has a route");
  expect([gce.countCalls(WRITES), gce.countCalls(LISTS)]).toEqual([0, 3]);
  expect((await controlPlane.requests()).filter(({ user, write }) => user === viewer.user && write)).toEqual([]);
});

test("--once fails when the routes cannot be listed, and does not say so for each Node", async () => {
  await addNode("bystander", ["10.64.0.0/24"]);
  onTestFinished(failLists());
  const { code, stderr } = await previewOnce();
  expect([code, stderr]).toEqual([1, expect.stringContaining("The routes could not be listed")]);
  expect(stderr).not.toContain("bystander");
});

test("explain looks up every project number before it takes project-id to be wrong", async () => {
  const create = (name: string, spec: object) => admin.create(NODES, { metadata: { name }, spec });
  await create("numbered", { providerID: `gce://${gce.project.number}/${gce.zones[0]}/numbered` });
  await create("abroad", { providerID: `gce://neighbour/${gce.zones[0]}/abroad` });
  await create(gce.addVm({ name: "newcomer" }).name, {
    taints: [{ key: TaintKey.uninitialized, effect: "NoSchedule" }],
  });
  const { stdout } = await sandbox.runCli(["explain", "--controllers=cloud-node", ...ACCESS]);
  expect(stdout).toMatch(/^newcomer .* initialise$/m);
});

test("a cluster name that cannot start a route's name is refused", async () => {
  expect(await previewOnce("--cluster-name=Blue.*")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("cannot start the name of a route"),
  });
});

test("nothing is deleted before the Nodes have been listed", async () => {
  seed("10.64.0.0/24", "unseen", { name: await addNode("unseen", ["10.64.0.0/24"]) });
  const manager = await start([], { rules: [], wait: false });
  await eventually(async () => {
    const refused = (await manager.reads()).filter(({ resource, status }) => resource === "nodes" && status === 403);
    expect(refused.length).toBeGreaterThan(1);
  });
  expect(gce.countCalls(WRITES)).toBe(0);
});

test("nothing is deleted while the list fails, at the start or later, and drift is repaired", async () => {
  const name = await addNode("drifter", ["10.64.0.0/24"]);
  seed("10.64.1.0/24", "gone");
  let mend = failLists();
  await start([DRIFT]);
  await eventually(() => expect(gce.countCalls(LISTS)).toBeGreaterThan(1));
  expect([gce.countCalls(WRITES), await condition("drifter")]).toEqual([0, undefined]);
  mend();
  await marked("drifter");

  routes.delete(name);
  seed("10.64.2.0/24", "gone");
  await eventually(() => expect(routes.items.map((route) => route.name)).toEqual([name]));

  mend = failLists();
  await eventually(() => expect(gce.calls.findLast(({ method }) => method === "routes.list")?.status).toBe(403));
  await admin.delete(`${NODES}/drifter`);
  await addNode("joiner", ["10.64.3.0/24"]);
  await marked("joiner");
  expect(hopsOf("10.64.0.0/24")).toEqual(["drifter"]);
  mend();
  await eventually(() => expect(hopsOf("10.64.0.0/24")).toEqual([]));
});

test("a Node whose VM cannot be read keeps its route, or waits for one with a Warning", async () => {
  const kept = seed("10.64.0.0/24", "unread", { name: await addNode("unread", ["10.64.0.0/24"]) });
  await addNode("waiting", ["10.64.1.0/24"]);
  const mend = gce.inject({
    match: { method: ["instances.get", "instances.list"] },
    fault: { kind: "error", status: 403 },
  });
  onTestFinished(mend);
  await start();
  await Promise.all([marked("unread"), warned("waiting", /Could not read the Node's VM/)]);
  expect([routes.items, await condition("waiting")]).toEqual([[kept], undefined]);
  mend();
  await marked("waiting");
});

const rangesLeft = () => routes.items.map(({ destRange }) => destRange).toSorted();
const byAddress = (nextHopIp: string | undefined) => ({ nextHopIp, nextHopInstance: undefined });

test("with no Nodes, a route stays until its VM is seen not to run, and a dry run agrees", async () => {
  const [, addressed] = ["runs", "addressed", "stopped", "hidden"].map((name) => gce.addVm({ name }));
  gce.stopVm("stopped");
  seed("10.64.0.0/24", "runs");
  seed("10.64.1.0/24", "", byAddress(addressed!.internalIp));
  seed("10.64.2.0/24", "hidden");
  const stale = [
    seed("10.64.3.0/24", "stopped"),
    seed("10.64.4.0/24", "gone"),
    seed("10.64.5.0/24", "", byAddress("10.128.9.9")),
  ];
  const preview = await previewOnce();
  expect(preview.stdout.match(/route\/\S+/g)?.toSorted()).toEqual(stale.map(({ name }) => `route/${name}`).toSorted());

  gce.deleteVm("hidden");
  const mend = gce.inject({
    match: { method: "instances.get", name: "hidden" },
    fault: { kind: "error", status: 403 },
  });
  const manager = await start([DRIFT]);
  await eventually(() => expect(rangesLeft()).toEqual(["10.64.0.0/24", "10.64.1.0/24", "10.64.2.0/24"]));
  await eventually(() => {
    const kept = manager.logs.filter(({ level, msg }) => level === "warn" && msg.includes("is kept"));
    expect(new Set(kept.map(({ destRange }) => destRange))).toEqual(new Set(rangesLeft()));
  });
  mend();
  gce.stopVm("runs");
  gce.deleteVm("addressed");
  await eventually(() => expect(rangesLeft()).toEqual([]));
});

test("a route to a running VM gives way to a Node once, and stays if it comes back", async () => {
  gce.addVm({ name: "theirs" });
  const { name } = seed("10.64.0.0/24", "theirs");
  await start([DRIFT]);
  const ours = await addNode("ours", ["10.64.0.0/24"]);
  await marked("ours");
  expect(hopsOf("10.64.0.0/24")).toEqual(["ours"]);
  // The other cluster does as we did.
  routes.delete(ours);
  seed("10.64.0.0/24", "theirs", { name });
  await warned("ours", /came back.*another cluster/);
  await marked("ours", UNROUTED);
  expect([hopsOf("10.64.0.0/24"), gce.countCalls({ method: "routes.delete", name })]).toEqual([["theirs"], 1]);
});

test("IPv6 routes are deleted under an IPv4-only --cluster-cidr, except a neighbour's", async () => {
  const secondName = (uid: string) => `blue-${uid.replaceAll("-", "")}-v6`;
  const neighbour = randomUUID();
  seed("192.168.0.0/24", "gone", { name: `blue-${neighbour}` });
  seed("fd99::/64", "gone", { name: secondName(neighbour) });
  seed("fd99:1::/64", "gone");
  const neighbours = rangesLeft();
  seed("fd00:10:0:9::/64", "gone", { name: secondName(randomUUID()) });
  await addNode("dual", ["10.64.0.0/24", "fd00:10::/64"]);
  await start(["--cluster-cidr=10.64.0.0/10"]);
  await marked("dual");
  expect(hopsOf("fd00:10::/64")).toEqual(["dual"]);
  await admin.delete(`${NODES}/dual`);
  await eventually(() => expect(rangesLeft()).toEqual(neighbours));
});

test("passes over 1,000 routed Nodes with FQDN names write nothing", async () => {
  await inParallel([...Array(1000).keys()], async (index) => {
    const range = `10.${64 + (index >> 8)}.${index % 256}.0/24`;
    const name = await addNode(`n-${index}.c.rig-project.internal`, [range], { conditions: [ROUTED] });
    seed(range, `n-${index}`, { name });
  });
  const manager = await start([DRIFT]);
  // A pass reads two pages, so the third has begun.
  await moreLists(5);
  expect(gce.countCalls(WRITES)).toBe(0);
  expect(await manager.writes()).toEqual([]);
  expect(gce.rejected).toEqual([]);
});
