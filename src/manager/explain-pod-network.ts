import type { Settings } from "../config/settings.ts";
import type { Finding } from "../controllers/controller.ts";
import { aliasPolicyOf } from "../controllers/pod-cidrs/aliases.ts";
import { explainAliasCidrs, explainPoolCidrs } from "../controllers/pod-cidrs/explain.ts";
import { PodCidrPool } from "../controllers/pod-cidrs/pool.ts";
import { Twins } from "../controllers/pod-cidrs/twins.ts";
import { explainRoutes, routesUnreadable } from "../controllers/routes/explain.ts";
import { routedNodesOf } from "../controllers/routes/observe.ts";
import { planRoutes } from "../controllers/routes/plan.ts";
import { RouteTable } from "../controllers/routes/table.ts";
import type { Fleet } from "../instances/fleet.ts";
import type { Vm } from "../instances/vm.ts";
import type { NodeView } from "../kube/nodes.ts";
import { routePolicyOf } from "./policies.ts";

type Explainer = (node: NodeView, vm: Vm | undefined) => Finding;

/** Whether one Node's pod networking depends on the other Nodes. */
export function needsAllNodes({ podNetwork, controllers }: Settings): boolean {
  return podNetwork.allocator !== undefined || controllers.has("node-route-controller");
}

/** One for each pod-network controller that runs. Read the VMs of the Nodes to explain first: routes depend on them. */
export async function podNetworkExplainers(
  settings: Settings,
  fleet: Fleet,
  signal: AbortSignal,
): Promise<Explainer[]> {
  const { podNetwork, gce, controllers } = settings;
  const explainers: Explainer[] = [];
  if (podNetwork.allocator === "CloudAllocator") {
    const twins = new Twins();
    for (const node of fleet.nodes.values()) twins.observe(node, undefined);
    explainers.push((node, vm) =>
      explainAliasCidrs(node, vm, aliasPolicyOf(podNetwork, gce.secondaryRangeName), twins),
    );
  } else if (podNetwork.allocator === "RangeAllocator") {
    const pool = new PodCidrPool(podNetwork);
    for (const node of fleet.nodes.values()) pool.observe(node, undefined);
    explainers.push((node) => explainPoolCidrs(node, fleet.ownershipOf(node), pool));
  }
  if (controllers.has("node-route-controller")) {
    const policy = routePolicyOf(settings);
    const table = new RouteTable(fleet.cloud, policy.clusterName);
    try {
      await table.refresh("foreground", signal);
      const plan = planRoutes(routedNodesOf(fleet, table.network), table.known ?? [], policy);
      explainers.push((node) => explainRoutes(node, plan));
    } catch (error) {
      explainers.push(() => routesUnreadable(error));
    }
  }
  return explainers;
}
