import { conditionChange } from "../../kube/network-condition.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { messageOf } from "../../runtime/text.ts";
import type { InspectorParts } from "../definition.ts";
import { type Finding, findingsByNode, type Inspector } from "../inspector.ts";
import { routeChange, routeCondition } from "./changes.ts";
import { RouteHistory } from "./history.ts";
import { HopReader } from "./hop-reader.ts";
import { routedNodesOf } from "./observe.ts";
import { type NodeRouting, planRoutes, type RoutePlan, type RoutePolicy } from "./plan.ts";
import { RouteTable } from "./table.ts";

const topic = "Routes";

export function routeInspector({ settings, fleet, runtime, subject }: InspectorParts, policy: RoutePolicy): Inspector {
  const table = new RouteTable(fleet.cloud, policy.clusterName);
  const history = new RouteHistory(fleet.nodes);
  const hopReader = new HopReader(fleet, settings.flags.enableMultiProject, runtime.clock);

  function plan(): RoutePlan {
    const planned = planRoutes(routedNodesOf(fleet, table.network), table.known ?? [], policy, history);
    history.notePlan(planned);
    return planned;
  }

  /** Returns why each lookup that failed did so, by the route's name. */
  async function readHops({ unused }: RoutePlan, signal: AbortSignal): Promise<Map<string, string>> {
    const failures = new Map<string, string>();
    const lookups = unused
      .filter(({ dependsOnHop }) => dependsOnHop)
      .map(({ route }) =>
        history.readHop(route, hopReader, signal).catch((error) => failures.set(route.name, messageOf(error))),
      );
    await Promise.all(lookups);
    return failures;
  }

  return {
    async inspect(nodes, signal) {
      try {
        await table.refresh("foreground", signal);
      } catch (error) {
        const why = `The routes could not be listed: ${messageOf(error)}`;
        const finding = { topic, blockedBy: "CloudLookupFailed", why, failure: why };
        return subject ? findingsByNode(nodes, () => finding) : new Map([["routes", finding]]);
      }
      // Only a dry run reports on the routes that have no Node. Their fate depends on the VMs at their next hops,
      // so a first plan finds out which VMs to look up.
      const failures = subject ? undefined : await readHops(plan(), signal);
      const { nodes: routings, unused, actions } = plan();
      const findings = await findingsByNode(nodes, ({ node }) => findingOf(node, routings.get(node.uid)));
      if (failures === undefined) return findings;
      for (const { route, why } of unused) {
        findings.set(`route/${route.name}`, { topic, blockedBy: "RouteKept", why, failure: failures.get(route.name) });
      }
      for (const change of actions.map(routeChange)) {
        const failure = fleet.wrongProject;
        findings.set(change.object, { topic, why: change.action, changes: failure ? [] : [change], failure });
      }
      return findings;
    },
  };
}

function findingOf(node: NodeView, routing: NodeRouting | undefined): Finding {
  if (routing === undefined) {
    return { topic, why: "Its routes are left alone until it is managed, is initialised and has a pod CIDR." };
  }
  if (routing.state === "unknown") {
    return { topic, blockedBy: "CloudLookupFailed", why: "Its routes are left alone until its VM can be read." };
  }
  if (routing.state === "pending") {
    const why =
      "A pod CIDR has no route to its VM. One will be created, once any stale route for that range is gone. If that route came back after a deletion, the Node's events say so.";
    return { topic, action: "create route", why };
  }
  const condition = routeCondition(node, routing.state === "routed");
  const changes = condition && [conditionChange(node, condition)];
  if (routing.state === "blocked") return { topic, blockedBy: "FailedToCreateRoute", why: routing.why, changes };
  return { topic, why: "Each pod CIDR has a route to its VM.", changes };
}
