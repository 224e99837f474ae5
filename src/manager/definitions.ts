import type { ControllerName } from "../config/settings.ts";
import type { ControllerDefinition } from "../controllers/definition.ts";
import { lifecycleController } from "../controllers/lifecycle/index.ts";
import { loadBalancerController } from "../controllers/load-balancers/index.ts";
import { nodeController } from "../controllers/node/index.ts";
import { podCidrController } from "../controllers/pod-cidrs/index.ts";
import { routeController } from "../controllers/routes/index.ts";

/** Every controller, in the order in which their findings are printed. */
const DEFINITIONS: readonly ControllerDefinition[] = [
  nodeController,
  lifecycleController,
  podCidrController,
  routeController,
  loadBalancerController,
];

export function definitionsOf(names: Iterable<ControllerName>): ControllerDefinition[] {
  const chosen = new Set(names);
  return DEFINITIONS.filter(({ name }) => chosen.has(name));
}
