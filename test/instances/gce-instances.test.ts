import { expect, test } from "vitest";
import { AmbiguousInstanceError, InstanceNotFoundError, InvalidInputError } from "../../src/index.ts";
import { fail, PLACED, startRig } from "../gce/rig.ts";

const WEB = {
  name: "web",
  id: "18446744073709551615",
  machineType: "n2-standard-8",
  networkInterfaces: [
    { name: "nic1", networkIP: "10.1.0.2", accessConfigs: [{}] },
    {
      name: "nic0",
      networkIP: "10.0.0.2",
      accessConfigs: [{ natIP: "203.0.113.9" }],
      ipv6AccessType: "EXTERNAL",
      ipv6AccessConfigs: [{ externalIpv6: "2001:db8:1:0:0:0:0:0" }],
      aliasIpRanges: [{ ipCidrRange: "10.64.3.0/24" }],
    },
  ],
} as const;
const ID = "gce://rig-project/us-central1-a/web";
const IPV4 = [
  { type: "InternalIP", address: "10.0.0.2" },
  { type: "ExternalIP", address: "203.0.113.9" },
  { type: "InternalIP", address: "10.1.0.2" },
];
const IPV6 = { type: "InternalIP", address: "2001:db8:1:0:0:0:0:0" };

async function start(...options: Parameters<typeof startRig>) {
  const rig = await startRig(...options);
  if (rig.gce.self.name !== "web") rig.gce.addVm(WEB);
  return { ...rig, instances: await rig.connect() };
}

test.each(["another VM", "this VM"])("every method answers for %s", async (which) => {
  const local = which === "this VM";
  const { gce, instances } = await start(local ? { self: WEB } : {});
  const names = local ? ["InternalDNS", "Hostname"].map((type) => ({ type, address: gce.self.hostname })) : [];
  for (const [method, expected] of [
    ["nodeAddresses", [...IPV4, ...names, IPV6]],
    ["instanceID", "rig-project/us-central1-a/web"],
    ["externalID", WEB.id],
    ["instanceType", WEB.machineType],
    ["aliasRanges", ["10.64.3.0/24", "2001:db8:1::/112"]],
  ] as const) {
    expect(await instances[method]("Web"), method).toEqual(expected);
    expect(await instances[`${method}ByProviderID`](ID), method).toEqual(expected);
  }
  expect(await instances.nodeIP("web", { nic: 1 })).toBe("10.1.0.2");
  expect(await instances.instanceExists({ name: "web" })).toBe(true);
  expect(await instances.instanceShutdown({ name: "web" })).toBe(false);
  expect(await instances.instanceMetadata({ name: "web" })).toEqual({
    providerID: ID,
    instanceType: WEB.machineType,
    nodeAddresses: [...IPV4, IPV6],
    zone: "us-central1-a",
    region: "us-central1",
  });
  expect([gce.calls.length === 0, gce.metadata.countCalls({ token: true })]).toEqual([local, local ? 0 : 1]);
  await instances.close();
});

test.each([
  ["instance/id", undefined],
  ["instance/zone", "nonsense"],
])("with metadata %s as %j, the API answers for this VM", async (path, value) => {
  const { gce, instances } = await start({ self: WEB, conf: PLACED });
  gce.metadata.override(path, value);
  expect(await instances.externalID(await instances.currentNodeName())).toBe(WEB.id);
  expect(gce.countCalls({ name: "web", status: 200 })).toBe(1);
});

test("a custom host name does not make this VM another one", async () => {
  const { instances } = await start({ self: { hostname: "web.example.com" } });
  expect(await instances.currentNodeName()).toBe("control-plane");
  expect(await instances.currentNodeName("Any.Name")).toBe("Any.Name");
  expect(await instances.externalID("web")).toBe(WEB.id);
});

test("addresses by name read the VM once, and an IPv6 cluster gets IPv6 first", async () => {
  const { gce, instances } = await start({ conf: "stack-type = IPV6" });
  expect(await instances.nodeAddresses("web")).toEqual([IPV6, ...IPV4]);
  expect(gce.countCalls({ name: "web", status: 200 })).toBe(1);
  expect(await instances.nodeIP("web")).toBe("2001:db8:1::");
});

test("a reply without interfaces is an error, not an empty answer", async () => {
  const { gce, instances } = await start();
  gce.updateVm("web", { networkInterfaces: [] });
  await expect(instances.nodeAddresses("web")).rejects.toThrow("no network interface");
});

test("a stopped VM exists and is shut down; a deleted one is a typed error", async () => {
  const { gce, instances } = await start();
  gce.stopVm("web");
  expect([await instances.instanceExistsByProviderID(ID), await instances.instanceShutdownByProviderID(ID)]).toEqual([
    true,
    true,
  ]);
  gce.deleteVm("web");
  expect(await instances.instanceExistsByProviderID(ID)).toBe(false);
  await expect(instances.instanceType("web")).rejects.toThrow(InstanceNotFoundError);
  await expect(instances.instanceShutdownByProviderID(ID)).rejects.toThrow(InstanceNotFoundError);
});

test.each([fail(403), { kind: "projectNotFound" }, { kind: "body", body: {} }] as const)(
  "%j is never absence",
  async (fault) => {
    const { gce, instances } = await start();
    gce.inject({ match: { method: "instances.get" }, fault });
    for (const node of [{ name: "web" }, { name: "web", providerID: ID }]) {
      await expect(instances.instanceExists(node)).rejects.toMatchObject({ name: "ComputeError" });
    }
  },
);

test("a name is not absent while the other zones cannot be searched", async () => {
  const { gce, instances } = await start();
  gce.addVm({ name: "far", zone: "us-central1-b" });
  gce.project.deny("compute.zones.list");
  expect(await instances.instanceExists({ name: "web" })).toBe(true);
  await expect(instances.instanceExists({ name: "far" })).rejects.toThrow("compute.zones.list");
  await expect(instances.getAllZones()).rejects.toThrow("compute.zones.list");
});

test("a name is not absent while host names cannot be searched, and VMs' own names still match", async () => {
  const { gce, instances } = await start();
  gce.addVm({ name: "vm-1", hostname: "db.corp.example" });
  gce.project.deny("compute.instances.list");
  const denied = { kind: "denied", message: expect.stringContaining("compute.instances.list") };
  for (const name of ["db", "db.corp.example"]) {
    await expect(instances.instanceExists({ name })).rejects.toMatchObject(denied);
    await expect(instances.instanceID(name)).rejects.toMatchObject(denied);
    await expect(instances.getInstancesByNames(["web", name])).rejects.toMatchObject(denied);
  }
  expect((await instances.getInstancesByNames(["web", "vm-1"])).found).toHaveLength(2);
  // An internal DNS name is no custom host name, so gets settle it.
  expect(await instances.instanceExists({ name: "db.c.rig-project.internal" })).toBe(false);
});

test("a name in two zones is reported, hides no other, and is settled by a zone", async () => {
  const { gce, instances } = await start();
  const twin = gce.addVm({ name: "web", zone: "us-central1-b" });
  gce.addVm({ name: "far", zone: "us-central1-c" });
  expect(await instances.getInstancesByNames(["web", "far", "nowhere", "far"])).toMatchObject({
    found: [{ name: "far" }],
    missing: ["nowhere"],
    ambiguous: [{ name: "web", providerIDs: [ID, twin.providerId] }],
  });
  await expect(instances.instanceID("web")).rejects.toThrow(AmbiguousInstanceError);
  expect((await instances.instanceMetadata({ name: "web", zone: twin.zone })).providerID).toBe(twin.providerId);
});

test("a batch follows more than 25 pages, keeps its order and needs no gets", async () => {
  const { gce, instances } = await start({ conf: "node-instance-prefix = n-" });
  const names = Array.from({ length: 30 }, (_, index) => gce.addVm({ name: `n-${99 - index}` }).name);
  gce.inject({ match: { method: "instances.list" }, fault: { kind: "shortPages", size: 1 } });
  expect((await instances.getInstancesByNames(names)).found.map(({ name }) => name)).toEqual(names);
  expect(gce.countCalls({ method: "instances.get" })).toBe(0);
});

test.each([
  ["n-", ["us-central1-c"]],
  ["x-", []],
])("zones count only VMs with the prefix %j, past empty pages", async (prefix, zones) => {
  const { gce, instances } = await start({ conf: `node-instance-prefix = ${prefix}` });
  gce.addVm({ name: "n-1", zone: "us-central1-c" });
  gce.inject({ fault: { kind: "emptyPages" } });
  expect(await instances.getAllZones()).toEqual(zones);
});

test("a prefix that would be a regular expression is refused", async () => {
  await expect(start({ conf: "node-instance-prefix = n.*" })).rejects.toThrow("not valid");
});

test("another project is refused unless asked for, and a number is the same project", async () => {
  const { gce, instances, connect } = await start();
  gce.addProject({ id: "other" });
  const { providerId, id } = gce.addVm({ name: "web", project: "other" });
  await expect(instances.instanceExistsByProviderID(providerId)).rejects.toThrow(InvalidInputError);
  expect(await (await connect({ multiProject: true })).externalIDByProviderID(providerId)).toBe(id);
  expect(await instances.externalIDByProviderID(ID.replace("rig-project", gce.project.number))).toBe(WEB.id);
});

test("a domain-scoped project works in names, paths and 404s", async () => {
  const { instances } = await start({ project: "example.com:shop" });
  expect(await instances.instanceID("web.c.shop.example.com.internal")).toBe("example.com:shop/us-central1-a/web");
  expect(await instances.instanceExistsByProviderID("gce://example.com:shop/us-central1-a/no")).toBe(false);
});

test("bad arguments are refused before any call", async () => {
  const { gce, instances, connect } = await start();
  await expect(instances.instanceExists({ name: "a|b" })).rejects.toThrow(InvalidInputError);
  await expect(instances.instanceExistsByProviderID("")).rejects.toThrow(InvalidInputError);
  for (const qps of [0, NaN, Infinity]) await expect(connect({ qps })).rejects.toThrow(InvalidInputError);
  expect(gce.calls).toEqual([]);
});
