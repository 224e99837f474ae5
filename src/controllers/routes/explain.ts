import type { NodeView } from "../../kube/nodes.ts";
import { messageOf } from "../../runtime/text.ts";
import type { Finding } from "../controller.ts";
import type { RoutePlan } from "./plan.ts";

const topic = "Routes";

export function explainRoutes(node: NodeView, plan: RoutePlan): Finding {
  const routing = plan.nodes.get(node.uid);
  if (routing === undefined) {
    return { topic, why: "Its routes are left alone until it is managed, is initialised and has a pod CIDR." };
  }
  if (routing.state === "blocked") return { topic, blockedBy: "FailedToCreateRoute", why: routing.why };
  if (routing.state === "unknown") {
    return { topic, blockedBy: "CloudLookupFailed", why: "Its routes are left alone until its VM can be read." };
  }
  if (routing.state === "routed") return { topic, why: "Each pod CIDR has a route to its VM." };
  return {
    topic,
    action: "create route",
    why: "A pod CIDR has no route to its VM. One will be created, once any stale route for that range is gone. If that route came back after a deletion, the Node's events say so.",
  };
}

export function routesUnreadable(error: unknown): Finding {
  return { topic, blockedBy: "CloudLookupFailed", why: `The routes could not be listed: ${messageOf(error)}` };
}
