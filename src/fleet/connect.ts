import type { Settings } from "../config/settings.ts";
import { type Cloud, connectCompute } from "../gce/cloud.ts";
import type { KubeClient } from "../kube/client.ts";
import { connectKube } from "../kube/connect.ts";
import { createRuntime, type Logger, type Runtime } from "../runtime/runtime.ts";

export interface Connection {
  readonly cloud: Cloud;
  readonly client: KubeClient;
  readonly runtime: Runtime;
}

/** For commands that only look: both clients refuse to write. */
export async function connectReadOnly(settings: Settings, log: Logger, signal: AbortSignal): Promise<Connection> {
  const runtime = createRuntime({ log, guardWrite: refuseWrite });
  const client = await connectKube(settings.flags, runtime);
  return { cloud: await connectCompute(settings.gce, settings.flags, runtime).cloud.get(signal), client, runtime };
}

export function refuseWrite(): never {
  throw new Error("this run may not write");
}
