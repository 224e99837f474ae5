import { DEFAULT_FLAGS } from "../config/command-line.ts";
import { loadGceConfig } from "../config/gce-config.ts";
import { type ComputeConnection, connectCompute } from "../gce/cloud.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import { createRuntime } from "../runtime/runtime.ts";
import type { ConnectOptions } from "./options.ts";

/** From the library's options, which the `instances` and `groups` commands share. */
export async function connect(options: ConnectOptions): Promise<ComputeConnection> {
  const {
    qps = DEFAULT_FLAGS.gceApiQps,
    burst = DEFAULT_FLAGS.gceApiBurst,
    timeoutMs = DEFAULT_FLAGS.gceApiTimeoutMs,
  } = options;
  if (!(qps > 0 && burst >= 1 && Number.isFinite(qps + burst) && timeoutMs > 0 && timeoutMs < 2 ** 31)) {
    throw new InvalidInputError("qps and timeoutMs must be positive and finite, and burst at least 1");
  }
  const runtime = createRuntime({ log: options.logger });
  const { config, warnings } = await loadGceConfig(options.cloudConfig, process.env);
  for (const warning of warnings) runtime.log.warn({}, warning);
  return connectCompute(config, { gceApiQps: qps, gceApiBurst: burst, gceApiTimeoutMs: timeoutMs }, runtime);
}
