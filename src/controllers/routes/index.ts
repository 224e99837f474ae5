import { rangeOf } from "../../runtime/ip-range.ts";
import type { Settings } from "../../config/settings.ts";
import type { ControllerDefinition } from "../definition.ts";
import { EVENTS, PATCH_NODE_STATUS, permissionsIn } from "../needs.ts";
import { RouteController, type RouteControllerPolicy } from "./controller.ts";
import { routeInspector } from "./inspect.ts";

const ROUTE_DRIFT_PERIOD_MS = 5 * 60_000;

/** Keeps a VPC route from each pod CIDR to its Node's VM. */
export const routeController: ControllerDefinition = {
  name: "node-route-controller",
  account: "route-controller",
  eventSource: "route_controller",
  explains: "node",
  comparesNodes: true,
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
  inspector: (parts) => routeInspector(parts, policyOf(parts.settings)),
};

function policyOf({ flags, podNetwork }: Settings): RouteControllerPolicy {
  return {
    clusterName: flags.clusterName,
    clusterCidrs: podNetwork.clusterCidrs.map(rangeOf),
    multiProject: flags.enableMultiProject,
    driftPeriodMs: flags.routeReconciliationPeriodMs ?? ROUTE_DRIFT_PERIOD_MS,
  };
}
