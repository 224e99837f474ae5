import { DEFAULT_FLAGS } from "./config/command-line.ts";
import { type GceConfig, loadGceConfig } from "./config/gce-config.ts";
import { createCompute } from "./gce/cloud.ts";
import type { Compute } from "./gce/compute.ts";
import { GceInstances } from "./instances/gce-instances.ts";
import { type Instances, InvalidInputError } from "./instances/instances.ts";
import { createRuntime, type Logger, type Runtime } from "./runtime/runtime.ts";

export interface ConnectOptions {
  /** The path of a gce.conf. None is needed on a GCE VM. */
  readonly cloudConfig?: string | undefined;
  /** Follow a providerID into another project, instead of refusing it. */
  readonly multiProject?: boolean | undefined;
  /** The call budget and the deadline of one attempt, as the `--gce-api-*` flags. */
  readonly qps?: number | undefined;
  readonly burst?: number | undefined;
  readonly timeoutMs?: number | undefined;
  /** A pino logger fits. The default logs nothing. */
  readonly logger?: Logger | undefined;
}

/** Reads the configuration and returns at once: nothing is contacted until a method needs it. */
export async function createInstances(options: ConnectOptions = {}): Promise<Instances> {
  const { config, compute, runtime } = await connect(options);
  return new GceInstances(config, compute, options.multiProject ?? false, runtime);
}

async function connect(options: ConnectOptions): Promise<{ config: GceConfig; compute: Compute; runtime: Runtime }> {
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
