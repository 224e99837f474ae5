import type { Kubelet } from "../sandbox/kube/kubelet.ts";
import { spawnManager } from "../sandbox/manager.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { addVms, IMAGES, inParallel, LATENCY, NO_LATENCY, quiet, settled, type Vm } from "./fleet.ts";
import { watchRouted } from "./node-watch.ts";
import { createService, poolsHold, whenServed } from "./services.ts";
import { POD_NETWORK_FLAGS, type SubjectOptions, whileRunning } from "./subject.ts";

export interface FullCluster {
  readonly nodes: readonly { readonly vm: Vm; readonly kubelet: Kubelet }[];
  /** The names of the external load balancers. */
  readonly external: readonly string[];
  /** Runs every controller. */
  readonly subject: SubjectOptions;
}

const INTERNAL_EVERY = 5;
const ALIAS_FLAGS = [
  "--allocate-node-cidrs",
  "--cidr-allocator-type=CloudAllocator",
  "--cluster-cidr=10.64.0.0/10",
  "--configure-cloud-routes=false",
];
const SET_UP_FLAGS = [
  "--load-balancer-design=classic",
  "--controllers=*,-cloud-node-lifecycle",
  "--gce-api-qps=10000",
  "--gce-api-burst=10000",
];

/**
 * Heartbeating Nodes with routes or alias ranges and with load balancers, every fifth internal, under Compute's
 * default quotas. One unthrottled run of the subject builds it, and no call of that run is counted.
 */
export async function buildFullCluster(
  sandbox: Sandbox,
  { path, flags }: SubjectOptions,
  size: { readonly nodes: number; readonly services: number; readonly aliasRanges?: boolean },
): Promise<FullCluster> {
  const { gce } = sandbox;
  const startedAt = performance.now();
  const vms = addVms(sandbox, "node", size.nodes, size.aliasRanges);
  const network = size.aliasRanges ? ALIAS_FLAGS : POD_NETWORK_FLAGS;
  const nodes: { vm: Vm; kubelet: Kubelet }[] = [];
  await inParallel(vms, async (vm) => {
    const kubelet = await sandbox.startKubelet({ ...settled(sandbox, vm), images: IMAGES });
    // Heartbeats would only slow the set-up.
    await kubelet.silence();
    nodes.push({ vm, kubelet });
  });
  const external: string[] = [];
  for (let index = 1; index <= size.services; index++) {
    const internal = index % INTERNAL_EVERY === 0;
    const name = await createService(sandbox, `service-${index}`, { internal });
    if (!internal) external.push(name);
  }

  const routed = await watchRouted(sandbox);
  const served = whenServed(sandbox, size.services);
  gce.setLatency(NO_LATENCY);
  const args = [...network, ...SET_UP_FLAGS];
  const { process: builder } = await spawnManager(sandbox, { command: [path], args });
  await whileRunning(
    builder,
    Promise.all([routed.all(vms), served]).then(() => quiet(sandbox)),
  );
  await builder.stop();
  if (!poolsHold(sandbox, external, vms)) throw new Error("The set-up left a target pool without some Nodes.");

  await inParallel(nodes, ({ kubelet }) => kubelet.resume());
  gce.setLatency(LATENCY);
  gce.setQuotas(true);
  gce.clearCalls();
  console.error(`  set up in ${Math.round((performance.now() - startedAt) / 1000)} s`);
  return { nodes, external, subject: { path, flags: ["--controllers=*", ...network, ...flags] } };
}

/** Every permission is granted, so a 403 can only be a quota's. */
export function rateLimitErrors({ gce }: Sandbox): number {
  return gce.countCalls({ status: [403, 429] });
}
