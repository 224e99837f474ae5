import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { clusterScenes, KINDS, SOON_MS } from "./clusters.ts";
import { INTERNAL, ports } from "./scenes.ts";

const sandbox = await useSandbox({ apiServerArgs: ["--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112"] });
const { gce } = sandbox;
const scene = clusterScenes(sandbox);
const { addNodes, create, edit, ipOf, ownedBy, resource, serves, start, warned, watchReach } = scene;
await scene.setClusterId();

const WORKERS = ["worker-0", "worker-1"];
const NARROW = { loadBalancerSourceRanges: ["10.0.0.0/8"] };
const numbered = (count: number, name: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => name(index));
const reached = (ip: string, source = "10.1.2.3") => gce.reach({ source, ip, protocol: "TCP", port: 80 });
const addSubnet = (name, ipCidrRange, purpose?) =>
  gce.project.addSubnetwork({ name, region: gce.region, ipCidrRange, purpose });
const subnetOf = (lb) => resource("forwardingRules", lb).subnetwork.split("/").at(-1);

describe("IP families", () => {
  const UNSUPPORTED = /^IPFamilyNotSupported: /;
  const dual = (...ipFamilies: string[]) => ({ ipFamilyPolicy: "RequireDualStack", ipFamilies });
  beforeAll(() => addNodes(WORKERS).then(() => start()));
  afterAll(scene.reset);

  test.concurrent.for(KINDS)(
    "an IPv6-only %s Service gets a warning and no IPv4 load balancer",
    async ([kind, marks]) => {
      const name = `only-${kind}`;
      const lb = await create(name, { ipFamilies: ["IPv6"] }, marks);
      await warned(name, UNSUPPORTED);
      await scene.quiet(700);
      expect([ownedBy(lb), (await scene.service(name)).status.loadBalancer]).toEqual([[], {}]);
      await scene.remove(name);
    },
  );

  test.concurrent.for(KINDS)(
    "an %s Service is warned when it turns dual-stack, and goes on serving IPv4",
    async ([kind, marks]) => {
      const name = `turns-${kind}`;
      const { ip } = await scene.build(name, {}, marks);
      const steady = watchReach(ip);
      expect(scene.loggedWarnings(name)).not.toContain("IPFamilyNotSupported");
      await edit(name, { spec: dual("IPv4", "IPv6") });
      await warned(name, UNSUPPORTED);
      expect(steady()).toEqual(WORKERS);
    },
  );

  test.concurrent.for(KINDS)(
    "a dual-stack %s Service gets IPv4 with a warning, and keeps it on turning IPv6-only",
    async ([kind, marks]) => {
      const name = `dual-${kind}`;
      await create(name, dual("IPv6", "IPv4"), marks);
      await serves(name, WORKERS);
      await warned(name, UNSUPPORTED);
      const steady = watchReach(await ipOf(name));
      await edit(name, { spec: { ipFamilyPolicy: "SingleStack", ...NARROW } });
      await serves(name, WORKERS);
      await scene.quiet(700);
      expect(steady()).toEqual(WORKERS);
    },
  );
});

test("subnetworks for proxies, Private Service Connect and NAT do not make the choice of one ambiguous", async ({
  onTestFinished,
}) => {
  onTestFinished(scene.reset);
  addSubnet("a-proxies", "10.1.0.0/23", "REGIONAL_MANAGED_PROXY");
  addSubnet("a-published", "10.2.0.0/24", "PRIVATE_SERVICE_CONNECT");
  addSubnet("a-translated", "10.3.0.0/24", "PRIVATE_NAT");
  await addNodes(WORKERS);
  await start();
  const lb = await create("inner", {}, INTERNAL);
  await serves("inner", WORKERS);
  expect(subnetOf(lb)).toBe("subnet");
});

describe("among several subnetworks", () => {
  const SUBNET = "networking.gke.io/load-balancer-subnet";
  const OLD_SUBNET = "networking.gke.io/internal-load-balancer-subnet";
  beforeAll(async () => {
    addSubnet("proxies", "10.4.0.0/23", "REGIONAL_MANAGED_PROXY");
    addSubnet("front", "10.8.0.0/16");
    addSubnet("workers", "10.9.0.0/16", "PRIVATE");
    await addNodes(WORKERS, scene.inSubnet("workers"));
    await start();
  });
  afterAll(scene.reset);

  test.concurrent.for([
    ["no annotation", "workers", {}],
    ["load-balancer-subnet", "front", { [SUBNET]: "front" }],
    ["both annotations", "front", { [SUBNET]: "front", [OLD_SUBNET]: "subnet" }],
  ] as const)("an internal Service with %s gets its IP in %s", async ([given, subnet, marks]) => {
    const name = given.replace(" ", "-");
    const lb = await create(name, {}, { ...INTERNAL, ...marks });
    await serves(name, WORKERS);
    expect(subnetOf(lb)).toBe(subnet);
  });

  test.concurrent("an existing load balancer stays where it is when nothing names a subnetwork", async () => {
    const { lb, ip } = await scene.build("stays", {}, { ...INTERNAL, [OLD_SUBNET]: "front" });
    await edit("stays", { metadata: { annotations: { [OLD_SUBNET]: null } }, spec: ports([81]) });
    await serves("stays", WORKERS);
    expect([subnetOf(lb), await ipOf("stays")]).toEqual(["front", ip]);
  });

  test.concurrent.for([
    ["proxies", OLD_SUBNET],
    ["absent", SUBNET],
  ])(
    "a move to the subnetwork %s is refused before any write, and the Service goes on serving",
    async ([subnet, key]) => {
      const name = `to-${subnet}`;
      const { lb, ip } = await scene.build(name, {}, { ...INTERNAL, [OLD_SUBNET]: "front" });
      const [done, steady] = [scene.writesTo(lb), watchReach(ip)];
      await scene.annotate(name, { [key]: subnet });
      await warned(name, new RegExp(`^SyncLoadBalancerFailed: .*${subnet}`));
      expect([steady(), scene.writesTo(lb)]).toEqual([WORKERS, done]);
    },
  );
});

describe("sizes", () => {
  const TOO_MANY_TAGS = /^SyncLoadBalancerFailed: .*\b70\b/;
  const CONFIGURED = { "subnetwork-name": "subnet" };
  afterEach(scene.reset);

  test("an internal Service is warned from its 251st Node on, though no zone has that many", async () => {
    await Promise.all(
      [0, 1].map((zone) =>
        addNodes(
          numbered(125, (index) => `worker-${zone}x${index}`),
          { zone: gce.zones[zone] },
        ),
      ),
    );
    await start(CONFIGURED);
    const [outer, inner] = await Promise.all(KINDS.map(([kind, marks]) => scene.build(kind, {}, marks)));
    expect(reached(inner.ip)).toHaveLength(250);
    expect(scene.loggedWarnings("internal")).not.toContain("TooManyBackends");

    await addNodes(["worker-last"]);
    await warned("internal", /^TooManyBackends: .*\b250\b/);
    await eventually(() => expect([reached(outer.ip).length, reached(inner.ip).length]).toEqual([251, 250]));
    expect(scene.loggedWarnings("external")).not.toContain("TooManyBackends");
  });

  test("with 70 tags a Service is built; with 71 a new one is refused, and the first still serves and narrows", async () => {
    const names = numbered(70, (index) => `pool${index}-vm`).sort();
    await addNodes(names);
    await start(CONFIGURED);
    const { ip } = await scene.build("live");
    await serves("live", names);
    const steady = watchReach(ip);

    await addNodes(["extra-vm"]);
    await warned("live", /\b70\b/);
    for (const [kind, marks] of KINDS) {
      const lb = await create(kind, {}, marks);
      await warned(kind, TOO_MANY_TAGS);
      expect(scene.writesTo(lb)).toEqual([]);
    }
    await edit("live", { spec: NARROW });
    await eventually(() => expect(reached(ip, "192.0.2.1")).toEqual([]), SOON_MS);
    expect(steady()).toEqual(names);
  });

  test("71 node-tags in gce.conf are refused before any write", async () => {
    await addNodes(WORKERS);
    await start({ "node-tags": ["worker", ...numbered(70, (index) => `tag${index}`)] });
    await create("outer");
    await warned("outer", TOO_MANY_TAGS);
    expect(scene.writes()).toEqual([]);
  });
});

test("the simulator understood every call", () => expect(gce.rejected).toEqual([]));
