import { setImmediate as nextTurn } from "node:timers/promises";
import { vi } from "vitest";
import { onAbort } from "../../src/runtime/abort.ts";
import type { Clock } from "../../src/runtime/clock.ts";

/** Time passes only when the test says so. It does not wait for requests: use `until` for those. */
export class FakeClock implements Clock {
  #now = 0;
  readonly #timers = new Set<{ at: number; callback: () => void }>();

  now() {
    return this.#now;
  }

  /** The time left on each timer, which tells that a loop has finished its step and sleeps. */
  get pending() {
    return [...this.#timers].map(({ at }) => at - this.#now);
  }

  after(ms: number, callback: () => void) {
    if (ms <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const timer = { at: this.#now + ms, callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  sleep(ms: number, signal: AbortSignal) {
    return new Promise<void>((resolve, reject) => {
      const cancel = this.after(ms, () => {
        release();
        resolve();
      });
      const release = onAbort(signal, () => {
        cancel();
        reject(signal.reason);
      });
    });
  }

  /** Fires each timer at its own time. */
  async advance(ms: number) {
    // Work that has only just started must set its timers first.
    await nextTurn();
    const end = this.#now + ms;
    while (this.#now < end) {
      this.#moveTo(Math.min(end, ...[...this.#timers].map(({ at }) => at)));
      await nextTurn();
    }
  }

  /** As a frozen process sees it: the timers fire late, and what awaits them has not run yet on return. */
  jump(ms: number) {
    this.#moveTo(this.#now + ms);
  }

  #moveTo(time: number) {
    this.#now = time;
    for (const timer of this.#timers) if (timer.at <= time && this.#timers.delete(timer)) timer.callback();
  }
}

/** Waits in real time for requests to have their effect, while a fake clock stands still. */
export async function until(condition: () => unknown) {
  await vi.waitUntil(condition, { timeout: 60_000, interval: 5 });
}

/** Lets a test ask whether a promise has settled yet. */
export function track<T>(result: Promise<T>) {
  const tracked = { result, settled: false };
  const settle = () => void (tracked.settled = true);
  void result.then(settle, settle);
  return tracked;
}
