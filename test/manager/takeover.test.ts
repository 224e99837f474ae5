import { request } from "undici";
import { expect, onTestFailed, test } from "vitest";
import { newResource } from "../../sandbox/gce/state/resource.ts";
import { NODES } from "../../sandbox/kube/admin.ts";
import { createGrantedAccount } from "../../sandbox/kube/service-account.ts";
import { spawnManager, STARTED_MESSAGE } from "../../sandbox/manager.ts";
import { scenes } from "../controllers/load-balancers/scenes.ts";
// What release 0.1.0 (commit 1cd45ef) stored in a sandbox, with the flags, IAM roles and RBAC that it ran under.
// Its roll of two members was killed during the first drain, when one successor was Ready.
import released from "../fixtures/released.json" with { type: "json" };
import { marksOf } from "../groups/rolling/rig.ts";
import { eventually } from "../support/eventually.ts";
import { useSandbox } from "../support/sandbox.ts";

const CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps";
const SERVICES = "/api/v1/namespaces/default/services";
const { "instance-groups": ROLL_ROLE, ...MANAGER_ROLES } = released.roles;
const MANAGER_PERMISSIONS = Object.values(MANAGER_ROLES).flat();

const sandbox = await useSandbox({ gce: { project: { permissions: [...MANAGER_PERMISSIONS, ...ROLL_ROLE] } } });
const { admin, controlPlane, gce } = sandbox;
const scene = scenes(sandbox);

const services = released.services.map(({ metadata }) => metadata.name);
const members = () => gce.groups.members("pool").map(({ name }) => name);
const routes = () => gce.project.collection<any>("global/routes").items;
const nodes = () => admin.list<any>(NODES);
const registered = (name: string) => eventually(async () => (await sandbox.node(name)).metadata.uid as string);
/** Spelt out, so that a change to how the product names load balancers cannot rename the fixture's too. */
const balancerName = (uid: string) => `a${uid.replaceAll("-", "").slice(0, 31)}`;

/** The simulator names the first members itself, as it did for the release; the roll named the successor. */
async function restoreGroup() {
  for (const name of ["v1", "v2"]) gce.groups.addTemplate({ name, properties: { tags: { items: ["pool"] } } });
  gce.groups.addGroup({ name: "pool", template: "v1", size: 2 });
  gce.groups.setTemplate("pool", "v2");
  const group = `projects/${gce.project.id}/zones/${gce.project.defaultZone}/instanceGroupManagers/pool`;
  const instances = released.vms.filter(({ template }) => template === "v2").map(({ name }) => ({ name }));
  const { body } = await request(`${gce.apiEndpoint}${group}/createInstances`, {
    method: "POST",
    headers: { authorization: `Bearer ${gce.tokens.mint()}`, "content-type": "application/json" },
    body: JSON.stringify({ instances }),
  });
  await body.dump();
  await eventually(() => expect(members()).toEqual(released.vms.map(({ name }) => name)));
}

/** The API server picks UIDs and Compute picks the ids of VMs, so the recorded ones are exchanged for this run's. */
async function restore() {
  await restoreGroup();
  const current = new Map<string, string>();
  for (const { metadata } of released.nodes) current.set(metadata.uid, await registered(metadata.name));
  for (const { name, id } of released.vms) current.set(id, gce.getVm(name)!.id);
  for (const { metadata, spec, status } of released.services) {
    const created = await admin.create<any>(SERVICES, { metadata: { ...metadata, uid: undefined }, spec });
    await admin.patch(`${SERVICES}/${metadata.name}/status`, { status });
    current.set(balancerName(metadata.uid), balancerName(created.metadata.uid));
  }
  const recorded = new RegExp([...current.keys()].join("|"), "g");
  const stored: typeof released = JSON.parse(JSON.stringify(released).replace(recorded, (old) => current.get(old)!));

  for (const { metadata, spec, status } of stored.nodes) {
    await admin.merge(`${NODES}/${metadata.name}`, { metadata, spec: { taints: null, ...spec } });
    await admin.merge(`${NODES}/${metadata.name}/status`, { status: { addresses: status.addresses } });
    await admin.patch(`${NODES}/${metadata.name}/status`, { status: { conditions: status.conditions } });
  }
  for (const configMap of stored.configMaps) await admin.create(CONFIG_MAPS, configMap);
  for (const resource of stored.resources) {
    const [, path, collection] = /(projects\/[^/]+\/(.*)\/[^/]+)$/.exec(resource.selfLink)!;
    gce.project.collection(collection).put({ ...newResource("resource", path), ...resource });
  }
}

async function expectServing(vms: string[]) {
  await Promise.all(services.map((name) => scene.serves(name, vms)));
  for (const { metadata, status } of released.services) {
    expect((await scene.service(metadata.name)).status.loadBalancer).toEqual(status.loadBalancer);
  }
}

test("under the release's IAM roles and RBAC, what it stored is taken over unchanged, and its roll ends", async () => {
  await restore();
  const [draining, waiting, successor] = members();
  await expectServing([waiting, successor]);
  const before = { nodes: await nodes(), successor: gce.getVm(successor)!.id };
  gce.project.setPermissions(MANAGER_PERMISSIONS);
  gce.clearCalls();

  // The sandbox's own way to start a manager would give it today's flags and RBAC.
  const command = [process.execPath, process.env.GCE_CCM_TEST_COMMAND!] as const;
  const log: string[] = [];
  onTestFailed(() => console.error(log.join("\n")));
  const manager = await spawnManager(sandbox, { ...released.manager, command, onLine: (line) => log.push(line) });
  const requests = async (user: string) => (await controlPlane.requests()).filter((each) => each.user === user);
  await eventually(() => expect(log.join("\n")).toContain(STARTED_MESSAGE));
  const dryRun = [...released.manager.args, "--cloud-provider=gce", "--dry-run", "--once"];
  expect(await sandbox.runCli([...dryRun, `--kubeconfig=${controlPlane.kubeconfig}`])).toMatchObject({ code: 0 });
  // A pass that changes nothing records no Event, so only the metrics show that it has run.
  await eventually(async () => {
    const metrics = await sandbox.metricsOf(manager);
    const passes = (queue: string) =>
      Number(new RegExp(`^workqueue_work_duration_seconds_count{name="${queue}"} (.*)`, "m").exec(metrics)?.[1]);
    expect(passes("service")).toBeGreaterThanOrEqual(services.length);
    expect(passes("routePlans")).toBeGreaterThan(0);
    expect(metrics).not.toMatch(/^workqueue_depth\S* [1-9]/m);
  });
  expect(scene.writes()).toEqual([]);
  expect(await nodes()).toEqual(before.nodes);
  await expectServing([waiting, successor]);

  gce.project.setPermissions([...MANAGER_PERMISSIONS, ...ROLL_ROLE]);
  const stopWatching = scene.watchReach(...(await Promise.all(services.map(scene.ipOf))));
  const roller = await createGrantedAccount(admin, "roller", released.rollGrants);
  const kubeconfig = await controlPlane.kubeconfigFor({ token: roller.token });
  const quick = ["--post-drain-delay=0s", "--min-ready=0s"];
  const roll = sandbox.runCli(["groups", "rolling-update", "pool", "--yes", ...quick, `--kubeconfig=${kubeconfig}`]);
  void roll.then(({ stdout, stderr }) => log.push(stdout, stderr));
  const added = await eventually(() => {
    const name = members().find((each) => ![draining, waiting, successor].includes(each));
    expect(name, "the second successor").toBeDefined();
    return name!;
  });
  await registered(added);
  // In a cluster, kube-controller-manager gives a new Node its range.
  await admin.merge(`${NODES}/${added}`, { spec: { podCIDR: "10.64.3.0/24", podCIDRs: ["10.64.3.0/24"] } });
  expect(await roll).toMatchObject({ code: 0 });

  const left = [successor, added].toSorted();
  expect(members()).toEqual(left);
  expect(gce.groups.get("pool")!.targetSize).toBe(2);
  expect(gce.getVm(successor)!.id).toBe(before.successor);
  expect((await nodes()).map((node) => [node.metadata.name, marksOf(node)])).toEqual(left.map((name) => [name, []]));
  const [journal, clusterId] = released.configMaps;
  expect(await admin.get(`${CONFIG_MAPS}/${journal.metadata.name}`)).toBeUndefined();
  expect(await admin.get(`${CONFIG_MAPS}/${clusterId.metadata.name}`)).toMatchObject(clusterId);
  await expectServing(left);
  expect(stopWatching()).toEqual([successor]);
  await eventually(() =>
    expect(
      routes()
        .map(({ nextHopInstance }) => nextHopInstance.split("/").at(-1))
        .toSorted(),
    ).toEqual(left),
  );

  // Only the members of the load balancers change, and only the routes of the Nodes that came and went.
  const writes = scene.writes();
  const ofMembers = /^(routes\.|instanceGroupManagers\.|(targetPools|instanceGroups)\.(add|remove)Instance)/;
  expect(writes.filter((line) => !ofMembers.test(line))).toEqual([]);
  const routeOf = ({ metadata }: any) => `blue-${metadata.uid}`;
  expect(writes.filter((line) => line.startsWith("routes.")).toSorted()).toEqual(
    [
      ...before.nodes.slice(0, 2).map((node) => `routes.delete ${routeOf(node)}`),
      `routes.insert ${routeOf(await sandbox.node(added))}`,
    ].toSorted(),
  );
  for (const { user } of [manager, roller]) {
    expect((await requests(user)).filter(({ status }) => status === 403)).toEqual([]);
  }
  expect(gce.rejected).toEqual([]);
});
