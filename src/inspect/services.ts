import { describeStep } from "../controllers/load-balancers/calls.ts";
import { parseJournal } from "../controllers/load-balancers/journal.ts";
import { loadBalancerName } from "../controllers/load-balancers/names.ts";
import { Observer } from "../controllers/load-balancers/observer.ts";
import { type Plan, planLoadBalancer, planTeardown } from "../controllers/load-balancers/plan/plan.ts";
import {
  createServiceCache,
  isPaused,
  needsTeardown,
  type ServiceView,
  wantsLoadBalancer,
} from "../controllers/load-balancers/services.ts";
import type { Settings } from "../config/settings.ts";
import { Fleet } from "../fleet/fleet.ts";
import { Sweeper } from "../fleet/sweeper.ts";
import { createNodeCache } from "../kube/nodes.ts";
import { withScope } from "../runtime/abort.ts";
import { Changes } from "../runtime/changes.ts";
import { createRuntime } from "../runtime/runtime.ts";
import type { Connection } from "../fleet/connect.ts";

export interface ServiceExplanation {
  readonly service: string;
  /** The name of its forwarding rule, and of most of its other resources. */
  readonly loadBalancer: string;
  readonly scheme: string;
  readonly statusIp: string | undefined;
  readonly state: "settled" | "pending" | "blocked" | "tearingDown" | "paused" | "handedOff" | "notOurs";
  readonly problem: string | undefined;
  readonly backends: number;
  /** The paths of those that exist. */
  readonly resources: readonly string[];
  /** For a paused Service, what would be done if it were not. */
  readonly steps: readonly { readonly stage: string; readonly action: string; readonly why: string }[];
  readonly warnings: readonly string[];
}

export interface LoadBalancerView {
  readonly fleet: Fleet;
  readonly observer: Observer;
  readonly services: readonly ServiceView[];
}

/** Reads the Services, the Nodes and their VMs once. It changes nothing. */
export function viewLoadBalancers(
  settings: Settings,
  { cloud, client, runtime }: Connection,
  signal: AbortSignal,
): Promise<LoadBalancerView> {
  const services = createServiceCache(client, runtime);
  const fleet = new Fleet(cloud, createNodeCache(client, runtime), settings.flags.enableMultiProject, runtime);
  const sweeper = new Sweeper(fleet, undefined, runtime);
  return withScope(signal, async (scope) => {
    void fleet.run(scope);
    await Promise.all([services.list(scope), fleet.nodes.list(scope)]);
    while (fleet.progress.busy) await runtime.clock.sleep(50, scope);
    await sweeper.sweep(scope);
    while (sweeper.progress.busy) await runtime.clock.sleep(50, scope);
    const observer = new Observer(fleet, services, client, new Changes(true, createRuntime().log), runtime.clock);
    return { fleet, observer, services: [...services.values()] };
  });
}

/** The controller's own plan, printed. Calls for several Services share their reads. */
export async function explainService(
  { observer }: LoadBalancerView,
  service: ServiceView,
  signal: AbortSignal,
): Promise<ServiceExplanation> {
  const { resources, spec, situation } = await observer.observe(service, true, "foreground", signal);
  const planner = wantsLoadBalancer(service) ? planLoadBalancer : needsTeardown(service) ? planTeardown : undefined;
  const history = {
    previousRule: parseJournal(service.journal).previousRule,
    mayCreate: false,
    mayDelete: () => false,
  };
  const unread = planner?.(situation(history)).restsOn?.filter((path) => !observer.store.knows(path));
  await observer.store.confirm(unread ?? [], "foreground", signal);
  const plan = planner?.(situation(history));
  return {
    service: `${service.namespace}/${service.name}`,
    loadBalancer: loadBalancerName(service.uid),
    scheme: spec.scheme,
    statusIp: service.statusIps[0],
    state: stateOf(service, plan),
    problem: plan?.problem?.message,
    backends: observer.backends.members.size,
    resources: plan ? resources.filter((path) => observer.store.peek(path) !== undefined) : [],
    steps: plan?.steps.map((step) => ({ stage: step.stage, action: describeStep(step), why: step.why })) ?? [],
    warnings: plan?.warnings().map(({ message }) => message) ?? [],
  };
}

function stateOf(service: ServiceView, plan: Plan | undefined): ServiceExplanation["state"] {
  if (plan === undefined) return "notOurs";
  if (isPaused(service)) return "paused";
  if (plan.handedOff) return "handedOff";
  if (plan.problem !== undefined) return "blocked";
  if (!wantsLoadBalancer(service)) return "tearingDown";
  return plan.steps.length === 0 && plan.ip === service.statusIps[0] ? "settled" : "pending";
}
