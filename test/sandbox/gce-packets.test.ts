import { expect, test } from "vitest";
import type { Packet, Project } from "../../sandbox/gce/simulator.ts";
import { newResource } from "../../sandbox/gce/state/resource.ts";
import { FIREWALLS, firewall, internalRule, REGION, RULES, startBuilder, SUBNET } from "./gce-balancer-fixture.ts";

const IP = "35.3.0.1";
const PACKET: Packet = { source: "203.0.113.7", ip: IP, protocol: "TCP", port: 80 };
const BOTH = ["a", "b"];
const allow = (fields: object = {}) => ({ allowed: [{ IPProtocol: "tcp" }], ...fields });
const deny = (fields: object = {}) => ({ denied: [{ IPProtocol: "all" }], ...fields });

function put(project: Project, collection: string, name: string, fields: object) {
  const items = project.collection(collection);
  return items.put({ ...newResource("resource", `${items.path}/${name}`), ...fields }).selfLink;
}

/** A pool of the VMs a and b, each tagged with its name, stored with as few fields as will do. */
async function startPool(firewalls: object[], ruleFields: object = {}) {
  const { gce } = await startBuilder();
  const { project } = gce;
  const instances = ["b", "a"].map((name) => gce.addVm({ name, tags: [name] }).instance.selfLink);
  const healthChecks = [put(project, "global/httpHealthChecks", "check", { port: 10256 })];
  const target = put(project, `${REGION}/targetPools`, "pool", { instances, healthChecks });
  put(project, RULES, "rule", { IPAddress: IP, target, ...ruleFields });
  firewalls.forEach((fields, index) => put(project, FIREWALLS, `rule-${index}`, fields));
  return { gce, reach: (changes: Partial<Packet> = {}) => gce.reach({ ...PACKET, ...changes }) };
}

test.each<[string, object[], string[]]>([
  ["no rule admits nothing", [], []],
  ["an empty rule admits nothing", [{}], []],
  ["a rule with no source admits everyone", [allow()], BOTH],
  ["a source in range", [allow({ sourceRanges: ["10.0.0.0/8", "203.0.113.0/24"] })], BOTH],
  ["a source out of range", [allow({ sourceRanges: ["203.0.112.0/24", "::/0"] })], []],
  ["source tags admit no client", [allow({ sourceTags: ["a"] })], []],
  ["this destination", [allow({ destinationRanges: [IP] })], BOTH],
  ["another destination", [allow({ destinationRanges: ["35.3.0.2"] })], []],
  ["target tags", [allow({ targetTags: ["b", "c"] })], ["b"]],
  ["a port in a range", [{ allowed: [{ IPProtocol: "tcp", ports: ["22", "79-81"] }] }], BOTH],
  ["another port", [{ allowed: [{ IPProtocol: "tcp", ports: ["8080"] }] }], []],
  ["another protocol", [{ allowed: [{ IPProtocol: "udp" }] }], []],
  ["a protocol by number", [{ allowed: [{ IPProtocol: "6" }] }], BOTH],
  ["a disabled rule", [allow({ disabled: true })], []],
  ["an egress rule", [allow({ direction: "EGRESS" })], []],
  ["another network's rule", [allow({ network: "projects/rig-project/global/networks/other" })], []],
  ["a denial wins a tie", [allow(), deny({ priority: 1000, targetTags: ["a"] })], ["b"]],
  ["a lower number beats a denial", [allow({ priority: 999 }), deny()], BOTH],
  ["priority 0 is the strongest", [allow({ priority: 1 }), deny({ priority: 0 })], []],
])("firewall: %s", async (_, firewalls, reached) => {
  expect((await startPool(firewalls)).reach()).toEqual(reached);
});

test.each<[object, Partial<Packet>, string[]]>([
  [{ portRange: "80-443" }, { port: 443 }, BOTH],
  [{ portRange: "80-443" }, { port: 444 }, []],
  [{ ports: ["80", "443"] }, { port: 443 }, BOTH],
  [{ ports: ["80", "443"] }, { port: 81 }, []],
  [{ allPorts: true }, { port: 65_535 }, BOTH],
  [{ IPProtocol: "UDP" }, {}, []],
  [{}, { ip: "35.3.0.2" }, []],
  [{ loadBalancingScheme: "INTERNAL" }, {}, []],
  [{ loadBalancingScheme: "INTERNAL" }, { source: "172.16.0.1", sourceRegion: "us-central1" }, BOTH],
  [{ loadBalancingScheme: "INTERNAL" }, { source: "10.0.0.1", sourceRegion: "europe-west1" }, []],
  [
    { loadBalancingScheme: "INTERNAL", allowGlobalAccess: true },
    { source: "10.0.0.1", sourceRegion: "europe-west1" },
    BOTH,
  ],
])("the rule %j sends the packet %j to %j", async (rule, packet, reached) => {
  expect((await startPool([allow()], rule)).reach(packet)).toEqual(reached);
});

const PROBERS = ["35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"];

test.each<[string, object, string[]]>([
  ["only the VM that admits the probes is served", {}, ["a"]],
  ["probes are addressed to the rule's IP", { destinationRanges: [IP] }, ["a"]],
  ["with a range of probers shut out, none is healthy and all are served", { sourceRanges: PROBERS.slice(1) }, BOTH],
  ["probes go to the check's port", { allowed: [{ IPProtocol: "tcp", ports: ["10255"] }] }, BOTH],
])("health: %s", async (_, fields, reached) => {
  const traffic = allow({ sourceRanges: [PACKET.source] });
  const { reach } = await startPool([traffic, allow({ sourceRanges: PROBERS, targetTags: ["a"], ...fields })]);
  expect(reach()).toEqual(reached);
});

test("a VM that is stopped or gone is not reached", async () => {
  const { gce, reach } = await startPool([allow()]);
  gce.stopVm("a");
  expect(reach()).toEqual(["b"]);
  gce.recreateVm("b");
  expect(reach()).toEqual([]);
});

test("on a Shared VPC only the host project's firewall counts", async () => {
  const { gce, reach } = await startPool([allow()]);
  const host = gce.addProject({ id: "host" });
  const moved = gce.updateVm("a", { networkInterfaces: [{ subnetwork: host.link(SUBNET) }] });
  expect(moved.instance.networkInterfaces?.[0]?.network).toBe(host.link("global/networks/net"));
  expect(reach()).toEqual(["b"]);
  put(host, FIREWALLS, "open", allow());
  expect(reach()).toEqual(BOTH);
});

test("an internal load balancer serves the first 250 VMs of its groups", async () => {
  const { gce, get, insert, addGroup, addService } = await startBuilder();
  const vms = Array.from({ length: 260 }, (_, index) => `vm-${100 + index}`);
  await addGroup("first", ...vms.slice(0, 200));
  await addGroup("second", ...vms.slice(200));
  await addService("service", "first", "second");
  await insert(RULES, internalRule("rule"));
  await insert(FIREWALLS, firewall("open"));
  const { IPAddress: ip } = await get(`${RULES}/rule`);
  expect(gce.reach({ ...PACKET, source: "10.0.0.1", ip })).toEqual(vms.slice(0, 250));
});
