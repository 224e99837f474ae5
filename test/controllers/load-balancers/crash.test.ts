import { expect, test, vi } from "vitest";
import { useSandbox } from "../../support/sandbox.ts";
import { BALANCING, CLUSTER_ID, INTERNAL, rigNodes, scenes } from "./scenes.ts";

const sandbox = await useSandbox();
const { gce, admin } = sandbox;
const { create, edit, resource, resources, ...scene } = scenes(sandbox);
await Promise.all([scene.setClusterId(), scene.joinNodes(1)]);

const TYPE = "networking.gke.io/load-balancer-type";
const RANGES = ["10.0.0.0/8", "198.51.100.0/24"];
const NARROWER = ["10.0.0.0/8", "198.51.100.0/25"];
const QUIET_MS = 60;
const MAX_LIVES = 40;
const FOR_EVER = new Promise(() => {});

const EDITS = {
  ports: { ports: [{ name: "http", port: 81 }], loadBalancerSourceRanges: NARROWER },
  protocol: { ports: [{ name: "http", port: 80, protocol: "UDP" }] },
  affinity: { sessionAffinity: "ClientIP" },
  local: { externalTrafficPolicy: "Local" },
  cluster: { externalTrafficPolicy: "Cluster" },
  kind: {},
};
const subjects = [false, true].flatMap((internal) =>
  Object.entries(EDITS).map(([change, patch]) => ({
    name: `${internal ? "internal" : "external"}-${change}`,
    internal,
    change,
    patch,
    balancer: "",
    ranges: RANGES,
    /** Every IP that its address, rule or status has had. */
    ips: new Set<string>(),
  })),
);

const services = async () =>
  new Map(
    (await admin.list<any>("/api/v1/namespaces/default/services")).map((each) => [each.metadata.name, each] as const),
  );
const statusIp = (service) => service?.status.loadBalancer.ingress?.[0].ip;
const tail = (link: string) => link.split("/").slice(-2).join("/");
const present = () => resources().map(({ selfLink }) => tail(selfLink));

const unguarded: string[] = [];
gce.before({
  match: { method: "forwardingRules.insert" },
  run({ body }) {
    const { name, IPAddress } = JSON.parse(body);
    const firewall = resource("firewalls", `k8s-fw-${name}`);
    const { ranges, name: service } = subjects.find(({ balancer }) => balancer === name)!;
    if (`${firewall?.sourceRanges} to ${firewall?.destinationRanges}` !== `${ranges} to ${IPAddress}`) {
      unguarded.push(service);
    }
  },
});

/**
 * In each life, every Service and every shared resource gets one write. It is carried out but never
 * answered, and the process is killed. Returns the methods of those writes, by resource owner.
 */
async function crashAfterEachWrite(check: () => Promise<void>) {
  const carriedOut = new Map<string, string[]>();
  for (let life = 0; life < MAX_LIVES; life++) {
    const owners = new Set<string>();
    const removers = [
      gce.before({
        match: { write: true },
        run({ method, name, body }) {
          const target = name ?? JSON.parse(body).name;
          const owner = subjects.find(({ balancer }) => target.includes(balancer))?.name ?? target;
          if (owners.has(owner)) return FOR_EVER;
          owners.add(owner);
          carriedOut.set(owner, [...(carriedOut.get(owner) ?? []), method]);
          return undefined;
        },
      }),
      gce.before({ match: { write: true }, at: "reply", run: () => FOR_EVER }),
    ];
    const manager = await sandbox.startManager([...BALANCING, "--leader-elect=false"]);
    try {
      await vi.waitFor(
        () => (owners.size > 0 ? expect(Date.now() - gce.calls.at(-1)!.time).toBeGreaterThan(QUIET_MS) : check()),
        { timeout: 30_000, interval: 50 },
      );
    } finally {
      await manager.stop("SIGKILL");
      for (const remove of removers) remove();
    }

    const now = await services();
    for (const { name, balancer, ips } of subjects) {
      const [address, rule] = [resource("addresses", balancer), resource("forwardingRules", balancer)];
      for (const ip of [address?.address, rule?.IPAddress, statusIp(now.get(name))]) if (ip) ips.add(ip);
      // A teardown closes first, by deleting the firewall rule.
      if (rule && !now.get(name).metadata.deletionTimestamp) {
        expect(resource("firewalls", `k8s-fw-${balancer}`)?.targetTags, name).toEqual(["rig-node"]);
      }
      if (!now.has(name)) expect(present().filter((path) => path.includes(balancer))).toEqual([]);
    }
    expect(unguarded).toEqual([]);
    expect(gce.rejected).toEqual([]);
    if (owners.size === 0) return carriedOut;
  }
  throw new Error(`Still writing after ${MAX_LIVES} restarts`);
}

const expectServing = () => Promise.all(subjects.map(({ name }) => scene.serves(name, rigNodes(1))));

/** Each Service has what its spec asks for, and nothing else exists. */
async function expectBuilt() {
  const now = await services();
  const expected = new Set<string>();
  for (const { name, balancer, ranges } of subjects) {
    const { metadata, spec } = now.get(name);
    const internal = metadata.annotations?.[TYPE] === "Internal";
    const local = spec.externalTrafficPolicy === "Local";
    const [{ port, protocol }] = spec.ports;
    const checkName = local ? balancer : `k8s-${CLUSTER_ID}-node`;
    const check = `${internal ? "healthChecks" : "httpHealthChecks"}/${checkName}`;
    const probes = internal ? `${checkName}-hc` : `${local ? "k8s-" : ""}${checkName}-http-hc`;
    const backends = internal ? "backendServices" : "targetPools";
    const own = [`forwardingRules/${balancer}`, `${backends}/${balancer}`, `firewalls/k8s-fw-${balancer}`];
    for (const path of [...own, check, `firewalls/${probes}`]) expected.add(path);

    expect(metadata.finalizers, name).toHaveLength(2);
    expect(resource("forwardingRules", balancer), name).toMatchObject({
      IPAddress: statusIp(now.get(name)),
      IPProtocol: protocol,
      ...(internal ? { ports: [`${port}`] } : { portRange: `${port}-${port}` }),
    });
    expect(resource("firewalls", `k8s-fw-${balancer}`), name).toMatchObject({
      sourceRanges: ranges,
      allowed: [{ IPProtocol: protocol.toLowerCase(), ports: [`${port}`] }],
    });
    const backend = resource(backends, balancer);
    expect(backend.sessionAffinity, name).toBe(spec.sessionAffinity === "ClientIP" ? "CLIENT_IP" : "NONE");
    expect(backend.healthChecks.map(tail), name).toEqual([check]);
    expect(backend.instances ?? backend.backends, name).toHaveLength(1);
  }
  expect(present().sort()).toEqual([...expected, `instanceGroups/k8s-ig--${CLUSTER_ID}`].sort());
  expect(resource("instanceGroups", `k8s-ig--${CLUSTER_ID}`).instances).toHaveLength(1);
}

test("killed after each write of a creation, it keeps the first IP it got and leaks nothing", async () => {
  for (const subject of subjects) {
    const externalTrafficPolicy = subject.change === "cluster" ? "Local" : "Cluster";
    const spec = { loadBalancerSourceRanges: RANGES, externalTrafficPolicy };
    subject.balancer = await create(subject.name, spec, subject.internal ? INTERNAL : {});
  }
  const written = await crashAfterEachWrite(expectBuilt);
  await expectServing();
  for (const { name, ips } of subjects) {
    expect(ips.size, name).toBe(1);
    expect(written.get(name)?.slice(-2), name).toEqual(["forwardingRules.insert", "addresses.delete"]);
  }
});

test("killed after each write of an edit, it keeps the IP unless the kind changes, and leaks nothing", async () => {
  for (const subject of subjects) {
    const { name, change, internal, patch } = subject;
    const annotations = change === "kind" ? { [TYPE]: internal ? null : "Internal" } : {};
    if (change === "ports") subject.ranges = NARROWER;
    await edit(name, { metadata: { annotations }, spec: patch });
  }
  const written = await crashAfterEachWrite(expectBuilt);
  await expectServing();
  for (const { name, change, ips } of subjects) {
    expect(ips.size, name).toBe(change === "kind" ? 2 : 1);
    const recreated = ["ports", "protocol", "kind"].includes(change) || name === "external-affinity";
    expect(written.get(name)?.includes("forwardingRules.delete"), name).toBe(recreated);
  }
});

test("killed after each write of a deletion, it holds each Service until nothing is left", async () => {
  for (const { name } of subjects) await admin.delete(`/api/v1/namespaces/default/services/${name}`);
  const written = await crashAfterEachWrite(async () => {
    const now = await services();
    expect(subjects.filter(({ name }) => now.has(name))).toEqual([]);
  });
  expect(present()).toEqual([]);
  for (const { name } of subjects) {
    expect(written.get(name)?.slice(0, 2), name).toEqual(["firewalls.delete", "forwardingRules.delete"]);
  }
});
