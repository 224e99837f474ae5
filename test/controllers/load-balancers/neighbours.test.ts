import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { newResource } from "../../../sandbox/gce/state/resource.ts";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { nodeManifest } from "../../../sandbox/kube/node-manifest.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { SHIPPED_PERMISSIONS } from "../../support/shipped.ts";
import { FLAGS as ROUTING, scenes as routeScenes } from "../routes/scenes.ts";
import { clusterScenes, KINDS, SOON_MS } from "./clusters.ts";
import { CLUSTER_ID, INTERNAL, ports } from "./scenes.ts";

const [sandbox, cloneSandbox] = await Promise.all([useSandbox(), useSandbox()]);
const { admin, gce } = sandbox;
const [scene, clone] = [sandbox, cloneSandbox].map(clusterScenes);
const { addNodes, build, create, edit, ipOf, put, remove, resource, serves, service, start, warned } = scene;
await Promise.all([scene.setClusterId(), clone.setClusterId()]);

const WORKERS = ["worker-0", "worker-1"];
const reached = (ip: string) => gce.reach({ source: "10.1.2.3", ip, protocol: "TCP", port: 80 });
const describing = (name: string) => `{"kubernetes.io/service-name":"default/${name}"}`;

describe("the user's address that has the forwarding rule's name", () => {
  const INSIDE = { addressType: "INTERNAL", subnetwork: gce.project.link(`regions/${gce.region}/subnetworks/subnet`) };
  const reserve = (lb, address, fields = {}) =>
    put("addresses", lb, { address, addressType: "EXTERNAL", networkTier: "PREMIUM", ...fields });
  beforeAll(() => addNodes(WORKERS).then(() => start()));
  afterAll(scene.reset);

  test.concurrent.for([
    ["external", "the rule's", undefined, {}],
    ["internal", "the rule's", undefined, { ...INSIDE, description: "Kept for DNS" }],
    ["external", "another", "203.0.113.1", { description: describing("someone-else") }],
    ["internal", "another", "10.128.9.1", INSIDE],
  ] as const)(
    "an %s one with %s IP outlives a port edit, which keeps the IP, and the Service",
    async ([kind, , other, fields]) => {
      const name = `${kind}-${other ? "beside" : "promoted"}`;
      const { lb, ip } = await build(name, {}, kind === "internal" ? INTERNAL : {});
      const address = reserve(lb, other ?? ip, fields);
      await scene.change(name, ports([81]));
      await serves(name, WORKERS);
      expect([await ipOf(name), resource("addresses", lb)]).toEqual([ip, address]);
      await remove(name);
      const left = scene.resources().filter((each) => each.name.includes(lb) || each.address === ip);
      expect(left).toEqual([address]);
    },
  );

  test.concurrent.for([
    ["IP", "203.0.113.2"],
    ["name", "203.0.113.3"],
  ])("a Service can ask for it by %s, and it stays when the Service changes type", async ([how, ip]) => {
    const name = `by-${how.toLowerCase()}`;
    const lb = await create(name, { type: "ClusterIP" });
    const address = reserve(lb, ip);
    const annotations = how === "name" ? { "networking.gke.io/load-balancer-ip-addresses": lb } : {};
    await edit(name, {
      metadata: { annotations },
      spec: { type: "LoadBalancer", loadBalancerIP: how === "IP" ? ip : null },
    });
    await serves(name, WORKERS);
    expect(await ipOf(name)).toBe(ip);
    await edit(name, { spec: { type: "ClusterIP" } });
    await eventually(async () => expect((await service(name)).metadata.finalizers).toBeUndefined());
    expect(scene.ownedBy(lb)).toEqual([address]);
  });

  test("doctor leaves it out of an orphaned load balancer, but lists one that we reserved", async () => {
    const [theirs, ours] = await Promise.all([build("theirs"), build("ours")]);
    await scene.stop();
    reserve(theirs.lb, theirs.ip);
    reserve(ours.lb, ours.ip, { description: describing("ours") });
    for (const name of ["theirs", "ours"]) {
      await edit(name, { metadata: { finalizers: null } }).then(() => remove(name));
    }
    const { stdout } = await sandbox.runCli([
      "doctor",
      "-o",
      "json",
      "--controllers=service",
      `--cloud-config=${sandbox.cloudConfig}`,
      `--kubeconfig=${sandbox.controlPlane.kubeconfig}`,
    ]);
    const orphans = JSON.stringify(JSON.parse(stdout).filter(({ check }) => check === "orphans"));
    expect(orphans).toContain(`forwarding-rules delete ${theirs.lb}`);
    expect(orphans.match(/(?<=addresses(\/| delete ))\w+/g)).toEqual([ours.lb, ours.lb]);
  });
});

describe("with a project-id that names a sibling project with the same VM names", () => {
  const sibling = gce.addProject({ id: "sibling" });
  const SERVICES = ["live", "live-internal", "deleted", "retyped"];
  const marksOf = async (name) => {
    const current = await service(name);
    return { finalizers: current?.metadata.finalizers, status: current?.status.loadBalancer };
  };
  const before = new Map<string, object>();

  beforeAll(async () => {
    const routed = routeScenes(sandbox);
    for (const [index, name] of WORKERS.entries()) await routed.addNode(name, [`10.64.${index}.0/24`]);
    for (const name of ["joining-0", "joining-1"]) gce.addVm({ name });
    for (const { name } of gce.listVms()) {
      gce.updateVm(name, { tags: ["worker"] });
      gce.addVm({ name, project: sibling.id, tags: ["worker"] });
    }
    // The sibling's own cluster has the same name and pod range.
    routeScenes(sandbox, sibling).seed("10.64.9.0/24", "", {
      nextHopInstance: sibling.link(`zones/${sibling.defaultZone}/instances/worker-0`),
    });
    await start({ "node-tags": "worker" });
    await Promise.all(SERVICES.map((name) => build(name, {}, name.endsWith("internal") ? INTERNAL : {})));
    await scene.stop();
    for (const name of SERVICES) before.set(name, await marksOf(name));

    await admin.delete("/api/v1/namespaces/default/services/deleted");
    await edit("retyped", { spec: { type: "ClusterIP" } });
    await create("new");
    await admin.create(NODES, nodeManifest({ name: "joining-0" }));
    gce.clearCalls();
    await start({ "project-id": sibling.id, "node-tags": "worker" }, [
      ...ROUTING,
      "--controllers=cloud-node,service,route",
    ]);
    await admin.create(NODES, nodeManifest({ name: "joining-1" }));
  });
  afterAll(scene.reset);

  test.concurrent.for(["live", "live-internal", "deleted"])(
    "the Service %s keeps its IP and finalizers, and is told of the key",
    async (name) => {
      await warned(name, /project-id/);
      expect(await marksOf(name)).toEqual(before.get(name));
      expect((await scene.eventsOf(name)).map(({ reason }) => reason)).not.toContain("DeletedLoadBalancer");
    },
  );

  test.concurrent("a Service that changed type keeps its finalizers, and a new one gets no IP", async () => {
    for (const name of ["retyped", "new"]) await warned(name, /project-id/);
    expect((await marksOf("retyped")).finalizers).toHaveLength(2);
    expect((await marksOf("new")).status).toEqual({});
  });

  test.concurrent.for(["joining-0", "joining-1"])(
    "the Node %s is not matched by its name, and is told of the key",
    async (name) => {
      await warned(name, /project-id/, "Node");
      const { spec } = await sandbox.node(name);
      expect([spec.providerID, spec.taints.length]).toEqual([undefined, 1]);
    },
  );

  test("nothing is written in either project, not even a route", async () => {
    await scene.quiet(700);
    expect(gce.calls.filter(({ write }) => write).map(({ method, project }) => `${method} ${project}`)).toEqual([]);
  });

  test("once the key is corrected, the deletions finish and leave nothing, and the other Services serve", async () => {
    await scene.stop();
    await start({ "node-tags": "worker" });
    for (const name of ["live", "live-internal", "new"]) await serves(name, ["joining-0", "joining-1", ...WORKERS]);
    await eventually(async () => {
      expect(await service("deleted")).toBeUndefined();
      expect(scene.resources().filter(({ description }) => /default\/(deleted|retyped)/.test(description))).toEqual([]);
    }, SOON_MS);
    expect(await marksOf("live")).toEqual(before.get("live"));
  });
});

describe("with a cloned cluster that has the same ingress-uid", () => {
  const DRIFTING = ["--load-balancer-sync-period=300ms"];
  const CONFLICT = /^LoadBalancerConflict: /;
  const SEVERAL_CHECKS_MS = 1500;
  afterEach(() => Promise.all([scene.reset(), clone.reset()]));

  /** A Service `web` in each cluster, over one Compute project. Gives their IPs. */
  async function buildInBoth(marks: object, vm: object) {
    await addNodes(WORKERS);
    const { providerId } = gce.addVm({ name: "twin-0", ...vm });
    await cloneSandbox.admin.create(
      NODES,
      nodeManifest({ name: "twin-0", externalCloudProvider: false, providerID: providerId }),
    );
    await Promise.all([
      start({}, DRIFTING),
      clone.start({ "api-endpoint": gce.apiEndpoint }, DRIFTING, { env: gce.env }),
    ]);
    await Promise.all([scene, clone].map((each) => each.create("web", {}, marks)));
    await eventually(async () => {
      const warnings = await Promise.all([scene, clone].map((each) => each.warningsOf("web")));
      expect(warnings.flat()).toContainEqual(expect.stringMatching(CONFLICT));
    }, SOON_MS);
    await scene.quiet(SEVERAL_CHECKS_MS);
    return Promise.all([scene, clone].map((each) => each.ipOf("web")));
  }

  test.for([
    ["the same zone", gce.zones[0]],
    ["another zone", gce.zones[1]],
  ])(
    "a fight over the groups, with the clone's Node in %s, is reported and ends with both served",
    async ([, zone]) => {
      const [ours, theirs] = await buildInBoth(INTERNAL, { zone, tags: ["twin"] });
      expect([reached(ours), reached(theirs)]).toEqual([WORKERS, ["twin-0"]]);
    },
  );

  test("a fight over a shared firewall rule's tags is reported, and ends with both clusters' probes let in", async () => {
    const [ours, theirs] = await buildInBoth({}, { tags: ["twin"] });
    expect([reached(ours), reached(theirs)]).toEqual([WORKERS, ["twin-0"]]);
    expect(resource("firewalls", `k8s-${CLUSTER_ID}-node-http-hc`).targetTags.toSorted()).toEqual(["twin", "worker"]);
  });

  test("a fight over a pool is reported, and the other's member is then left in", async () => {
    await addNodes(WORKERS);
    await start({}, DRIFTING);
    const { lb, ip } = await build("web");
    const steady = scene.watchReach(ip);
    // A clone from a backup has the same Service UIDs, which no API server can be asked for, so its part is played here.
    const twin = gce.addVm({ name: "twin-0", tags: ["worker"] }).instance.selfLink;
    const rival = setInterval(() => {
      const { instances } = resource("targetPools", lb);
      if (!instances.includes(twin)) put("targetPools", lb, { instances: [...instances, twin] });
    }, 200);
    onTestFinished(() => clearInterval(rival));
    await warned("web", CONFLICT);
    await scene.quiet(SEVERAL_CHECKS_MS);
    clearInterval(rival);

    await addNodes(["worker-2"]);
    await serves("web", ["twin-0", ...WORKERS, "worker-2"]);
    expect(steady()).toEqual(WORKERS);
  });
});

describe("with narrow rights", () => {
  const ID_MAP = "/api/v1/namespaces/kube-system/configmaps/ingress-uid";
  const WITHOUT_GET = [
    { apiGroups: [""], resources: ["nodes", "events", "services/status", "nodes/status"], verbs: ["*"] },
    { apiGroups: [""], resources: ["services"], verbs: ["list", "watch"] },
    { apiGroups: [""], resources: ["configmaps"], verbs: ["list", "watch", "create"] },
  ];
  afterEach(scene.reset);

  test.for(["read", "recorded"])(
    "under a role that may list ConfigMaps but not get them, the cluster ID is %s",
    async (how) => {
      if (how === "recorded") await admin.delete(ID_MAP);
      await addNodes(WORKERS);
      await start({}, [], { rules: WITHOUT_GET });
      await create("web");
      await serves("web", WORKERS);
      const { uid } = (await admin.get<any>(ID_MAP)).data;
      expect(uid === CLUSTER_ID).toBe(how === "read");
      expect(resource("httpHealthChecks", `k8s-${uid}-node`)).toBeDefined();
    },
  );

  test("with no firewall rights in the host project, events give the commands that make a Service work, and clear up", async () => {
    const permissions = SHIPPED_PERMISSIONS.filter((each) => !/\.firewalls\.|\.updatePolicy$/.test(each));
    const host = gce.addProject({ id: "host-project", network: "shared", permissions });
    const rules = host.collection<any>("global/firewalls");
    /** The options of the commands so far that begin with these words. */
    const commands = (name: string, words: string) =>
      eventually(async () => {
        const found = (await scene.eventsOf(name)).filter(
          ({ reason, message }) =>
            reason === "LoadBalancerManualChange" && new RegExp(`firewall-rules ${words}`).test(message),
        );
        expect(found, words).not.toEqual([]);
        return found.map(({ message }) =>
          Object.fromEntries([...message.matchAll(/--([-a-z]+) ([^\s`]+)/g)].map(([, key, value]) => [key, value])),
        );
      }, SOON_MS);
    await addNodes(WORKERS, scene.inSubnet("subnet", host));
    await start({ "network-project-id": host.id, "network-name": "shared" });

    await Promise.all(
      KINDS.map(async ([kind, marks]) => {
        const lb = await create(kind, { loadBalancerSourceRanges: ["10.0.0.0/8"] }, marks);
        await serves(kind, []);
        await commands(kind, "create k8s-\\w+-node(-http)?-hc .*--allow tcp:10256");
        const [options] = await commands(kind, `create k8s-fw-${lb} `);
        const [IPProtocol, port] = options.allow.split(":");
        expect(options.project).toBe(host.id);
        rules.put({
          ...newResource("firewall", `${rules.path}/k8s-fw-${lb}`),
          network: host.link(`global/networks/${options.network}`),
          allowed: [{ IPProtocol, ports: [port] }],
          sourceRanges: options["source-ranges"].split(","),
          destinationRanges: options["destination-ranges"].split(","),
          targetTags: options["target-tags"].split(","),
        });
        await serves(kind, WORKERS);

        await edit(kind, { spec: { loadBalancerSourceRanges: ["10.1.0.0/16"] } });
        await commands(kind, `\\w+ k8s-fw-${lb} .*--source-ranges 10.1.0.0/16`);
        await remove(kind);
        await commands(kind, `delete k8s-fw-${lb} --project host-project`);
      }),
    );
    expect(scene.resources()).toEqual([]);
  });
});

test("the simulator understood every call", () => expect(gce.rejected).toEqual([]));
