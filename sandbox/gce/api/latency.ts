/** When in an operation's time its change becomes visible. Compute promises neither. */
export type EffectAt = "start" | "end";

/** Service times. A call reads or changes the state halfway through its base time. */
export interface Latency {
  getMs: number;
  listMs: number;
  listPerItemMs: number;
  writeMs: number;
  /** From the acceptance of a write until its operation is `DONE`. */
  operationMs: number;
  effectAt: EffectAt;
  /** How long `operations.wait` blocks at most. */
  longestWaitMs: number;
  /** The real milliseconds that stand for each second of a backend service's `drainingTimeoutSec`. */
  drainScale: number;
}

export const NO_LATENCY: Readonly<Latency> = {
  getMs: 0,
  listMs: 0,
  listPerItemMs: 0,
  writeMs: 0,
  operationMs: 0,
  effectAt: "end",
  longestWaitMs: 120_000,
  drainScale: 10,
};
