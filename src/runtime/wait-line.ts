import { onAbort } from "./abort.ts";

/** Background work (sweeps, events, bookkeeping) yields to everything else. */
export type Priority = "foreground" | "background";

/** Callers waiting their turn, first come first served. One that aborts leaves the line. */
export class WaitLine {
  private readonly waiters = new Set<() => void>();

  get length(): number {
    return this.waiters.size;
  }

  join(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const admit = (): void => {
        release();
        resolve();
      };
      this.waiters.add(admit);
      const release = onAbort(signal, () => {
        this.waiters.delete(admit);
        reject(signal.reason);
      });
    });
  }

  /** False when nobody was waiting. */
  admitNext(): boolean {
    const [admit] = this.waiters;
    if (admit === undefined) return false;
    this.waiters.delete(admit);
    admit();
    return true;
  }
}

/** Runs at most `size` pieces of work at once. */
export class Semaphore {
  private readonly line = new WaitLine();
  private free: number;

  constructor(size: number) {
    this.free = size;
  }

  async run<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    if (this.free > 0) this.free--;
    else await this.line.join(signal);
    try {
      return await work();
    } finally {
      if (!this.line.admitNext()) this.free++;
    }
  }
}
