import type { Flags } from "../config/flags.ts";
import type { Settings } from "../config/settings.ts";
import { createCompute } from "../gce/cloud.ts";
import type { Compute } from "../gce/compute.ts";
import type { RateLimit } from "../kube/request-gate.ts";
import type { Runtime } from "../runtime/runtime.ts";

const UPSTREAM_KUBE_BURST = 30;

export function computeOf({ flags, gce }: Settings, runtime: Runtime): Compute {
  return createCompute(
    gce,
    { qps: flags.gceApiQps, burst: flags.gceApiBurst, timeoutMs: flags.gceApiTimeoutMs },
    runtime,
  );
}

export function kubeRateLimitOf({ kubeApiQps, kubeApiBurst = UPSTREAM_KUBE_BURST }: Flags): RateLimit | undefined {
  return kubeApiQps === undefined ? undefined : { qps: kubeApiQps, burst: kubeApiBurst };
}
