import type { Flags } from "../config/flags.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { KubeClient } from "./client.ts";
import { type KubeSource, loadKubeCredentials } from "./credentials.ts";

const UPSTREAM_BURST = 30;

export async function connectKube(
  flags: KubeSource & Partial<Pick<Flags, "kubeApiQps" | "kubeApiBurst">>,
  runtime: Runtime,
): Promise<KubeClient> {
  const { kubeApiQps: qps, kubeApiBurst: burst = UPSTREAM_BURST } = flags;
  return new KubeClient(await loadKubeCredentials(flags), runtime, qps === undefined ? undefined : { qps, burst });
}
