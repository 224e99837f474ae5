import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import released from "../../fixtures/released.json" with { type: "json" };
import { SHIPPED_PERMISSIONS } from "../../support/shipped.ts";
import { CLASSIC, DESIGN, DUAL, endpointScenes, ENDPOINTS, listed, OFFICE6, OUTSIDER6 } from "./endpoint-scenes.ts";
import { ADDRESS, BRANCH, from, KINDS, OFFICE, REFUSED, TIER, TYPE } from "./guards.ts";
import { ANY_DESIGN, INTERNAL, LOCAL } from "./scenes.ts";

const sandbox = await useSandbox({ apiServerArgs: ["--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112"] });
const { gce, admin } = sandbox;
const scene = endpointScenes(sandbox);
const { always, build, change, create, edit, ipsOf, open, reached, remove, rulesOf, shut, warned } = scene;
const ALL = ["rig-node-a", "rig-node-b", "rig-node-c"];
const RELEASED_PERMISSIONS = ["cluster", "network", "load-balancers"].flatMap((role) => released.roles[role]);
const SUBNET = "networking.gke.io/load-balancer-subnet";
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
});

describe("with changes behind its back", () => {
  withManager([
    "--load-balancer-sync-period=1s",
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
});
