import { expect, test } from "vitest";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { shipped } from "../../support/shipped.ts";
import { FLAGS, scenes, UNROUTED, WRITES } from "./scenes.ts";

const sandbox = await useSandbox();
const { admin, controlPlane, gce } = sandbox;
const permissions = shipped("iam/network.yaml")[0].includedPermissions;
// The service project has a network of the same name, which must not be taken for the host's.
const host = gce.addProject({ id: "host-project", network: gce.project.network, permissions });
const { addNode, hopsOf, marked, routes, seed, warned } = scenes(sandbox, host);
const subnetwork = host.link(`regions/${gce.region}/subnetworks/${host.subnetwork}`);
const at = (networkIP: string, fields: object = {}) => ({ networkInterfaces: [{ subnetwork, networkIP, ...fields }] });
const byAddress = (nextHopIp: string) => ({ nextHopIp, nextHopInstance: undefined });

const adopted = [
  seed("10.64.0.0/24", "", {
    name: await addNode("known", ["10.64.0.0/24"], at("10.128.1.1")),
    ...byAddress("10.128.1.1"),
  }),
  seed("10.64.1.0/24", "named", { name: await addNode("named", ["10.64.1.0/24"], at("10.128.1.2")) }),
];
// Upstream's partial URL for the VM is read as one in the host project.
seed("10.64.2.0/24", "", {
  name: await addNode("upstream", ["10.64.2.0/24"], at("10.128.1.3")),
  nextHopInstance: host.link(`zones/${gce.project.defaultZone}/instances/upstream`),
});
seed("10.64.3.0/24", "", byAddress("10.128.1.4"));
const foreign = seed("10.64.4.0/24", "", { ...byAddress("10.128.1.5"), description: "made by hand" });

// The routes are listed before any VM is read, which is when a route to an address is hardest to recognise.
const vmReads = gce.hold({ match: { method: ["instances.get", "instances.list"] } });
const config = await sandbox.writeCloudConfig({ "network-project-id": host.id, "network-name": host.network });
const args = [...FLAGS, `--cloud-config=${config}`];
await sandbox.startManager([...args, "--node-status-update-frequency=1s"]);

test("earlier routes are adopted, replaced or deleted, and none is lost while its VM is unread", async () => {
  await eventually(() => expect(hopsOf("10.64.3.0/24")).toEqual([]));
  vmReads.release();
  await Promise.all(["known", "named", "upstream"].map((name) => marked(name)));
  expect(hopsOf("10.64.2.0/24")).toEqual(["10.128.1.3"]);
  expect(gce.countCalls({ ...WRITES, name: [...adopted, foreign].map(({ name }) => name) })).toBe(0);
});

test.concurrent("a route is in the host project, follows its VM's address and goes with its Node", async () => {
  const name = await addNode("guest", ["10.65.0.0/24"], at("10.128.2.1"));
  await marked("guest");
  expect(routes.get(name)).toMatchObject({ network: host.link("global/networks/net"), nextHopIp: "10.128.2.1" });
  expect(gce.project.collection("global/routes").items).toEqual([]);
  gce.recreateVm("guest", at("10.128.2.2"));
  await eventually(() => expect(hopsOf("10.65.0.0/24")).toEqual(["10.128.2.2"]));
  await admin.delete(`${NODES}/guest`);
  await eventually(() => expect(hopsOf("10.65.0.0/24")).toEqual([]));
});

test.concurrent("the address is that of the interface in the network", async () => {
  await addNode("second", ["10.65.1.0/24"], { networkInterfaces: [{}, ...at("10.128.2.3").networkInterfaces] });
  await marked("second");
  expect(hopsOf("10.65.1.0/24")).toEqual(["10.128.2.3"]);
});

test.concurrent("an IPv6 range waits, with a Warning, for the VM to have an IPv6 address", async () => {
  await addNode("dual", ["10.65.2.0/24", "fd00:10:0:2::/64"], at("10.128.2.4"));
  await warned("dual", /no IPv6 address/);
  await marked("dual", UNROUTED);
  await eventually(() => expect(hopsOf("10.65.2.0/24")).toEqual(["10.128.2.4"]));
  gce.updateVm("dual", at("10.128.2.4", { stackType: "IPV4_IPV6", ipv6Address: "fd20:0:0:1:0:0:0:0" }));
  await marked("dual");
  expect(hopsOf("fd00:10:0:2::/64")).toEqual(["fd20:0:0:1::"]);
});

test.concurrent("a Node in the service project's own network gets no route, and explain says why", async () => {
  await addNode("astray", ["10.65.3.0/24"]);
  await warned("astray", /no interface in the network projects\/host-project\//);
  expect(hopsOf("10.65.3.0/24")).toEqual([]);
  const explain = async (name: string) =>
    (await sandbox.runCli(["explain", `node/${name}`, ...args, `--kubeconfig=${controlPlane.kubeconfig}`])).stdout;
  expect(await explain("astray")).toContain("no interface");
  expect(await explain("known")).toContain("Each pod CIDR has a route");
});

test("Compute refused nothing", () => {
  expect(gce.calls.filter(({ write, status }) => write && status !== 200)).toEqual([]);
  expect(gce.rejected).toEqual([]);
});
