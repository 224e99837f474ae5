import { onAbort } from "./abort.ts";
import type { Clock } from "./clock.ts";

export interface BatcherOptions<Item, Result> {
  readonly firstGapMs: number;
  readonly longestGapMs: number;
  ready(signal: AbortSignal): Promise<void>;
  /** Starts the work for all items, and returns how each gets its own result. */
  start(items: readonly Item[], signal: AbortSignal): (item: Item) => Promise<Result>;
}

interface Batch<Item, Result> {
  readonly items: Item[];
  readonly controller: AbortController;
  readonly started: Promise<(item: Item) => Promise<Result>>;
  waiters: number;
}

/**
 * Lets concurrent requests share one piece of work, such as one list in place of many gets.
 *
 * A request joins the open batch, and a batch closes before its work starts, so a result is never older than the
 * request for it. A request that arrives alone starts at once. While several callers are asking, a batch stays open
 * until a gap has passed since the last one started, and the gap doubles from `firstGapMs` up to `longestGapMs`.
 * A batch also stays open until `ready` resolves, so the longer the wait for a rate limit, the more requests share a
 * call. The work is cancelled once every caller in the batch has aborted.
 */
export class Batcher<Item, Result> {
  private open: Batch<Item, Result> | undefined;
  private unanswered = 0;
  private lastStartedAt = -Infinity;
  private lastSize = 0;
  private gapMs = 0;

  constructor(
    private readonly options: BatcherOptions<Item, Result>,
    private readonly clock: Clock,
  ) {}

  request(item: Item, signal: AbortSignal): Promise<Result> {
    if (signal.aborted) return Promise.reject(signal.reason);
    const batch = (this.open ??= this.openBatch());
    batch.items.push(item);
    batch.waiters++;
    this.unanswered++;
    return new Promise((resolve, reject) => {
      const release = onAbort(signal, () => {
        reject(signal.reason);
        if (--batch.waiters > 0) return;
        if (this.open === batch) this.open = undefined;
        batch.controller.abort(signal.reason);
      });
      batch.started
        .then((resultOf) => resultOf(item))
        .finally(() => {
          this.unanswered--;
          release();
        })
        .then(resolve, reject);
    });
  }

  private openBatch(): Batch<Item, Result> {
    const { firstGapMs, longestGapMs, ready, start } = this.options;
    const items: Item[] = [];
    const controller = new AbortController();
    const { signal } = controller;
    const dueInMs = this.lastStartedAt + this.gapMs - this.clock.now();
    const busy = this.hasSeveralCallers(dueInMs);
    this.gapMs = busy ? Math.min(longestGapMs, Math.max(firstGapMs, this.gapMs * 2)) : firstGapMs;
    const started = this.clock
      .sleep(busy ? dueInMs : 0, signal)
      .then(() => ready(signal))
      .finally(() => {
        if (this.open?.items === items) this.open = undefined;
        this.lastStartedAt = this.clock.now();
        this.lastSize = items.length;
      })
      .then(() => start(items, signal));
    return { items, controller, started, waiters: 0 };
  }

  /** A single caller that asks again after each answer has nobody to share with, however quickly it asks. */
  private hasSeveralCallers(dueInMs: number): boolean {
    return this.unanswered > 0 || (dueInMs > 0 && this.lastSize > 1);
  }
}
