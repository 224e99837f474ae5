import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import released from "../../fixtures/released.json" with { type: "json" };
import { SHIPPED_PERMISSIONS } from "../../support/shipped.ts";
import { CLASSIC, DESIGN, DUAL, endpointScenes, ENDPOINTS, listed, OFFICE6, OUTSIDER6 } from "./endpoint-scenes.ts";
import { ADDRESS, BRANCH, from, KINDS, OFFICE, PAUSED, REFUSED, TIER, TYPE } from "./guards.ts";
import { ANY_DESIGN, INTERNAL, LOCAL } from "./scenes.ts";

const sandbox = await useSandbox({ apiServerArgs: ["--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112"] });
const { gce, admin } = sandbox;
const scene = endpointScenes(sandbox);
const { always, build, change, create, edit, ipsOf, open, reached, remove, rulesOf, shut, warned } = scene;
const ALL = ["rig-node-a", "rig-node-b", "rig-node-c"];
const RELEASED_PERMISSIONS = ["cluster", "network", "load-balancers"].flatMap((role) => released.roles[role]);
const SUBNET = "networking.gke.io/load-balancer-subnet";
const tcp = (...ports: number[]) => listed(...ports.map((port) => `TCP/${port}`));
const GLOBAL = "networking.gke.io/internal-load-balancer-allow-global-access";

const [outer, inner] = (["EXTERNAL", "INTERNAL"] as const).map((ipv6AccessType, index) =>
  gce.project.addSubnetwork({
    name: ipv6AccessType.toLowerCase(),
    region: gce.region,
    ipCidrRange: `10.${20 + index}.0.0/20`,
    ipv6AccessType,
  }),
);
const joinNode = (name: string, zone: number, { selfLink: subnetwork } = outer!) =>
  sandbox.join({
    name,
    zone: gce.zones[zone],
    tags: ["rig-node"],
    networkInterfaces: [{ subnetwork, stackType: "IPV4_IPV6" }],
  });
// The first two share a zone but not a subnetwork, which one instance group cannot serve.
await Promise.all([joinNode(ALL[0]!, 0), joinNode(ALL[1]!, 0, inner), joinNode(ALL[2]!, 1), scene.setClusterId()]);
for (const [name, range] of [
  ["default-allow-ssh", "0.0.0.0/0"],
  ["allow-ssh-ipv6", "::/0"],
]) {
  scene.put("firewalls", name!, {
    sourceRanges: [range],
    priority: 65_534,
    allowed: [{ IPProtocol: "tcp", ports: ["22"] }],
  });
}
const bystanders = scene.resources().map(({ name }) => name);

/** Runs a manager for the tests of one `describe`, and then requires that their Services leave nothing behind. */
function withManager(flags: string[] = [], config = {}) {
  let manager;
  beforeAll(async () => {
    manager = await sandbox.startManager([
      ...ANY_DESIGN,
      `--cloud-config=${await sandbox.writeCloudConfig(config)}`,
      ...flags,
    ]);
    await scene.warmUp();
  });
  afterAll(async () => {
    await scene.removeAll();
    await eventually(() =>
      expect(
        scene
          .resources()
          .map(({ name }) => name)
          .filter((name) => !name.startsWith("user-")),
      ).toEqual(bystanders),
    );
    expect(manager.logs.filter(({ level }) => level === "error")).toEqual([]);
    await manager.stop();
  });
}

describe.concurrent("with the default flags", () => {
  withManager();

  test.for(KINDS)(
    "an %s Service with TCP and UDP is served on every subnetwork, and on no other port",
    async ([kind, type]) => {
      const name = `mixed-${kind}`;
      const { lb, ip } = await build(name, { ...listed("TCP/53", "UDP/53", "TCP/8080"), ...from(OFFICE) }, type);
      for (const port of ["TCP/53", "UDP/53", "TCP/8080"]) {
        expect([reached(OFFICE, ip, port), reached(BRANCH, ip, port)]).toEqual([ALL, []]);
      }
      for (const port of ["TCP/22", "UDP/8080", "TCP/54"]) expect(reached(OFFICE, ip, port)).toEqual([]);
      expect(rulesOf(lb)).toHaveLength(1);
      for (const { name: resource } of scene.ownedBy(lb)) expect(resource).toMatch(new RegExp(`^${lb}-ep`));
    },
  );

  test.for(KINDS)(
    "an %s Service keeps serving through edits of its ports, protocols, affinity and policy",
    async ([kind, type]) => {
      const name = `edited-${kind}`;
      const { ip } = await build(name, listed("TCP/80"), { ...type, ...ENDPOINTS });
      await scene.placePods(name, ALL[2]!);
      const end = always({
        "port 80 is served": () => reached(OFFICE, ip).includes(ALL[2]!),
        "SSH is closed": () => reached(OFFICE, ip, "TCP/22").length === 0,
      });
      await change(name, listed("TCP/80", "UDP/443", "TCP/1", "TCP/2", "TCP/3", "TCP/9000"));
      expect(reached(OFFICE, ip, "UDP/443")).toEqual(ALL);
      await change(name, { ...listed("TCP/80"), sessionAffinity: "ClientIP", ...LOCAL });
      expect([reached(OFFICE, ip), reached(OFFICE, ip, "UDP/443")]).toEqual([[ALL[2]], []]);
      await change(name, { externalTrafficPolicy: "Cluster" }, kind === "internal" ? { [GLOBAL]: "true" } : {});
      expect(gce.reach({ source: OFFICE, ip, protocol: "TCP", port: 80, sourceRegion: "europe-west1" })).toEqual(ALL);
      end();
      expect(await ipsOf(name)).toEqual([ip]);
    },
  );

  test.for(KINDS)(
    "an %s dual-stack Service gets both families, and ranges of one leave the other closed",
    async ([kind, type]) => {
      const name = `dual-${kind}`;
      await build(name, DUAL, { ...type, [SUBNET]: kind });
      const [ipv4, ipv6] = await ipsOf(name);
      expect([reached(OFFICE, ipv4), reached(OFFICE6, ipv6), reached(OFFICE6, ipv6, "TCP/22")]).toEqual([ALL, ALL, []]);
      await change(name, from(OFFICE));
      expect([reached(OFFICE, ipv4), reached(OFFICE6, ipv6)]).toEqual([ALL, []]);
      await warned(name, "IPFamilyClosed", "IPv6");
      await change(name, { loadBalancerSourceRanges: ["fd20:1::/32"] });
      expect([reached(OFFICE, ipv4), reached(OFFICE6, ipv6), reached(OUTSIDER6, ipv6)]).toEqual([[], ALL, []]);
      await change(name, { ipFamilyPolicy: "SingleStack", loadBalancerSourceRanges: null });
      expect(await ipsOf(name)).toEqual([ipv4]);
      expect(reached(OFFICE6, ipv6)).toEqual([]);
    },
  );

  test("reserved addresses of both families are used by name, and never released", async () => {
    const ipv6 = await scene.reserveIpv6("user-six", outer!.selfLink);
    scene.reserve("user-four", "203.0.113.40");
    const { lb } = await build(
      "named",
      { ...DUAL, ipFamilies: ["IPv6", "IPv4"] },
      { [ADDRESS]: "user-four, user-six" },
    );
    expect(await ipsOf("named")).toEqual([ipv6, "203.0.113.40"]);
    expect(reached(OFFICE6, ipv6)).toEqual(ALL);
    expect(scene.addressesOf(lb)).toEqual([]);
    await remove("named");
    for (const name of ["user-four", "user-six"]) expect(scene.resource("addresses", name)).toBeDefined();
  });

  test("in a subnetwork without IPv6, a Service gets what can be built, and a Warning", async () => {
    const ipv4Only = { [SUBNET]: "subnet" };
    const [classic, mixed] = await Promise.all([
      build("half", DUAL, ipv4Only),
      build("half-mixed", { ...DUAL, ...listed("TCP/80", "UDP/80") }, ipv4Only),
      create("none", { ipFamilies: ["IPv6"] }, ipv4Only),
    ]);
    expect(scene.rule(classic.lb)).toBeDefined();
    await warned("half", "LoadBalancerDesignFallback", "no external IPv6 range");
    expect(reached(OFFICE, mixed.ip, "UDP/80")).toEqual(ALL);
    await warned("half-mixed", "IPFamilyNotSupported", "no external IPv6 range");
    await warned("none", REFUSED, "no external IPv6 range");
  });

  test("a plain Service is classic, and stays so when an edit outgrows that", async () => {
    const { lb, ip } = await build("plain");
    expect(scene.rule(lb).target).toBeDefined();
    await edit("plain", { spec: listed("TCP/80", "UDP/80") });
    await warned("plain", REFUSED, `${DESIGN}=endpoints`);
    await scene.annotate("plain", { [DESIGN]: "endpoint" });
    await warned("plain", REFUSED, "Give endpoints or classic");
    expect(reached(OFFICE, ip)).toEqual(ALL);
  });

  test.for(KINDS)("an %s load balancer moves to the other design and back with its IP", async ([kind, type]) => {
    const name = `moved-${kind}`;
    const { lb, ip } = await build(name, { ...listed("TCP/80", "TCP/443"), ...from(OFFICE) }, { ...type, ...CLASSIC });
    const end = always({
      "the IP is held": () => scene.isHeld(ip),
      "others stay out": () => reached(BRANCH, ip).length === 0,
    });
    await change(name, {}, ENDPOINTS);
    expect([scene.rule(lb), reached(OFFICE, ip)]).toEqual([undefined, ALL]);
    expect(await scene.finalizersOf(name)).toEqual([
      "gce-ccm.io/load-balancer-endpoints",
      "service.kubernetes.io/load-balancer-cleanup",
    ]);
    await change(name, {}, { [DESIGN]: null });
    expect(scene.rule(lb)).toBeUndefined();
    await change(name, {}, CLASSIC);
    end();
    expect(scene.rule(lb).IPAddress).toBe(ip);
    expect(reached(OFFICE, ip, "TCP/443")).not.toEqual([]);
    expect(scene.ownedBy(lb).filter((each) => each.name.includes("-ep"))).toEqual([]);
    expect(await scene.finalizersOf(name)).not.toContain("gce-ccm.io/load-balancer-endpoints");
  });

  test.for([
    ["endpoints", CLASSIC, ENDPOINTS, /-ep-4-/],
    ["classic", ENDPOINTS, CLASSIC, /"name":"a[0-9a-f]{31}"/],
  ] as const)("a move to %s whose rule is refused puts the old one back", async ([to, before, after, pattern]) => {
    const name = `refused-${to}`;
    const { lb, ip } = await build(name, {}, before);
    const match = ({ method, body }) => method === "forwardingRules.insert" && body.includes(lb) && pattern.test(body);
    const mend = gce.inject({ match, fault: { kind: "error", status: 400 } });
    await scene.annotate(name, after);
    await warned(name, REFUSED, "was put back");
    expect(reached(OFFICE, ip)).toEqual(ALL);
    mend();
    await change(name, listed("TCP/80", "TCP/81"));
    expect([await ipsOf(name), scene.rule(lb) !== undefined]).toEqual([[ip], to === "classic"]);
  });

  test.for([
    ["classic", "Internal"],
    ["classic", "INTERNAL"],
    ["endpoints", "Internal"],
    ["endpoints", "INTERNAL"],
  ] as const)("a public %s IP gains no source from a version whose type is %s", async ([design, type]) => {
    const name = `withdrawn-${design}-${type === "Internal" ? "plainly" : "vaguely"}`;
    const { ip } = await build(name, from(OFFICE), { [DESIGN]: design });
    const end = always({ "the new source stays out": () => reached(BRANCH, ip).length === 0 });
    await change(name, from(BRANCH), { [TYPE]: type });
    end();
    expect(reached(OFFICE, ip)).toEqual([]);
    await scene.annotate(name, { [TYPE]: "Internal" });
    await eventually(async () => expect(reached(BRANCH, await scene.ipOf(name))).not.toEqual([]));
  });

  test.for([
    ["endpoints", CLASSIC, ENDPOINTS],
    ["classic", ENDPOINTS, CLASSIC],
  ] as const)("a move to %s gains no source while the type is ambiguous", async ([to, before, after]) => {
    const name = `ambiguous-${to}`;
    const { ip } = await build(name, from(OFFICE), before);
    const end = always({ "the new source stays out": () => reached(BRANCH, ip).length === 0 });
    await change(name, from(OFFICE, BRANCH), { ...after, [TYPE]: "INTERNAL" });
    end();
    expect(reached(OFFICE, ip)).toEqual(ALL);
  });

  test.for([
    ["classic", CLASSIC],
    ["endpoints", ENDPOINTS],
  ] as const)(
    "an IP whose %s rule is deleted stays held until a rule on the next IP exists",
    async ([design, before]) => {
      const name = `ruleless-${design}`;
      const { lb, ip } = await build(name, {}, before);
      const end = always({ "the IP is held, or has a successor": () => scene.isHeld(ip) || rulesOf(lb).length > 0 });
      const inserts = ({ method, body }) => method === "forwardingRules.insert" && body.includes(lb);
      const mend = gce.inject({ match: inserts, fault: { kind: "operationFails" } });
      await scene.annotate(name, { ...CLASSIC, [TIER]: "Standard" });
      await warned(name, REFUSED);
      expect(rulesOf(lb)).toEqual([]);
      await scene.annotate(name, ENDPOINTS);
      const isNewRule = ({ body }) => body.includes("-ep-4-") && body.includes("STANDARD");
      await eventually(() => expect(gce.calls.filter(inserts).some(isNewRule)).toBe(true));
      mend();
      await eventually(() => expect(rulesOf(lb)).not.toEqual([]));
      end();
    },
  );

  test("a new IP serves before the old one is given up", async () => {
    const { lb, ip } = await build("renumbered", {}, ENDPOINTS);
    const end = always({
      "an IP serves": () => rulesOf(lb).some(({ IPAddress }) => reached(OFFICE, IPAddress).length > 0),
    });
    const seen = [ip];
    for (const annotations of [{ [TIER]: "Standard" }, { [TYPE]: "Internal" }, { [TYPE]: "External" }]) {
      await change("renumbered", {}, annotations);
      const [now] = await ipsOf("renumbered");
      expect([reached(OFFICE, now), rulesOf(lb).map(({ IPAddress }) => IPAddress)]).toEqual([ALL, [now]]);
      expect(now).not.toBe(seen.at(-1));
      seen.push(now!);
    }
    end();
    expect(scene.addressesOf(lb)).toEqual([]);
  });

  test.for([
    ["external", "203.0.113.50", {}],
    ["internal", "10.128.0.250", INTERNAL],
  ] as const)("%s neighbours on one IP hand a port over, and never harm each other", async ([kind, ip, type]) => {
    const [first, second] = [`first-${kind}`, `second-${kind}`];
    scene.reserve(`user-${kind}`, ip);
    const annotations = { ...type, ...ENDPOINTS, [ADDRESS]: `user-${kind}` };
    await build(first, { ...listed("TCP/80", "TCP/443"), ...from(OFFICE) }, annotations);
    await build(second, { ...listed("UDP/53", "TCP/53"), ...from(BRANCH) }, annotations);
    const end = always({
      "both are served": () => reached(OFFICE, ip).length + reached(BRANCH, ip, "UDP/53").length === 6,
      "each admits only its own": () => reached(BRANCH, ip).length + reached(OFFICE, ip, "UDP/53").length === 0,
      "SSH is closed": () => reached(OFFICE, ip, "TCP/22").length === 0,
    });
    await edit(second, { spec: listed("UDP/53", "TCP/443") });
    await warned(second, REFUSED, `Service default/${first}`);
    expect(reached(BRANCH, ip, "TCP/443")).toEqual([]);
    await change(first, listed("TCP/80"));
    await open(BRANCH, ip, "TCP/443");
    await shut(BRANCH, ip, 53);
    end();
  });

  test("an IP that forwarded every port makes room for a neighbour", async () => {
    const { ip } = await build("resident", {}, ENDPOINTS);
    scene.reserve("user-promoted", ip);
    const end = always({ "port 80 is served": () => reached(OFFICE, ip).length === 3 });
    await build("lodger", { ...listed("TCP/81"), loadBalancerIP: ip }, ENDPOINTS);
    await eventually(() =>
      expect(scene.resources().filter((each) => each.IPAddress === ip && each.allPorts)).toEqual([]),
    );
    end();
    expect(reached(OFFICE, ip, "TCP/81")).toEqual(ALL);
  });

  test("a Local Service's members follow its Pods, and a new one joins before the old one leaves", async () => {
    const weighted = { "networking.gke.io/weighted-load-balancing": "pods-per-node" };
    const { lb, ip } = await build("followed", LOCAL, weighted);
    expect(scene.resource("backendServices", `${lb}-ep-e`).localityLbPolicy).toBe("WEIGHTED_MAGLEV");
    await scene.placePods("followed", ALL[0]!);
    await eventually(() => expect(reached(OFFICE, ip)).toEqual([ALL[0]]));
    const end = always({ "some Node is reached": () => reached(OFFICE, ip).length > 0 });
    for (const node of [ALL[2]!, ALL[0]!, ALL[1]!]) {
      await scene.placePods("followed", node);
      await eventually(() => expect(reached(OFFICE, ip)).toEqual([node]));
    }
    await scene.placePods("followed");
    await change("followed", {}, { "networking.gke.io/weighted-load-balancing": null });
    end();
    expect(scene.resource("backendServices", `${lb}-ep-e`).localityLbPolicy).toBe("MAGLEV");
  });

  test.for([
    ["kept while an earlier leader may be deleting the rule at its IP", 4, 1],
    ["released although an earlier leader may be deleting the rule at another IP", 6, 0],
  ] as const)("an address is %s", async ([, family, left]) => {
    const name = `unsent-${family}`;
    const { lb, ip } = await build(name, DUAL, { [SUBNET]: "external" });
    await eventually(() => expect(scene.addressesOf(lb)).toEqual([]));
    const doomed = rulesOf(lb).find((rule) => rule.name.includes(`-ep-${family}-`)).name;
    await scene.leaveUnsent(name, lb, ip, "forwardingRules", doomed);
    await change(name, tcp(80, 81), { [PAUSED]: null });
    await eventually(() => expect(scene.addressesOf(lb)).toHaveLength(left));
  });

  test("a member stays for as long as its successor cannot be attached", async () => {
    await scene.placePods("stranded", ALL[0]!);
    const { lb, ip } = await build("stranded", LOCAL, ENDPOINTS);
    const end = always({ "some Node is reached": () => reached(OFFICE, ip).length > 0 });
    const match = ({ method, path }) => method.endsWith(".attachNetworkEndpoints") && path.includes(lb);
    const mend = gce.inject({ match, fault: { kind: "operationFails" } });
    await scene.placePods("stranded", ALL[2]!);
    await warned("stranded", "UpdateLoadBalancerFailed");
    mend();
    await eventually(() => expect(reached(OFFICE, ip)).toEqual([ALL[2]]));
    end();
  });

  test.for([
    ["annotated", {}, { "cloud.google.com/l4-rbs": "enabled" }],
    ["classed", { loadBalancerClass: "networking.gke.io/l4-regional-internal" }, {}],
  ] as const)("a Service %s for GKE gets a Warning that names the flag", async ([name, spec, annotations]) => {
    const lb = await create(name, spec, annotations);
    await warned(name, "GKEServiceNotServed", "--serve-gke-services");
    expect(scene.ownedBy(lb)).toEqual([]);
  });

  test("an IPv6-only load balancer is not taken apart for the classic design", async () => {
    const { ip } = await build("six-only", { ipFamilies: ["IPv6"] }, { [SUBNET]: "external" });
    await scene.annotate("six-only", CLASSIC);
    await warned("six-only", REFUSED, "IPv6 only");
    expect([await ipsOf("six-only"), reached(OFFICE6, ip)]).toEqual([[ip], ALL]);
  });

  test("a dual-stack Service that becomes internal leaves the internet, though its subnetwork has no internal IPv6", async () => {
    await build("going-in", DUAL, { [SUBNET]: "external" });
    const before = await ipsOf("going-in");
    await scene.annotate("going-in", INTERNAL);
    await warned("going-in", "IPFamilyNotSupported", "IPv6");
    await eventually(() => expect(before.filter(scene.isHeld)).toEqual([]));
    expect(await ipsOf("going-in")).toEqual([expect.stringMatching(/^10\./)]);
  });

  test("a port of a full internal IP can be exchanged", async () => {
    const ip = "10.128.0.240";
    scene.reserve("user-full", ip);
    const annotations = { ...INTERNAL, ...ENDPOINTS, [ADDRESS]: "user-full" };
    await build("full-a", tcp(1, 3, 5, 7, 9), annotations);
    await build("full-b", tcp(11, 13, 15, 17, 19), annotations);
    await edit("full-a", { spec: tcp(1, 3, 5, 7, 10) });
    await eventually(() => expect(reached(OFFICE, ip, "TCP/10")).toEqual(ALL));
  });

  test("under auto, a plain Service joins an endpoints neighbour on its IP", async () => {
    const ip = "203.0.113.61";
    scene.reserve("user-auto", ip);
    await build("auto-dns", listed("TCP/53", "UDP/53"), { [ADDRESS]: "user-auto" });
    await create("auto-web", {}, { [ADDRESS]: "user-auto" });
    await eventually(() => expect(reached(OFFICE, ip)).toEqual(ALL));
  });

  test("under auto, Services that are created together on one IP get one design", async () => {
    const ip = "203.0.113.62";
    scene.reserve("user-together", ip);
    await scene.create("together-dns", listed("TCP/53", "UDP/53"), {
      [ADDRESS]: "user-together",
      "gce-ccm.io/paused": "true",
    });
    await build("together-web", { loadBalancerIP: ip });
    await scene.annotate("together-dns", { "gce-ccm.io/paused": null });
    await open(OFFICE, ip, "UDP/53");
  });

  test("a new dual-stack Service whose IPv6 rule is denied publishes its IPv4 address", async () => {
    const match = ({ method, body }) => method === "forwardingRules.insert" && /no-six/.test(body) && /IPV6/.test(body);
    const mend = gce.inject({ match, fault: { kind: "error", status: 403 } });
    await create("no-six", DUAL, { [SUBNET]: "external" });
    const ip = await scene.ipOf("no-six").finally(mend);
    expect(reached(OFFICE, ip)).toEqual(ALL);
    await eventually(async () => expect(await ipsOf("no-six")).toEqual([ip, expect.stringContaining(":")]));
  });

  test("taking global access away closes IPv6 even while the Service is refused", async () => {
    await build("global-six", DUAL, { ...INTERNAL, [SUBNET]: "internal", [GLOBAL]: "true" });
    const [ipv4, ipv6] = await ipsOf("global-six");
    const abroad = (source: string, ip: string) =>
      gce.reach({ source, ip, protocol: "TCP", port: 80, sourceRegion: "europe-west1" });
    expect(abroad(OFFICE6, ipv6!)).toEqual(ALL);
    await scene.annotate("global-six", { [GLOBAL]: null, [ADDRESS]: "no-such-address" });
    await eventually(() => expect(abroad(OFFICE, ipv4!)).toEqual([]));
    await eventually(() => expect(abroad(OFFICE6, ipv6!)).toEqual([]));
    await open(OFFICE6, ipv6);
  });
});

test("a new leader whose lists omit forwarding rules keeps each deny rule for as long as its rule", async () => {
  const first = await sandbox.startManager(ANY_DESIGN);
  const [narrowed, deleted] = await Promise.all([build("narrowed", DUAL), build("deleted", DUAL)]);
  const ips = [...(await ipsOf("narrowed")), ...(await ipsOf("deleted"))];
  await first.stop();
  await edit("narrowed", { spec: { ipFamilyPolicy: "SingleStack" } });
  await admin.delete("/api/v1/namespaces/default/services/deleted");
  const names = [narrowed, deleted].flatMap(({ lb }) => rulesOf(lb).map(({ name }) => name));
  onTestFinished(gce.inject({ match: { method: "forwardingRules.list" }, fault: { kind: "omit", names } }));

  const end = always({
    "SSH is closed": () => ips.every((ip) => [OFFICE, OFFICE6].every((each) => !reached(each, ip, "TCP/22").length)),
  });
  const second = await sandbox.startManager(ANY_DESIGN);
  onTestFinished(async () => void (await second.stop()));
  await eventually(() => expect([narrowed, deleted].map(({ lb }) => rulesOf(lb).length)).toEqual([1, 0])).finally(end);
  await scene.removeAll();
});

describe("with changes behind its back", () => {
  withManager([
    "--load-balancer-sync-period=1s",
    "--node-status-update-frequency=300ms",
    "--load-balancer-design=endpoints",
    "--load-balancer-health-check-port=9879",
    "--load-balancer-health-check-path=/ready",
  ]);

  test("drift is repaired unless the Service is paused, and probes go to the given port and path", async () => {
    const { lb, ip } = await build("drifting");
    gce.answerProbes(({ vm, port, path }) => ({ healthy: vm === ALL[0] && port === 9879 && path === "/ready" }));
    onTestFinished(() => gce.answerProbes(undefined));
    expect(reached(OFFICE, ip)).toEqual([ALL[0]]);
    scene.drop("firewalls", `${lb}-ep4a-deny`);
    expect(reached(OFFICE, ip, "TCP/22")).not.toEqual([]);
    await shut(OFFICE, ip, 22);
    await warned("drifting", "LoadBalancerDriftRepaired", "-deny");
    await edit("drifting", { metadata: { annotations: { "gce-ccm.io/paused": "true" } }, spec: listed("TCP/81") });
    const { stdout } = await sandbox.runCli([
      "explain",
      "service/default/drifting",
      "-o",
      "json",
      `--kubeconfig=${sandbox.controlPlane.kubeconfig}`,
      "--load-balancer-health-check-port=9879",
      "--load-balancer-health-check-path=/ready",
    ]);
    expect(JSON.parse(stdout)).toMatchObject({ design: "endpoints", state: "paused", backends: 3 });
    expect(reached(OFFICE, ip)).toEqual([ALL[0]]);
    await scene.annotate("drifting", { "gce-ccm.io/paused": null });
    await open(OFFICE, ip, "TCP/81");
  });

  test("a Node in a new zone joins, is attached again when its VM is recreated, and takes its group when it goes", async () => {
    const { ip } = await build("growing");
    const { vm } = await joinNode("rig-node-d", 2);
    await eventually(() => expect(reached(OFFICE, ip)).toContain(vm.name));
    gce.recreateVm(vm);
    expect(reached(OFFICE, ip)).toEqual(ALL);
    await eventually(() => expect(reached(OFFICE, ip)).toContain(vm.name));
    await admin.delete(`${NODES}/${vm.name}`);
    await eventually(() =>
      expect(scene.resources().filter(({ selfLink }) => selfLink.includes(`/${vm.zone}/`))).toEqual([]),
    );
    expect(reached(OFFICE, ip)).toEqual(ALL);
  });

  test.for([
    ["is denied by Compute", "denied", {}],
    ["is being drained", "leaving", INTERNAL],
  ] as const)("a VM that %s goes on serving through changes of the traffic policy", async ([, name, type]) => {
    const { kubelet } = await joinNode(name, 2);
    onTestFinished(async () => {
      await Promise.all([remove(name), kubelet.silence()]);
      await admin.delete(`${NODES}/${name}`);
    });
    await scene.placePods(name, ALL[0]!, name);
    const { ip } = await build(name, LOCAL, type);
    await eventually(() => expect(reached(OFFICE, ip)).toEqual([name, ALL[0]].sort()));
    const end = always({ "it is reached": () => reached(OFFICE, ip).includes(name) });
    if (name === "leaving") {
      const taints = [{ key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" }];
      await admin.patch(`${NODES}/${name}`, { spec: { taints } });
    } else {
      const match = { method: "instances.get", name };
      onTestFinished(gce.inject({ match, fault: { kind: "error", status: 404 } }));
      onTestFinished(
        gce.inject({ match: ({ method }) => method.startsWith("instances."), fault: { kind: "omit", names: [name] } }),
      );
      await eventually(() => expect(gce.countCalls({ ...match, status: 404 })).toBeGreaterThan(1));
    }

    await change(name, { externalTrafficPolicy: "Cluster" });
    expect(reached(OFFICE, ip)).toEqual([name, ...ALL].sort());
    await change(name, LOCAL);
    expect(reached(OFFICE, ip)).toEqual([name, ALL[0]].sort());
    end();
  });

  /** A Local Service whose only Pod is on a Node of its own, which is being drained. */
  async function buildOnLeavingNode(name: string, vm: object) {
    const networkInterfaces = [{ subnetwork: outer!.selfLink }];
    const { kubelet } = await sandbox.join({ name, zone: gce.zones[2], tags: ["rig-node"], networkInterfaces, ...vm });
    onTestFinished(async () => {
      await Promise.all([remove(name), kubelet.silence()]);
      await admin.delete(`${NODES}/${name}`);
    });
    await scene.placePods(name, name);
    const { ip } = await build(name, LOCAL);
    await eventually(() => expect(reached(OFFICE, ip)).toEqual([name]));
    const taints = [{ key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" }];
    await admin.patch(`${NODES}/${name}`, { spec: { taints } });
    // The load balancers hear of a Node's change up to half a second later.
    await sleep(1000);
    return ip;
  }

  async function expectServingThroughBothPolicies(name: string, ip: string) {
    const end = always({ "it is reached": () => reached(OFFICE, ip).includes(name) });
    await change(name, { externalTrafficPolicy: "Cluster" });
    await change(name, LOCAL);
    end();
  }

  test("a drained VM that is the last of its subnetwork goes on serving through changes of the policy", async () => {
    const lone = gce.project.addSubnetwork({ name: "lone", region: gce.region, ipCidrRange: "10.30.0.0/20" });
    const name = "rig-node-lone";
    const ip = await buildOnLeavingNode(name, { networkInterfaces: [{ subnetwork: lone.selfLink }] });
    await expectServingThroughBothPolicies(name, ip);
  });

  test("the last backends go on serving through changes of the policy when no Node qualifies", async () => {
    const name = "rig-node-last";
    const ip = await buildOnLeavingNode(name, {});
    const exclude = (nodes: string[], value: string | null) => {
      const labels = { "node.kubernetes.io/exclude-from-external-load-balancers": value };
      return Promise.all(nodes.map((node) => admin.patch(`${NODES}/${node}`, { metadata: { labels } })));
    };
    onTestFinished(async () => void (await exclude(ALL, null)));
    await exclude(ALL, "true");
    await exclude([name], "true");
    await sleep(1000);
    await expectServingThroughBothPolicies(name, ip);
  });

  test("a drained VM that is the last with its tag goes on serving through changes of the policy and the IP", async () => {
    const name = "rare-node";
    const ip = await buildOnLeavingNode(name, { tags: ["rare"] });
    await expectServingThroughBothPolicies(name, ip);
    scene.reserve("user-rare", "203.0.113.77");
    await change(name, {}, { [ADDRESS]: "user-rare" });
    expect(reached(OFFICE, "203.0.113.77")).toEqual([name]);
  });

  test("a drained VM serves the new IP of a Service that becomes internal", async () => {
    const name = "rig-node-inward";
    await buildOnLeavingNode(name, {});
    await change(name, {}, INTERNAL);
    const [ip] = await ipsOf(name);
    expect(reached(OFFICE, ip)).toEqual([name]);
  });

  test("a drained VM with the only Pod serves after moves between the designs, and in a new target pool", async () => {
    const name = "rig-node-moved";
    const ip = await buildOnLeavingNode(name, {});
    for (const [spec, design] of [
      [{}, CLASSIC],
      [{ sessionAffinity: "ClientIP" }, CLASSIC],
      [{}, ENDPOINTS],
    ] as const) {
      await change(name, spec, design);
      expect(reached(OFFICE, ip)).toContain(name);
    }
  });

  test("a refused Service's deny rule is repaired", async () => {
    const { lb, ip } = await build("typo", {}, ENDPOINTS);
    await scene.annotate("typo", { [TIER]: "Gold" });
    await warned("typo", REFUSED, "Premium or Standard");
    scene.drop("firewalls", `${lb}-ep4a-deny`);
    await eventually(() => expect(reached(OFFICE, ip, "TCP/22")).toEqual([]));
  });
});

describe.concurrent("where it may not write firewall rules", () => {
  withManager(["--load-balancer-design=endpoints"], { "firewall-rules-management": "Disabled" });

  test.for(KINDS)(
    "an %s Service's rules forward only its ports, and those that it keeps never stop",
    async ([kind, type]) => {
      const name = `exact-${kind}`;
      const { lb, ip } = await build(name, listed("TCP/21", "TCP/443", "UDP/443"), type);
      const forwarded = () =>
        rulesOf(lb)
          .flatMap(({ IPProtocol, ports, portRange }) => (ports ?? [portRange]).map((port) => `${IPProtocol}/${port}`))
          .toSorted();
      const end = always({
        "port 21 is forwarded": () => forwarded().includes("TCP/21"),
        "SSH is closed": () => reached(OFFICE, ip, "TCP/22").length === 0,
      });
      const many = ["TCP/21", "TCP/23", "TCP/25", "TCP/27", "TCP/29", "TCP/31", "TCP/33", "UDP/443"];
      await change(name, listed(...many));
      expect(forwarded()).toEqual(many);
      await change(name, listed("TCP/21", "TCP/23"));
      expect(forwarded()).toEqual(["TCP/21", "TCP/23"]);
      end();
      expect(await ipsOf(name)).toEqual([ip]);
    },
  );

  test("source ranges of one family do not cost the other its IP", async () => {
    await build("ranged", DUAL, { [SUBNET]: "external" });
    const [ipv4, ipv6] = await ipsOf("ranged");
    await change("ranged", { loadBalancerSourceRanges: ["fd20:1::/32"] });
    await change("ranged", { loadBalancerSourceRanges: null });
    expect(await ipsOf("ranged")).toEqual([ipv4, ipv6]);
  });

  test("removing one of six ports leaves the others served", async () => {
    const kept = ["TCP/1", "TCP/3", "TCP/5", "TCP/7", "TCP/11"];
    const { lb } = await build("six-ports", listed(...kept, "TCP/9"));
    const end = always({ "port 1 is forwarded": () => rulesOf(lb).some(({ ports }) => ports?.includes("1")) });
    await change("six-ports", listed(...kept));
    end();
  });
});

describe("with --serve-gke-services", () => {
  withManager(["--serve-gke-services", "--load-balancer-sync-period=1s"]);
  const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

  test("GKE's Services wait while its controller runs, and are then built unless it has claimed them", async () => {
    const renewTime = new Date().toISOString().replace("Z", "000Z");
    await admin.create(LEASES, {
      metadata: { name: "ingress-gce-lock" },
      spec: { holderIdentity: "glbc", renewTime, leaseDurationSeconds: 15 },
    });
    const classOf = (name: string) => ({ loadBalancerClass: `networking.gke.io/l4-regional-${name}` });
    const theirs = await create("theirs", classOf("external-legacy"), { "gce-ccm.io/paused": "true" });
    await edit("theirs", { metadata: { finalizers: ["gke.networking.io/l4-netlb-v1"], annotations: null } });
    await warned("theirs", "GKEServiceNotServed", "holds its Lease");
    expect(scene.writesTo(theirs)).toEqual([]);
    const [rbs, internal, legacy, claimed] = await Promise.all([
      create("rbs", {}, { "cloud.google.com/l4-rbs": "enabled" }),
      create("internal", classOf("internal"), { [TYPE]: "External" }),
      create("legacy", classOf("external-legacy")),
      create("claimed", classOf("external")),
    ]);
    await warned("rbs", "GKEServiceNotServed", "holds its Lease");
    await edit("claimed", { metadata: { finalizers: ["gke.networking.io/l4-netlb-v3"] } });
    expect(scene.ownedBy(rbs)).toEqual([]);
    await admin.delete(`${LEASES}/ingress-gce-lock`);
    for (const name of ["rbs", "internal", "legacy"]) await open(OFFICE, await scene.ipOf(name));
    expect([rbs, internal].map((lb) => rulesOf(lb)[0].loadBalancingScheme)).toEqual(["EXTERNAL", "INTERNAL"]);
    expect([scene.rule(legacy).target !== undefined, scene.ownedBy(claimed)]).toEqual([true, []]);
    await edit("claimed", { metadata: { finalizers: null } });
  });
});

describe.concurrent("with the IAM roles of 0.1.0", () => {
  beforeAll(() => {
    gce.project.setPermissions(RELEASED_PERMISSIONS);
    return () => gce.project.setPermissions(SHIPPED_PERMISSIONS);
  });
  withManager();

  test("a Service that classic serves in part gets that, and any other a Warning", async () => {
    const [{ lb, ip }, mixed] = await Promise.all([
      build("fallen", DUAL),
      create("unbuilt", listed("TCP/80", "UDP/80")),
    ]);
    expect([scene.rule(lb).IPAddress, reached(OFFICE, ip)]).toEqual([ip, ALL]);
    await warned("fallen", "LoadBalancerDesignFallback", "IAM roles");
    await warned("unbuilt", REFUSED, "IAM roles");
    expect(scene.ownedBy(mixed)).toEqual([]);
  });

  test("a classic load balancer that cannot move goes on following its Service", async () => {
    const { ip } = await build("stuck");
    await edit("stuck", { metadata: { annotations: ENDPOINTS }, spec: listed("TCP/81") });
    await warned("stuck", "LoadBalancerDesignFallback", "IAM roles");
    await open(OFFICE, ip, "TCP/81");
  });
});

// This moves the VMs to another network, so it must come last.
describe("on a Shared VPC whose firewall rules can be read but not written", () => {
  const host = gce.addProject({ id: "host-project", network: "shared" });
  const six = host.addSubnetwork({
    name: "six",
    region: gce.region,
    ipCidrRange: "10.30.0.0/20",
    ipv6AccessType: "EXTERNAL",
  });
  beforeAll(() => {
    const nic = { network: host.link("global/networks/shared"), subnetwork: six.selfLink, stackType: "IPV4_IPV6" };
    for (const name of ALL) gce.updateVm(name, { networkInterfaces: [nic] });
    for (const verb of ["create", "update", "delete"]) host.deny(`compute.firewalls.${verb}`);
  });
  withManager(["--load-balancer-sync-period=1s"], {
    "network-project-id": host.id,
    "network-name": "shared",
    "node-tags": "rig-node",
  });

  test("a dual-stack Service with IPv4 ranges settles", async () => {
    const { lb } = await build("churning", { ...DUAL, ...from(OFFICE) });
    const reads = () => gce.calls.filter(({ method }) => method === "addresses.list").length;
    const [writesBefore, readsBefore] = [scene.writesTo(lb).length, reads()];
    await eventually(() => expect(reads()).toBeGreaterThan(readsBefore + 3));
    expect(
      scene
        .writesTo(lb)
        .slice(writesBefore)
        .filter((line) => !line.startsWith("firewalls")),
    ).toEqual([]);
  });
});
