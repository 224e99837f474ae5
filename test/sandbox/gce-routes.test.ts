import { expect, test } from "vitest";
import { NETWORK, startBuilder, SUBNET } from "./gce-balancer-fixture.ts";
import { INSTANCES } from "./gce-fixture.ts";

const vm = (project: string, name: string) => `projects/${project}/${INSTANCES}/${name}`;

test.each<[string, object, RegExp]>([
  ["a VM of the network's project", { nextHopInstance: vm("host", "own") }, /^done/],
  ["a VM of another project", { nextHopInstance: vm("rig-project", "guest") }, /^refused 400.*network's project/],
  ["a VM outside the network", { nextHopInstance: vm("host", "outside") }, /^refused 400.*an interface in/],
  ["an address", { nextHopIp: "10.128.0.9" }, /^done/],
  ["an IPv6 address", { nextHopIp: "fd20::", destRange: "fd00::/64" }, /^done/],
  ["an address of the other family", { nextHopIp: "fd20::" }, /^refused 400.*nextHopIp/],
  ["both kinds", { nextHopIp: "10.128.0.9", nextHopInstance: vm("host", "own") }, /^refused 400.*Exactly one/],
  ["nothing", {}, /^refused 400.*Exactly one/],
])("a route whose next hop is %s", async (_, fields, expected) => {
  const { gce, insert } = await startBuilder();
  const host = gce.addProject({ id: "host" });
  gce.addVm({ name: "own", project: "host" });
  gce.addVm({ name: "guest", networkInterfaces: [{ subnetwork: host.link(SUBNET) }] });
  gce.addVm({ name: "outside", project: "host", networkInterfaces: [{ subnetwork: gce.project.link(SUBNET) }] });
  const route = { name: "route", network: NETWORK, destRange: "10.64.0.0/24", ...fields };
  expect(await insert("/host/global/routes", route)).toMatch(expected);
});
