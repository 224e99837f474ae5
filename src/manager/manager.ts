import { redactedGceConfig } from "../config/gce-config.ts";
import type { Settings } from "../config/settings.ts";
import { locateCloud } from "../gce/cloud.ts";
import { KubeClient } from "../kube/client.ts";
import { loadKubeCredentials } from "../kube/credentials.ts";
import { createRuntime, type Logger } from "../runtime/runtime.ts";
import { VERSION } from "../runtime/version.ts";
import { computeOf, kubeRateLimitOf } from "./connect.ts";
import { runControllers } from "./controllers.ts";

/** The controller manager, from valid settings until the signal aborts. */
export async function runManager(settings: Settings, log: Logger, signal: AbortSignal): Promise<void> {
  const { flags, gce } = settings;
  const runtime = createRuntime({ log });
  const client = new KubeClient(await loadKubeCredentials(flags), runtime, kubeRateLimitOf(flags));
  const cloud = await locateCloud(gce, computeOf(settings, runtime), runtime, signal);
  log.info({ version: VERSION, project: cloud.project, zone: cloud.zone, config: redactedGceConfig(gce) }, "Starting");
  await runControllers(settings, cloud, client, runtime, signal);
}
