/** Service times. A call reads or changes the state halfway through its base time. */
export interface Latency {
  getMs: number;
  listMs: number;
  listPerItemMs: number;
  writeMs: number;
  /** From the acceptance of a write until its operation is `DONE`. */
  operationMs: number;
  /** How long `operations.wait` blocks at most. */
  longestWaitMs: number;
}

export const NO_LATENCY: Readonly<Latency> = {
  getMs: 0,
  listMs: 0,
  listPerItemMs: 0,
  writeMs: 0,
  operationMs: 0,
  longestWaitMs: 120_000,
};
