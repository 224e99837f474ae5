import { INTERNAL_ERRORS } from "./bugs.ts";
import { type Clock, systemClock } from "./clock.ts";
import { type Metrics, noMetrics } from "./metrics.ts";

type LogMethod = (fields: object, message: string) => void;

/** The part of pino's interface that we use. */
export interface Logger {
  trace: LogMethod;
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

/** What every long-lived part is given instead of globals. */
export interface Runtime {
  readonly clock: Clock;
  readonly log: Logger;
  readonly metrics: Metrics;
  /** Throws when this process may not write. Clients call it just before a write is sent. */
  readonly guardWrite: () => void;
  /** Told of each Compute call that was sent, such as `instanceGroupManagers` and `resize`. */
  readonly onComputeCall?: ((collection: string, action: string) => void) | undefined;
}

function ignore(): void {}

export function createRuntime(parts: Partial<Runtime> = {}): Runtime {
  // The counter is declared now, so that it is served as 0 until the first error.
  parts.metrics?.counter(INTERNAL_ERRORS);
  return {
    clock: parts.clock ?? systemClock,
    log: parts.log ?? { trace: ignore, debug: ignore, info: ignore, warn: ignore, error: ignore },
    metrics: parts.metrics ?? noMetrics,
    guardWrite: parts.guardWrite ?? ignore,
    onComputeCall: parts.onComputeCall,
  };
}
