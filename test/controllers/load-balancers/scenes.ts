import { expect } from "vitest";
import { loadBalancerName } from "../../../src/controllers/load-balancers/names.ts";
import { newResource } from "../../../src/sandbox/gce/state/resource.ts";
import { eventually } from "../../support/eventually.ts";
import type { useSandbox } from "../../support/sandbox.ts";

export const BALANCING = ["--controllers=cloud-node-controller,service-lb-controller", "--gce-api-qps=2000"];
export const INTERNAL = { "networking.gke.io/load-balancer-type": "Internal" };
export const CLUSTER_ID = "0123456789abcdef";

const SERVICES = "/api/v1/namespaces/default/services";
const COLLECTIONS =
  /\/(forwardingRules|addresses|targetPools|backendServices|firewalls|httpHealthChecks|healthChecks|instanceGroups)$/;

/** The steps that the load balancer scenarios share. */
export function scenes({ admin, gce, join, events }: Awaited<ReturnType<typeof useSandbox>>) {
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
      Promise.all(
        Array.from({ length: count }, (_, index) =>
          join({ name: `rig-node-000${index}`, zone: gce.zones[index % 3], tags: ["rig-node"] }),
        ),
      ),
    /** Returns the load balancer's name. */
    async create(name: string, spec = {}, annotations = {}) {
      const body = {
        metadata: { name, annotations },
        spec: { type: "LoadBalancer", ports: [{ name: "http", port: 80 }], ...spec },
      };
      return loadBalancerName((await admin.create<any>(SERVICES, body)).metadata.uid);
    },
    edit: (name: string, patch: object) => admin.merge<any>(`${SERVICES}/${name}`, patch),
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

/** `scenes`, with steps for editing Services and for changing their resources behind the controller's back. */
export function editingScenes(sandbox: Awaited<ReturnType<typeof useSandbox>>) {
  const scene = scenes(sandbox);
  const { gce, admin } = sandbox;
  const stored = (collection: string) =>
    gce.project.collection<any>(
      collection.includes("/")
        ? collection
        : `${/firewalls|Checks/.test(collection) ? "global" : `regions/${gce.region}`}/${collection}`,
    );
  const ensured = async (name: string) =>
    (await scene.eventsOf(name)).filter(({ reason }) => reason === "EnsuredLoadBalancer").length;
  /** Waits for the end of the pass that `action` causes. */
  async function settle<T>(name: string, action: () => Promise<T>) {
    const before = await ensured(name);
    const result = await action();
    await eventually(async () => expect(await ensured(name)).toBeGreaterThan(before));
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
      eventually(async () =>
        expect((await scene.eventsOf(name)).map((event) => `${event.reason}: ${event.message}`)).toContainEqual(
          expect.toSatisfy(
            (line: string) => line.startsWith(`${reason}: `) && line.includes(text),
            `${reason} ${text}`,
          ),
        ),
      ),
  };
}
