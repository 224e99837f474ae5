export interface Progress {
  /** Whether there is work in hand, not counting what waits for a timer. */
  readonly busy: boolean;
  /** What failed when it was last tried. */
  readonly failures: readonly string[];
}

/** A long-running part of the controller manager. */
export interface Worker {
  /** Resolves when the signal has aborted and work has stopped. */
  run(signal: AbortSignal): Promise<void>;
  /** Tells a single dry run when it has seen everything. */
  readonly progress: Progress;
}

export function combinedProgress(parts: readonly Progress[]): Progress {
  return { busy: parts.some(({ busy }) => busy), failures: parts.flatMap(({ failures }) => failures) };
}
