import { expect } from "vitest";
import { loadBalancerName } from "../../../src/controllers/load-balancers/names.ts";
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
