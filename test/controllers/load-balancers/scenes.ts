import { BlockList, isIPv4 } from "node:net";
import { afterEach, expect } from "vitest";
import { loadBalancerName } from "../../../src/controllers/load-balancers/names.ts";
import type { GceSimulator } from "../../../sandbox/gce/simulator.ts";
import { newResource } from "../../../sandbox/gce/state/resource.ts";
import { eventually } from "../../support/eventually.ts";
import type { useSandbox } from "../../support/sandbox.ts";

export const ANY_DESIGN = [
  "--controllers=cloud-node-controller,service-lb-controller",
  "--gce-api-qps=2000",
  "--serve-gke-services=false",
];
export const BALANCING = [...ANY_DESIGN, "--load-balancer-design=classic"];
export const INTERNAL = { "networking.gke.io/load-balancer-type": "Internal" };
export const CLUSTER_ID = "0123456789abcdef";

const SERVICES = "/api/v1/namespaces/default/services";
const COLLECTIONS =
  /\/(forwardingRules|addresses|targetPools|backendServices|firewalls|httpHealthChecks|healthChecks|instanceGroups|networkEndpointGroups)$/;

const PRIVATE_SOURCES = ["10.1.2.3", "192.168.0.1"];
const SOURCES = [...PRIVATE_SOURCES, "192.0.2.1", "198.51.100.1", "198.51.100.200"];

/** Those of `SOURCES` that a Service lets in. */
function admittedBy({ metadata, spec }: any): string[] {
  const marks = metadata.annotations ?? {};
  const type = marks["networking.gke.io/load-balancer-type"] || marks["cloud.google.com/load-balancer-type"];
  const sources = /^\s*internal\s*$/i.test(type) ? PRIVATE_SOURCES : SOURCES;
  const annotated = marks["service.beta.kubernetes.io/load-balancer-source-ranges"] || "0.0.0.0/0";
  const ranges = new BlockList();
  for (const range of spec.loadBalancerSourceRanges?.length ? spec.loadBalancerSourceRanges : annotated.split(",")) {
    const [first, length] = range.trim().split("/");
    if (isIPv4(first) && Number(length) <= 32) ranges.addSubnet(first, Number(length));
  }
  return sources.filter((source) => ranges.check(source));
}

/** Fails a test if, after any write, a Service's port is reached from a source that the Service never admitted. */
function watchExposure(gce: GceSimulator) {
  const watched = new Map<string, { lb: string; latest: any; admitted: Set<string>; ports: Map<string, any> }>();
  const exposures = new Set<string>();
  const rules = gce.project.collection<any>(`regions/${gce.region}/forwardingRules`);

  gce.afterWrite(({ targetLink }) => {
    // A write to one load balancer's resources can open only its own IP, or one that its firewall rule names.
    const lb = /a[0-9a-f]{31}/.exec(targetLink)?.[0];
    const firewalls = gce
      .getProject(targetLink.split("/projects/")[1]!.split("/")[0]!)!
      .collection<any>("global/firewalls");
    const named = targetLink.includes("/firewalls/")
      ? firewalls.get(targetLink.split("/").at(-1)!)?.destinationRanges
      : [];
    const affected = lb && named ? [rules.get(lb)?.IPAddress, ...named] : undefined;
    const live = [...watched].flatMap(([name, each]) => {
      const { IPAddress: ip, loadBalancingScheme } = rules.get(each.lb) ?? {};
      if (!ip || (affected && !affected.includes(ip))) return [];
      // No public source can reach an internal rule, and trying them all is slow with hundreds of Services.
      return { ...each, name, ip, sources: loadBalancingScheme === "INTERNAL" ? PRIVATE_SOURCES : SOURCES };
    });
    for (const { name, ip, sources, admitted, ports } of live) {
      for (const source of sources.filter((each) => !admitted.has(each))) {
        for (const [key, port] of ports) {
          if (gce.reach({ source, ip, ...port }).length === 0) continue;
          // Services can share an IP, and the port may be the other's.
          if (live.some((other) => other.ip === ip && other.ports.has(key) && other.admitted.has(source))) continue;
          exposures.add(`${source} reached ${key} of Service ${name}`);
        }
      }
    }
  });
  afterEach(() => {
    const seen = [...exposures];
    exposures.clear();
    expect(seen).toEqual([]);
  });

  /** Called before the API server has the patch, so that the controller cannot be first. */
  function edited(name: string, { metadata, spec }: any) {
    const entry = watched.get(name);
    if (!entry) return;
    const { latest } = entry;
    const annotations =
      metadata?.annotations === null ? {} : { ...latest.metadata.annotations, ...metadata?.annotations };
    entry.latest = { metadata: { annotations }, spec: { ...latest.spec, ...spec } };
    if (entry.latest.spec.type !== "LoadBalancer") return;
    for (const source of admittedBy(entry.latest)) entry.admitted.add(source);
    for (const { protocol = "TCP", port } of entry.latest.spec.ports) {
      entry.ports.set(`${protocol} ${port}`, { protocol, port });
    }
  }

  return {
    edited,
    created(name: string, lb: string, latest: object) {
      watched.set(name, { lb, latest, admitted: new Set(), ports: new Map() });
      edited(name, {});
    },
    /** What a test opens by hand is not the controller's doing. */
    opened(firewall: string, loadBalancerSourceRanges: string[]) {
      const entry = [...watched.values()].find(({ lb }) => firewall.includes(lb));
      for (const source of admittedBy({ metadata: {}, spec: { loadBalancerSourceRanges } })) {
        entry?.admitted.add(source);
      }
    },
  };
}

const watchers = new WeakMap<GceSimulator, ReturnType<typeof watchExposure>>();
const watcherOf = (gce: GceSimulator) => watchers.get(gce) ?? watchers.set(gce, watchExposure(gce)).get(gce)!;

/** The steps that the load balancer scenarios share. */
export function scenes({ admin, gce, join, events }: Awaited<ReturnType<typeof useSandbox>>) {
  const watcher = watcherOf(gce);
  const service = (name: string) => admin.get<any>(`${SERVICES}/${name}`);
  /** Every load balancer resource of the main project. */
  const resources = (): any[] =>
    [...gce.project.collections].flatMap(([path, { items }]) => (COLLECTIONS.test(path) ? items : []));

  return {
    service,
    resources,
    resource: (collection: string, name: string) =>
      resources().find(({ selfLink }) => selfLink.endsWith(`/${collection}/${name}`)),
    setClusterId: () =>
      admin.create("/api/v1/namespaces/kube-system/configmaps", {
        metadata: { name: "ingress-uid" },
        data: { uid: CLUSTER_ID, "provider-uid": CLUSTER_ID },
      }),
    /** One in each zone, in turn. */
    joinNodes: (count: number) =>
      Promise.all(rigNodes(count).map((name, index) => join({ name, zone: gce.zones[index % 3], tags: ["rig-node"] }))),
    /** Returns the load balancer's name. */
    async create(name: string, spec = {}, annotations = {}) {
      const body = {
        metadata: { name, annotations },
        spec: { type: "LoadBalancer", ports: [{ name: "http", port: 80 }], ...spec },
      };
      const lb = loadBalancerName((await admin.create<any>(SERVICES, body)).metadata.uid);
      watcher.created(name, lb, body);
      return lb;
    },
    edit(name: string, patch: object) {
      watcher.edited(name, patch);
      return admin.merge<any>(`${SERVICES}/${name}`, patch);
    },
    /** Waits until each port reaches exactly these VMs from the sources that the Service admits, and none from others. */
    serves: (name: string, vms: readonly string[], timeout?: number) =>
      eventually(async () => {
        const current = await service(name);
        const ip = current.status.loadBalancer.ingress?.[0].ip;
        expect(ip, `the IP of ${name}`).toBeDefined();
        const admitted = admittedBy(current);
        for (const { protocol, port } of current.spec.ports) {
          for (const source of SOURCES) {
            expect(gce.reach({ source, ip, protocol, port }), `${source} to ${protocol} ${port} of ${name}`).toEqual(
              admitted.includes(source) ? vms.toSorted() : [],
            );
          }
        }
      }, timeout),
    /** Gives a function that ends the watch, and names the VMs that port 80 of these IPs reached after every write. */
    watchReach(...ips: string[]) {
      const reach = (ip: string) => gce.reach({ source: PRIVATE_SOURCES[0], ip, protocol: "TCP", port: 80 });
      let steady = reach(ips[0]);
      const check = () => {
        for (const reached of ips.map(reach)) steady = steady.filter((vm) => reached.includes(vm));
      };
      const stop = gce.afterWrite(check);
      return () => (stop(), check(), steady);
    },
    ipOf: (name: string): Promise<string> =>
      eventually(async () => (await service(name)).status.loadBalancer.ingress[0].ip),
    async remove(name: string) {
      await admin.delete(`${SERVICES}/${name}`);
      await eventually(async () => expect(await service(name)).toBeUndefined());
    },
    eventsOf: (name: string) => events(name, "Service"),
    /** `METHOD NAME` of each Compute write so far. */
    writes: () =>
      gce.calls
        .filter(({ write }) => write)
        .map(({ method, name, body }) => `${method} ${name ?? JSON.parse(body).name}`),
  };
}

export const LOCAL = { externalTrafficPolicy: "Local" };
export const ports = (numbers: number[], protocol = "TCP") => ({
  ports: numbers.map((port) => ({ name: `p${port}`, port, protocol })),
});

/** The names of the VMs that `joinNodes` makes. */
export const rigNodes = (count: number) => Array.from({ length: count }, (_, index) => `rig-node-000${index}`);

/**
 * `scenes`, with steps for editing Services and for changing their resources behind the controller's back.
 * Given `backends`, `build` and `change` end by checking that the Service's ports reach those VMs.
 */
export function editingScenes(sandbox: Awaited<ReturnType<typeof useSandbox>>, backends?: readonly string[]) {
  const scene = scenes(sandbox);
  const { gce, admin } = sandbox;
  const stored = (collection: string) =>
    gce.project.collection<any>(
      collection.includes("/")
        ? collection
        : `${/firewalls|Checks/.test(collection) ? "global" : `regions/${gce.region}`}/${collection}`,
    );
  const ensured = (events: any[]) => events.filter(({ reason }) => reason === "EnsuredLoadBalancer").length;
  /** Waits for the end of the pass that `action` causes. */
  async function settle<T>(name: string, action: () => Promise<T>) {
    const before = ensured(await scene.eventsOf(name));
    const result = await action();
    await sandbox.untilEvents(name, "Service", (events) => expect(ensured(events)).toBeGreaterThan(before));
    if (backends) await scene.serves(name, backends);
    return result;
  }

  return {
    ...scene,
    settle,
    async build(name: string, spec = {}, annotations = {}) {
      const lb = await settle(name, () => scene.create(name, spec, annotations));
      return { lb, ip: await scene.ipOf(name) };
    },
    /** Waits until the Nodes are backends. A Service that comes sooner gets a warning. */
    async warmUp() {
      await scene.create("warm-up");
      await scene.ipOf("warm-up");
      await scene.remove("warm-up");
    },
    change: (name: string, spec: object, annotations = {}) =>
      settle(name, () => scene.edit(name, { spec, metadata: { annotations } })),
    annotate: (name: string, annotations: object) => scene.edit(name, { metadata: { annotations } }),
    patchStatus: (name: string, patch: object) => admin.patch(`${SERVICES}/${name}/status`, patch),
    /** Adds a resource, or changes some of its fields. */
    put(collection: string, name: string, fields: object) {
      if ("sourceRanges" in fields) watcherOf(gce).opened(name, fields.sourceRanges as string[]);
      const items = stored(collection);
      return items.put({ ...(items.get(name) ?? newResource("resource", `${items.path}/${name}`)), ...fields });
    },
    drop: (collection: string, name: string) => stored(collection).delete(name),
    ownedBy: (lb: string) => scene.resources().filter(({ name }) => name.includes(lb)),
    writesTo: (lb: string) => scene.writes().flatMap((line) => (line.includes(lb) ? line.split(" ")[0] : [])),
    /** The names of the VMs in a pool, or in every group of that name. */
    members: (name: string): string[] =>
      scene
        .resources()
        .flatMap((resource) => (resource.name === name && resource.instances) || [])
        .map((link) => link.split("/").at(-1))
        .sort(),
    told: (name: string, reason: string, text = "") =>
      sandbox.untilEvents(name, "Service", (events) =>
        expect(events.map((event) => `${event.reason}: ${event.message}`)).toContainEqual(
          expect.toSatisfy(
            (line: string) => line.startsWith(`${reason}: `) && line.includes(text),
            `${reason} ${text}`,
          ),
        ),
      ),
  };
}
