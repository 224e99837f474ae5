import { DEFAULT_FLAGS } from "../config/command-line.ts";
import { type GceConfig, loadGceConfig } from "../config/gce-config.ts";
import { createCompute } from "../gce/cloud.ts";
import type { Compute } from "../gce/compute.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import { createRuntime, type Runtime } from "../runtime/runtime.ts";
import type { ConnectOptions } from "./options.ts";

export async function connect(
  options: ConnectOptions,
): Promise<{ config: GceConfig; compute: Compute; runtime: Runtime }> {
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
  return { config, compute: createCompute(config, { qps, burst, timeoutMs }, runtime), runtime };
}
