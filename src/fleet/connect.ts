import type { Flags } from "../config/flags.ts";
import type { Settings } from "../config/settings.ts";
import { type Cloud, createCompute, locateCloud } from "../gce/cloud.ts";
import type { Compute } from "../gce/compute.ts";
import { KubeClient } from "../kube/client.ts";
import { loadKubeCredentials } from "../kube/credentials.ts";
import { createRuntime, type Logger, type Runtime } from "../runtime/runtime.ts";

const UPSTREAM_KUBE_BURST = 30;

export function computeOf({ flags, gce }: Settings, runtime: Runtime): Compute {
  return createCompute(
    gce,
    { qps: flags.gceApiQps, burst: flags.gceApiBurst, timeoutMs: flags.gceApiTimeoutMs },
    runtime,
  );
}

export async function kubeClientOf(flags: Flags, runtime: Runtime): Promise<KubeClient> {
  const { kubeApiQps: qps, kubeApiBurst: burst = UPSTREAM_KUBE_BURST } = flags;
  return new KubeClient(await loadKubeCredentials(flags), runtime, qps === undefined ? undefined : { qps, burst });
}

export interface Connection {
  readonly cloud: Cloud;
  readonly client: KubeClient;
  readonly runtime: Runtime;
}

/** For commands that only look: both clients refuse to write. */
export async function connectReadOnly(settings: Settings, log: Logger, signal: AbortSignal): Promise<Connection> {
  const runtime = createRuntime({ log, guardWrite: refuseWrite });
  const client = await kubeClientOf(settings.flags, runtime);
  return { cloud: await locateCloud(settings.gce, computeOf(settings, runtime), runtime, signal), client, runtime };
}

export function refuseWrite(): never {
  throw new Error("this run may not write");
}
