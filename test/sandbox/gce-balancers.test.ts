import { describe, expect, test } from "vitest";
import { newResource } from "../../sandbox/gce/state/resource.ts";
import {
  ADDRESSES,
  FIREWALLS,
  firewall,
  GROUPS,
  internalRule,
  NETWORK,
  REGION,
  RULES,
  startBuilder,
  SUBNET,
} from "./gce-balancer-fixture.ts";

const POOLS = `${REGION}/targetPools`;
const OTHER_SUBNET = { name: "other", region: "us-central1", ipCidrRange: "10.9.0.0/24" };
const TWICE = "Validation failed for instance '.*/a': instance may belong to at most one load-balanced instance group";
const many = <Item>(length: number, make: (index: number) => Item) => Array.from({ length }, (_, index) => make(index));

describe("an unmanaged group", () => {
  test("has no network, and cannot be a backend, before its first VM", async () => {
    const { gce, get, addGroup, addService, join, leave } = await startBuilder();
    await addGroup("group");
    expect(await get(`${GROUPS}/group`, { fields: "name,network,subnetwork" })).toEqual({ name: "group" });
    expect(await addService("service", "group")).toMatch(/^refused 400.*backends\[0\]\.group.*must have a network/);
    await join("group", "control-plane");
    await leave("group", "control-plane");
    const place = { network: gce.project.link(NETWORK), subnetwork: gce.project.link(SUBNET) };
    expect([await get(`${GROUPS}/group`), ...(await get(GROUPS)).items]).toMatchObject([place, place]);
    expect(await addService("service", "group")).toBe("done");
  });

  test.each(["through the API", "by hand"])("made %s keeps its first VM's subnetwork for good", async (how) => {
    const { gce, get, addGroup, join } = await startBuilder();
    const { selfLink: subnetwork } = gce.project.addSubnetwork(OTHER_SUBNET);
    const first = gce.addVm({ name: "first", networkInterfaces: [{ subnetwork }] });
    expect(first.internalIp).toBe("10.9.0.2");
    const groups = gce.project.collection<any>(GROUPS);
    if (how === "through the API") await addGroup("group", "first");
    else groups.put({ ...newResource("instanceGroup", `${groups.path}/group`), instances: [first.instance.selfLink] });
    gce.deleteVm(first);
    expect((await get(`${GROUPS}/group`)).subnetwork).toBe(subnetwork);
    expect(await join("group", "control-plane")).toMatch(
      /^refused 400.*expected to be in the subnetwork '.*\/other' but is in the subnetwork '.*\/subnet'/,
    );
  });

  test("may share a VM with others, of which only one may be a backend", async () => {
    const { addGroup, addService, setBackends, join } = await startBuilder();
    await addGroup("one", "a");
    await addGroup("three", "b");
    expect(await addService("service", "one", "three")).toBe("done");
    await addGroup("two", "a");
    expect(await join("three", "a")).toMatch(new RegExp(`^refused 400: ${TWICE}`));
    expect(await addService("rival", "two")).toMatch(new RegExp(`^failed 400: ${TWICE}`));
    expect(await setBackends("service", "one", "two")).toMatch(new RegExp(`^failed 400: ${TWICE}`));
    expect(await setBackends("service", "two")).toBe("done");
    expect(await addService("sharer", "two")).toBe("done");
    expect(await setBackends("service", "one")).toMatch(new RegExp(`^failed 400: ${TWICE}`));
  });

  test("holds 2,000 VMs", async () => {
    const { addGroup, join } = await startBuilder();
    await addGroup("group", ...many(2000, (index) => `vm-${index}`));
    expect(await join("group", "control-plane")).toMatch(/^refused 400.*at most 2000/);
  });
});

test("only an ordinary subnetwork holds an address or a rule", async () => {
  const { gce, get, insert, addService } = await startBuilder();
  const { selfLink: subnetwork } = gce.project.addSubnetwork({ ...OTHER_SUBNET, purpose: "REGIONAL_MANAGED_PROXY" });
  const { items } = await get(`${REGION}/subnetworks`);
  expect(items.map(({ purpose }) => purpose)).toEqual(["REGIONAL_MANAGED_PROXY", "PRIVATE"]);
  await addService("service");
  expect(await insert(ADDRESSES, { name: "ip", addressType: "INTERNAL", subnetwork })).toMatch(/^refused 400.*purpose/);
  expect(await insert(RULES, internalRule("rule", { subnetwork }))).toMatch(/^refused 400.*purpose/);
});

test.each<[string, number, (count: number) => object]>([
  ["target tags", 70, (count) => ({ targetTags: many(count, (index) => `tag-${index}`) })],
  [
    "source ranges",
    5000,
    (count) => ({ sourceRanges: many(count, (index) => `10.0.${index >> 8}.${index % 256}/32`) }),
  ],
  ["ports", 100, (count) => ({ allowed: [{ IPProtocol: "tcp", ports: many(count, (index) => `${index + 1}`) }] })],
])("a firewall rule's %s number at most %i", async (_, most, fields) => {
  const { insert, write } = await startBuilder();
  expect(await insert(FIREWALLS, firewall("rule", fields(most)))).toBe("done");
  expect(await write("PATCH", `${FIREWALLS}/rule`, fields(most + 1))).toMatch(/^refused 400.*Too many/);
});

test.each([
  [{ sourceRanges: ["fd00::/8"], destinationRanges: ["fd00::1"] }, /^done/],
  [{ sourceRanges: ["10.0.0.0/8", "fd00::/8"] }, /Mixture of IPv4 and IPv6/],
  [{ sourceRanges: ["fd00::/8"], destinationRanges: ["10.0.0.1"] }, /Mixture of IPv4 and IPv6/],
  [{ sourceRanges: ["10.0.0.0/33"] }, /Must be a CIDR/],
])("a firewall rule with %j gives %s", async (fields, expected) => {
  expect(await (await startBuilder()).insert(FIREWALLS, firewall("rule", fields))).toMatch(expected);
});

describe("rules on one IP", () => {
  const OVERLAP = /^refused 400.*port range is conflicting with forwarding rule: first'/;
  const IN_USE = /^refused 409: IP_IN_USE_BY_ANOTHER_RESOURCE - IP '10.128.9.9'/;
  const IPAddress = "10.128.9.9";
  const internalAddress = { name: "ip", addressType: "INTERNAL", subnetwork: SUBNET, address: IPAddress };
  const shared = { ...internalAddress, purpose: "SHARED_LOADBALANCER_VIP" };

  test("externally need a reservation, which then stays, and no port in common", async () => {
    const { get, insert, write } = await startBuilder();
    await insert(POOLS, { name: "pool" });
    const add = (name: string, portRange: string, fields: object = {}) =>
      insert(RULES, { name, portRange, IPProtocol: "TCP", target: `${POOLS}/pool`, ...fields });
    await add("first", "80-443");
    const { IPAddress: ip } = await get(`${RULES}/first`);
    expect(await add("second", "5671", { IPAddress: ip })).toMatch(
      /^refused 400.*in-use and would result in a conflict/,
    );
    await insert(ADDRESSES, { name: "ip", address: ip });
    expect(await add("second", "443", { IPAddress: ip })).toMatch(OVERLAP);
    expect(await add("second", "444-500", { IPAddress: ip })).toBe("done");
    expect(await add("third", "80", { IPAddress: ip, IPProtocol: "UDP" })).toBe("done");
    expect(await write("DELETE", `${ADDRESSES}/ip`)).toMatch(/^failed 400.*already being used/);
  });

  test("internally need the shared purpose, which a serving IP cannot gain", async () => {
    const { insert, write, addService } = await startBuilder();
    await addService("service");
    await insert(ADDRESSES, internalAddress);
    await insert(RULES, internalRule("first", { IPAddress }));
    expect(await insert(RULES, internalRule("second", { IPAddress, ports: ["81"] }))).toMatch(IN_USE);
    expect(await write("DELETE", `${ADDRESSES}/ip`)).toBe("done");
    expect(await insert(ADDRESSES, shared)).toMatch(IN_USE);
  });

  test("on a shared internal IP number ten at most, with five ports each and none in common", async () => {
    const { insert, addService } = await startBuilder();
    await addService("service");
    await insert(ADDRESSES, shared);
    const add = (name: string, fields: object) => insert(RULES, internalRule(name, { IPAddress, ...fields }));
    await add("first", { ports: ["80", "443"] });
    expect(await add("second", { ports: ["443"] })).toMatch(OVERLAP);
    expect(await add("second", { ports: undefined, allPorts: true })).toMatch(OVERLAP);
    expect(await add("second", { ports: [..."123456"] })).toMatch(/ports\[5\]': '6'. Too many ports specified/);
    for (let port = 81; port < 90; port++) expect(await add(`port-${port}`, { ports: [`${port}`] })).toBe("done");
    expect(await add("eleventh", { ports: ["90"] })).toMatch(/^refused 400.*At most 10/);
  });
});

test.each([
  ["TARGET_POOLS", POOLS, "regions/europe-west1/targetPools"],
  ["HEALTH_CHECKS", "global/healthChecks", "global/httpHealthChecks"],
  ["INSTANCE_GROUPS", GROUPS, "zones/us-central1-b/instanceGroups"],
])("the quota %s covers %s and %s together, and is reported", async (metric, first, second) => {
  const { gce, get, insert } = await startBuilder();
  gce.project.resourceQuotas.set(metric, 1);
  expect(await insert(first, { name: "one" })).toBe("done");
  expect(await insert(second, { name: "two" })).toMatch(`failed 403: Quota '${metric}' exceeded`);
  expect((await get(`/${gce.project.id}`)).quotas).toEqual([{ metric, limit: 1, usage: 1 }]);
});

test("backend services have a quota", async () => {
  const { gce, addService } = await startBuilder();
  gce.project.resourceQuotas.set("BACKEND_SERVICES", 0);
  expect(await addService("service")).toMatch("failed 403: Quota 'BACKEND_SERVICES' exceeded");
});
