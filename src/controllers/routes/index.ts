import { rangeOf } from "../../runtime/ip-range.ts";
import type { Settings } from "../../config/settings.ts";
import type { ControllerDefinition } from "../definition.ts";
import { EVENTS, PATCH_NODE_STATUS, permissionsIn } from "../needs.ts";
import { RouteController, type RouteControllerPolicy } from "./controller.ts";
import { explainRoutes, routesUnreadable } from "./explain.ts";
import { routedNodesOf } from "./observe.ts";
import { planRoutes } from "./plan.ts";
import { RouteTable } from "./table.ts";

const ROUTE_DRIFT_PERIOD_MS = 5 * 60_000;

/** Keeps a VPC route from each pod CIDR to its Node's VM. */
export const routeController: ControllerDefinition = {
  name: "node-route-controller",
  account: "route-controller",
  eventSource: "route_controller",
  needs: {
    reads: [],
    writes: [PATCH_NODE_STATUS, EVENTS],
    compute: [
      ...permissionsIn("network", {
        routes: ["create", "delete", "get", "list"],
        // Changing a route or a firewall rule counts as updating its network's policy.
        networks: ["updatePolicy"],
        globalOperations: ["get"],
      }),
      { permission: "compute.networks.get", project: "network", optional: "doctor cannot check the network" },
    ],
  },
  start: (parts) => [new RouteController(parts, policyOf(parts.settings))],
  comparesNodes: true,
  async inspect({ settings, fleet }, signal) {
    const policy = policyOf(settings);
    const table = new RouteTable(fleet.cloud, policy.clusterName);
    try {
      await table.refresh("foreground", signal);
      const plan = planRoutes(routedNodesOf(fleet, table.network), table.known ?? [], policy);
      return { findingOf: ({ node }) => explainRoutes(node, plan) };
    } catch (error) {
      return { findingOf: () => routesUnreadable(error) };
    }
  },
};

function policyOf({ flags, podNetwork }: Settings): RouteControllerPolicy {
  return {
    clusterName: flags.clusterName,
    clusterCidrs: podNetwork.clusterCidrs.map(rangeOf),
    multiProject: flags.enableMultiProject,
    driftPeriodMs: flags.once ? Infinity : (flags.routeReconciliationPeriodMs ?? ROUTE_DRIFT_PERIOD_MS),
  };
}
