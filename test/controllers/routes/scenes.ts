import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { newResource } from "../../../sandbox/gce/state/resource.ts";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { nodeManifest } from "../../../sandbox/kube/node-manifest.ts";
import { eventually } from "../../support/eventually.ts";
import type { useSandbox } from "../../support/sandbox.ts";

export const FLAGS = [
  "--controllers=node-route-controller",
  "--allocate-node-cidrs=true",
  "--configure-cloud-routes=true",
  "--cluster-name=blue",
  "--cluster-cidr=10.64.0.0/10,fd00:10::/48",
];
export const WRITES = { method: ["routes.insert", "routes.delete"] };
export const ROUTED = { type: "NetworkUnavailable", status: "False", reason: "RouteCreated" };
export const UNROUTED = { type: "NetworkUnavailable", status: "True", reason: "NoRouteCreated" };

/** `project` holds the network. */
export function scenes(sandbox: Awaited<ReturnType<typeof useSandbox>>, project = sandbox.gce.project) {
  const { admin, gce } = sandbox;
  const routes = project.collection<any>("global/routes");
  const linkOf = (vm: string) => gce.project.link(`zones/${gce.project.defaultZone}/instances/${vm}`);
  const condition = async (name: string) =>
    (await sandbox.node(name)).status.conditions.find(({ type }) => type === "NetworkUnavailable");

  return {
    routes,
    condition,
    /** An initialised Node, and a VM named by its first label. Gives upstream's name for its route. */
    async addNode(name: string, podCIDRs: string[], { conditions = [], networkInterfaces, ...options }: any = {}) {
      const vm = gce.addVm({ name: name.split(".")[0]!, zone: gce.project.defaultZone, networkInterfaces });
      const node = nodeManifest({ name, externalCloudProvider: false, providerID: vm.providerId, ...options });
      Object.assign(node.spec!, { podCIDR: podCIDRs[0], podCIDRs });
      node.status!.conditions!.push(...conditions);
      return `blue-${(await admin.create<any>(NODES, node)).metadata.uid}`;
    },
    /** A route as upstream makes it. */
    seed: (destRange: string, vm: string, { name = `blue-${randomUUID()}`, ...fields }: any = {}) =>
      routes.put({
        ...newResource("route", `${routes.path}/${name}`),
        description: "k8s-node-route",
        network: project.link(`global/networks/${project.network}`),
        priority: 1000,
        destRange,
        nextHopInstance: linkOf(vm),
        ...fields,
      }),
    hopsOf: (range: string) =>
      routes.items
        .filter(({ destRange }) => destRange === range)
        .map((route) => route.nextHopIp ?? route.nextHopInstance.split("/").pop()),
    linkOf,
    marked: (name: string, wanted = ROUTED) =>
      eventually(async () => expect(await condition(name)).toMatchObject(wanted)),
    warned: (name: string, text: RegExp) =>
      sandbox.untilEvents(name, "Node", (events) =>
        expect(events).toContainEqual(
          expect.objectContaining({
            type: "Warning",
            reason: "FailedToCreateRoute",
            message: expect.stringMatching(text),
          }),
        ),
      ),
  };
}
