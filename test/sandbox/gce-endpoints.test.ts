import { describe, expect, test } from "vitest";
import type { Packet } from "../../sandbox/gce/simulator.ts";
import {
  ADDRESSES,
  FIREWALLS,
  firewall,
  GROUPS,
  internalRule,
  NETWORK,
  REGION,
  RULES,
  SERVICES,
  startBuilder,
  SUBNET,
} from "./gce-balancer-fixture.ts";
import { names, ZONE } from "./gce-fixture.ts";

const NEGS = `${ZONE}/networkEndpointGroups`;
const CHECK = `${REGION}/healthChecks/check`;
const BOTH = ["a", "b"];
const L3 = { IPProtocol: "L3_DEFAULT", ports: undefined, allPorts: true };
const many = (length: number) => Array.from({ length }, (_, index) => `vm-${100 + index}`);
const backends = (...groups: string[]) =>
  groups.map((name) => ({ group: `${NEGS}/${name}`, balancingMode: "CONNECTION" }));
const batch = (vms: string[]) => ({ networkEndpoints: vms.map((instance) => ({ instance })) });

/** The service `service`, on the group `neg` of the dual-stack VMs a and b, which are tagged with their names. */
async function startService(scheme: "EXTERNAL" | "INTERNAL" = "EXTERNAL", fields: object = {}) {
  const rig = await startBuilder();
  const { gce, get, post, insert, write } = rig;
  const spec = { name: "dual", region: gce.region, ipCidrRange: "10.9.0.0/20", ipv6AccessType: scheme };
  const subnetwork = gce.project.addSubnetwork(spec).selfLink;
  const addVm = (name: string) =>
    gce.addVm({ name, tags: [name], networkInterfaces: [{ subnetwork, stackType: "IPV4_IPV6" }] });
  const addNeg = (name: string, more: object = {}) =>
    insert(NEGS, { name, networkEndpointType: "GCE_VM_IP", network: NETWORK, subnetwork, ...more });
  const attach = (neg: string, ...vms: string[]) => insert(`${NEGS}/${neg}/attachNetworkEndpoints`, batch(vms));
  const service = {
    name: "service",
    loadBalancingScheme: scheme,
    protocol: "UNSPECIFIED",
    healthChecks: [CHECK],
    backends: backends("neg"),
    ...fields,
  };
  const place = scheme === "INTERNAL" ? { subnetwork } : { network: undefined, subnetwork: undefined };
  BOTH.forEach(addVm);
  await insert(`${REGION}/healthChecks`, { name: "check", type: "HTTP", httpHealthCheck: { port: 10256 } });
  await addNeg("neg");
  await attach("neg", ...BOTH);
  expect(await insert(SERVICES, service)).toBe("done");
  return {
    ...rig,
    subnetwork,
    service,
    addVm,
    addNeg,
    attach,
    detach: (...vms: string[]) => rig.begin("POST", `${NEGS}/neg/detachNetworkEndpoints`, batch(vms)),
    listed: async () =>
      (await post(`${NEGS}/neg/listNetworkEndpoints`)).items?.map((item: any) => item.networkEndpoint.instance),
    update: async (more: object) =>
      write("PUT", `${SERVICES}/service`, { ...(await get(`${SERVICES}/service`)), ...more }),
    addRule: (name: string, more: object = {}) =>
      insert(RULES, internalRule(name, { loadBalancingScheme: scheme, ...place, ...more })),
    ipOf: async (rule: string): Promise<string> => (await get(`${RULES}/${rule}`)).IPAddress,
    open: (name: string, more: object = {}) =>
      insert(FIREWALLS, firewall(name, { allowed: [{ IPProtocol: "all" }], ...more })),
    reach: (ip: string, more: Partial<Packet> = {}) =>
      gce.reach({ source: "10.0.0.1", ip, protocol: "TCP", port: 80, ...more }),
    health: async () => (await post(`${SERVICES}/service/getHealth`, { group: `${NEGS}/neg` })).healthStatus,
  };
}

describe("an endpoint group", () => {
  test("hides its members, loses deleted VMs, and stays while a service uses it", async () => {
    const { gce, get, write, addNeg, listed, update } = await startService();
    await addNeg("other");
    const list = await get(NEGS, { filter: "name eq ne.*" });
    expect(names(list)).toEqual(["neg"]);
    expect(list.items[0]).toEqual(await get(`${NEGS}/neg`));
    expect([list.items[0].size, list.items[0].instances]).toEqual([2, undefined]);
    gce.recreateVm("a");
    expect(await listed()).toEqual(["b"]);
    expect(await write("DELETE", `${NEGS}/neg`)).toMatch(/^failed 400.*already being used by/);
    await update({ backends: [] });
    expect(await write("DELETE", `${NEGS}/neg`)).toBe("done");
  });

  test("needs a subnetwork of its region, and has no port", async () => {
    const { addNeg } = await startService();
    expect(await addNeg("bad", { subnetwork: undefined })).toMatch(/^refused 400.*must be specified/);
    expect(await addNeg("bad", { subnetwork: "regions/europe-west1/subnetworks/subnet" })).toMatch(/zone's region/);
    expect(await addNeg("bad", { defaultPort: 80 })).toMatch(/^refused 400.*no port/);
  });

  test("refuses a whole batch for one bad endpoint, and names the VM", async () => {
    const { gce, addVm, attach, detach, outcome, listed } = await startService();
    addVm("c");
    const far = gce.addVm({ name: "far", zone: "us-central1-b" }).instance.selfLink;
    for (const bad of ["missing", "control-plane", "a", "c"]) {
      expect(await attach("neg", "c", bad)).toMatch(
        new RegExp(`^refused 400.*'projects/rig-project/${ZONE}/instances/${bad}'`),
      );
    }
    expect(await attach("neg", "c", far)).toMatch(/^refused 400.*instances\/far'.*zone/);
    expect(await attach("neg", ...many(501))).toMatch(/^refused 400.*1 to 500/);
    expect(await outcome(await detach("a", "c"))).toMatch(/^refused 400.*instances\/c'.*not in/);
    expect(await listed()).toEqual(BOTH);
  });

  test("lists a detached endpoint until it has drained, and holds up nothing meanwhile", async () => {
    const rig = await startService("EXTERNAL", { connectionDraining: { drainingTimeoutSec: 30 } });
    const { gce, attach, detach, current, outcome, listed } = rig;
    await rig.addRule("rule");
    await rig.open("open");
    const ip = await rig.ipOf("rule");
    gce.setLatency({ drainScale: 60_000 });
    const slow = await detach("a");
    expect([rig.reach(ip), await listed()]).toEqual([["b"], BOTH]);
    expect(await outcome(await detach("a"))).toMatch(/^refused 400/);
    gce.setLatency({ drainScale: 1 });
    expect(await outcome(await detach("b"))).toBe("done");
    expect(await listed()).toEqual(["a"]);
    expect(await attach("neg", "a")).toBe("done");
    expect([rig.reach(ip), await listed(), (await current(slow)).status]).toEqual([["a"], ["a"], "RUNNING"]);
  });
});

test("a backend service refuses groups and settings that do not suit it", async () => {
  const { insert, service, addNeg, attach, addGroup, update, addRule } = await startService();
  await insert("global/healthChecks", { name: "check" });
  await addGroup("group", "a");
  await addNeg("second");
  const group = { group: `${GROUPS}/group` };
  expect(await update({ healthChecks: ["global/healthChecks/check"] })).toMatch(/regional health check/);
  expect(await update({ network: NETWORK })).toMatch(/only on an internal/);
  expect(await update({ connectionDraining: { drainingTimeoutSec: 3601 } })).toMatch(/0 to 3600/);
  expect(await update({ logConfig: { sampleRate: 1 } })).toMatch(/must be enabled/);
  expect(await update({ backends: [...backends("neg"), group] })).toMatch(/cannot be mixed/);
  expect(await update({ backends: [group] })).toMatch(/cannot swap/);
  expect(await update({ backends: backends(...many(51).fill("neg")) })).toMatch(/Maximum is 50/);
  expect(await insert(SERVICES, { ...service, name: "other", loadBalancingScheme: "INTERNAL" })).toMatch(/both an/);
  expect(await update({ backends: backends("neg", "second") })).toBe("done");
  expect(await attach("second", "a")).toMatch(/instances\/a'.*only one group/);
  await update({ backends: backends("neg"), protocol: "TCP" });
  await attach("second", "a");
  expect(await update({ backends: backends("neg", "second") })).toMatch(/instances\/a'.*only one group/);
  expect(await addRule("rule", L3)).toMatch(/match the backend service's protocol/);
  await addRule("rule");
  expect(await update({ protocol: "UNSPECIFIED" })).toMatch(/^refused 400.*protocol/);
});

test("an internal service keeps its first network", async () => {
  const { gce, addNeg, update } = await startService("INTERNAL");
  const network = gce.project.addNetwork({ name: "other", autoCreateSubnetworks: true }).selfLink;
  gce.project.addSubnetwork({ name: "other", network: "other", region: gce.region, ipCidrRange: "10.8.0.0/24" });
  expect(await addNeg("other", { network, subnetwork: undefined })).toBe("done");
  expect(await update({ backends: [] })).toBe("done");
  expect(await update({ backends: backends("other") })).toMatch(/^refused 400.*is in the network/);
});

test("an L3_DEFAULT rule takes what the other rules on its IP leave", async () => {
  const { insert, service, addRule, ipOf, open, reach } = await startService();
  await insert(SERVICES, { ...service, name: "empty", backends: [] });
  await insert(`${REGION}/targetPools`, { name: "pool" });
  await open("open");
  expect(await addRule("rest", { IPProtocol: "L3_DEFAULT" })).toMatch(/all ports/);
  expect(await addRule("rest", { portRange: "80-90" })).toMatch(/exactly one/);
  await addRule("rest", L3);
  const IPAddress = await ipOf("rest");
  const web = { IPAddress, backendService: `${SERVICES}/empty` };
  expect(await addRule("web", web)).toMatch(/in-use/);
  await insert(ADDRESSES, { name: "ip", address: IPAddress });
  expect(await addRule("web", web)).toBe("done");
  expect(await addRule("again", { ...L3, IPAddress })).toMatch(/conflicting with forwarding rule: rest/);
  const toPool = { name: "pool", IPAddress, IPProtocol: "UDP", portRange: "53", target: `${REGION}/targetPools/pool` };
  expect(await insert(RULES, toPool)).toMatch(/in-use/);
  expect([reach(IPAddress), reach(IPAddress, { port: 22 }), reach(IPAddress, { protocol: "UDP" })]).toEqual([
    [],
    BOTH,
    BOTH,
  ]);
});

test("only global access can be patched, with the fingerprint, on IPv4", async () => {
  const { get, write, addRule } = await startService("INTERNAL");
  await addRule("four");
  await addRule("six", { ipVersion: "IPV6" });
  const patch = async (name: string, fields: object) =>
    write("PATCH", `${RULES}/${name}`, { fingerprint: (await get(`${RULES}/${name}`)).fingerprint, ...fields });
  expect(await patch("four", { allowGlobalAccess: true, fingerprint: undefined })).toMatch(/^refused 412/);
  expect(await patch("four", { ports: ["81"] })).toMatch(/cannot be changed/);
  expect(await patch("six", { allowGlobalAccess: true })).toMatch(/^refused 400/);
  expect(await patch("four", { allowGlobalAccess: true })).toBe("done");
  expect(await get(`${RULES}/four`)).toMatchObject({ allowGlobalAccess: true, ports: ["80"] });
});

describe("IPv6", () => {
  test("an external range is reserved, promoted and shared", async () => {
    const { get, insert, subnetwork, addRule, ipOf } = await startService();
    const six = { ipVersion: "IPV6", subnetwork };
    expect(await addRule("rule", { ...six, subnetwork: undefined })).toMatch(/must be specified/);
    expect(await addRule("rule", { ...six, subnetwork: SUBNET })).toMatch(/access type EXTERNAL/);
    await addRule("rule", six);
    const range = await ipOf("rule");
    expect(range).toMatch(/^2600:1900:0:\w+:8000:\w+:0:0\/96$/);
    const address = range.replace(":0:0/96", "::");
    const promote = (name: string, fields: object = {}) =>
      insert(ADDRESSES, { name, address, prefixLength: 96, ...fields });
    for (const bad of [{ subnetwork }, { ipVersion: "IPV6" }, { prefixLength: undefined }, { address: range }]) {
      expect(await promote("ip", bad)).toMatch(/^refused 400/);
    }
    expect([await promote("ip"), await promote("again")]).toEqual(["done", expect.stringMatching(/^refused 412/)]);
    expect(await get(`${ADDRESSES}/ip`)).toMatchObject({ address: range.slice(0, -3), status: "IN_USE" });
    expect(await addRule("second", { ...six, IPAddress: address, ports: ["81"] })).toMatch(/Must be a \/96/);
    expect(await addRule("second", { ...six, IPAddress: `${address}/96`, ports: ["81"] })).toBe("done");
    expect(await insert(ADDRESSES, { name: "new", ...six })).toMatch(/ipv6EndpointType/);
    expect(await insert(ADDRESSES, { name: "new", ...six, ipv6EndpointType: "NETLB" })).toBe("done");
  });

  test("an internal range cannot be shared", async () => {
    const { get, insert, subnetwork, addRule } = await startService("INTERNAL");
    const address = { name: "ip", addressType: "INTERNAL", ipVersion: "IPV6", subnetwork };
    expect(await insert(ADDRESSES, { ...address, purpose: "SHARED_LOADBALANCER_VIP" })).toMatch(/^refused 400/);
    await insert(ADDRESSES, address);
    const six = { ipVersion: "IPV6", IPAddress: (await get(`${ADDRESSES}/ip`)).address };
    expect(await addRule("first", six)).toBe("done");
    expect(await addRule("second", { ...six, ports: ["81"] })).toMatch(/^refused 409/);
  });

  test.each([
    ["EXTERNAL", "2600:1901:8001::/48", BOTH],
    ["INTERNAL", "2600:2d00:1:b029::/64", []],
  ] as const)("an %s rule serves dual-stack VMs, probed from %s", async (scheme, probers, fromOutside) => {
    const { gce, subnetwork, attach, addRule, ipOf, open, reach, health } = await startService(scheme);
    gce.addVm({ name: "single", networkInterfaces: [{ subnetwork }] });
    await attach("neg", "single");
    await addRule("rule", { ipVersion: "IPV6", subnetwork });
    const ip = (await ipOf("rule")).replace(":0:0/96", "::").toUpperCase();
    await open("four");
    expect(reach(ip, { source: "fd00::1" })).toEqual([]);
    await open("clients", { sourceRanges: ["fd00::/8", "2001:db8::/32"] });
    expect([reach(ip, { source: "fd00::1" }), reach(ip, { source: "2001:db8::1" })]).toEqual([BOTH, fromOutside]);
    await open("probes", { sourceRanges: [probers], targetTags: ["a"] });
    expect(reach(`${ip}9`, { source: "fd00::1" })).toEqual(["a"]);
    expect((await health()).map((each: any) => each.ipv6HealthState)).toEqual(["HEALTHY", "UNHEALTHY", "UNHEALTHY"]);
  });
});

test("answers to probes decide health and weight", async () => {
  const { gce, post, addRule, ipOf, open, reach, health, update } = await startService();
  expect(await health()).toBeUndefined();
  await addRule("rule");
  await open("open", { sourceRanges: ["10.0.0.0/8", "35.191.0.0/16", "209.85.204.0/22"] });
  const ip = await ipOf("rule");
  expect(reach(ip)).toEqual(BOTH);
  gce.answerProbes(({ vm, port }) => (vm === "a" && port === 10256 ? { healthy: false, weight: 2 } : undefined));
  expect(reach(ip)).toEqual(["b"]);
  await update({ localityLbPolicy: "WEIGHTED_MAGLEV" });
  expect(reach(ip)).toEqual(["a"]);
  expect(await health()).toMatchObject([
    { healthState: "UNHEALTHY", weight: "2" },
    { healthState: "HEALTHY", weightError: "MISSING_WEIGHT" },
  ]);
  const { items } = await post(`${NEGS}/neg/listNetworkEndpoints`, { healthStatus: "SHOW" });
  expect(items.map(({ healths }: any) => healths[0].healthState)).toEqual(["UNHEALTHY", "HEALTHY"]);
});

test("a target pool reports the health of one VM", async () => {
  const { gce, post, insert } = await startBuilder();
  const [pool, instance] = [`${REGION}/targetPools/pool`, gce.self.instance.selfLink];
  await insert("global/httpHealthChecks", { name: "check" });
  await insert(`${REGION}/targetPools`, {
    name: "pool",
    instances: [instance],
    healthChecks: ["global/httpHealthChecks/check"],
  });
  await insert(RULES, { name: "rule", IPProtocol: "TCP", target: pool });
  expect((await post(`${pool}/getHealth`, { instance })).healthStatus).toEqual([
    { instance, healthState: "UNHEALTHY" },
  ]);
});

test.each([
  ["EXTERNAL", 262],
  ["INTERNAL", 250],
] as const)("of 262 endpoints, an %s service serves %i", async (scheme, served) => {
  const { addVm, attach, addRule, ipOf, open, reach } = await startService(scheme);
  await attach("neg", ...many(260).map((name) => addVm(name).name));
  await addRule("rule");
  await open("open");
  expect(reach(await ipOf("rule"))).toHaveLength(served);
});

test("referring to a resource takes a permission, and each region has its own quotas", async () => {
  const { gce, subnetwork, addNeg, attach, update, addRule } = await startService();
  for (const [permission, write] of Object.entries({
    "networks.use": () => addNeg("new"),
    "subnetworks.use": () => addNeg("new"),
    "instances.use": () => attach("neg", "a"),
    "networkEndpointGroups.use": () => update({}),
    "regionHealthChecks.useReadOnly": () => update({}),
    "regionBackendServices.use": () => addRule("new"),
    "subnetworks.useExternalIp": () => addRule("new", { ipVersion: "IPV6", subnetwork }),
  })) {
    const allow = gce.project.deny(`compute.${permission}`);
    expect(await write()).toMatch(`refused 403: Required 'compute.${permission}'`);
    allow();
  }
  gce.project.resourceQuotas.set("NETWORK_ENDPOINT_GROUPS", 1).set("INTERNAL_FORWARDING_RULES_PER_NETWORK", 0);
  gce.project.resourceQuotas.set("EXTERNAL_NETWORK_LB_FORWARDING_RULES", 1);
  expect(await addNeg("new")).toMatch(/^failed 403: Quota 'NETWORK_ENDPOINT_GROUPS'.*in region us-central1/);
  expect(await addRule("first")).toBe("done");
  expect(await addRule("second")).toMatch(/^failed 403: Quota 'EXTERNAL_NETWORK_LB_FORWARDING_RULES'/);
});
