import { aborted } from "./abort.ts";
import { logFailure } from "./bugs.ts";
import { backoffMs } from "./clock.ts";
import type { Labels } from "./metrics.ts";
import type { Runtime } from "./runtime.ts";

const SECONDS_BUCKETS = [0.001, 0.01, 0.1, 1, 10, 100];

/**
 * "retry" backs off like a failure, for a pass that has already reported why it could not finish.
 * A pass that keeps its own backoff gives the delay, and says whether it `failed`.
 */
export type Outcome = "done" | "retry" | { readonly againInMs: number; readonly failed?: boolean };

export interface WorkQueueOptions {
  readonly name: string;
  /** Passes mostly wait on clients that have limits of their own, so the default is no limit. */
  readonly concurrency?: number;
  readonly firstBackoffMs: number;
  readonly longestBackoffMs: number;
  reconcile(key: string, signal: AbortSignal): Promise<Outcome>;
}

/** Runs one pass at a time for each key. A key added during its pass gets one more. */
export class WorkQueue {
  /** Each waiting key, with the time when it was added. */
  private readonly ready = new Map<string, number>();
  private readonly active = new Map<string, Promise<void>>();
  private readonly addedWhileActive = new Set<string>();
  private readonly retries = new Map<string, number>();
  private readonly timers = new Map<string, () => void>();
  private readonly labels: Labels;
  private readonly meters;
  private signal: AbortSignal | undefined;

  constructor(
    private readonly options: WorkQueueOptions,
    private readonly runtime: Runtime,
  ) {
    const { metrics } = runtime;
    const spec = (name: string, help: string): Parameters<typeof metrics.counter>[0] => ({
      name: `workqueue_${name}`,
      help,
      labelNames: ["name"],
    });
    this.labels = { name: options.name };
    metrics.gauge(spec("depth", "Keys waiting or being worked on."), () => [[this.size, this.labels]]);
    this.meters = {
      add: metrics.counter(spec("adds_total", "Keys added.")),
      retry: metrics.counter(spec("retries_total", "Passes that failed and will be repeated.")),
      queued: metrics.histogram(spec("queue_duration_seconds", "Time before a pass."), SECONDS_BUCKETS),
      worked: metrics.histogram(spec("work_duration_seconds", "Time of a pass."), SECONDS_BUCKETS),
    };
  }

  get size(): number {
    return this.ready.size + this.active.size;
  }

  add(key: string): void {
    if (this.active.has(key)) this.addedWhileActive.add(key);
    else if (!this.ready.has(key)) {
      this.timers.get(key)?.();
      this.timers.delete(key);
      this.ready.set(key, this.runtime.clock.now());
      this.meters.add(this.labels);
      // Deferred, so that a pass sees the whole batch of changes that its key arrived with.
      if (this.ready.size === 1) queueMicrotask(() => this.fill());
    }
  }

  /** Resolves once the signal has aborted and every pass has ended. */
  async run(signal: AbortSignal): Promise<void> {
    this.signal = signal;
    this.fill();
    await aborted(signal);
    await Promise.all(this.active.values());
    for (const cancel of this.timers.values()) cancel();
  }

  private fill(): void {
    const { signal } = this;
    if (signal === undefined || signal.aborted) return;
    for (const [key, addedAt] of this.ready) {
      if (this.active.size >= (this.options.concurrency ?? Infinity)) return;
      this.ready.delete(key);
      this.meters.queued((this.runtime.clock.now() - addedAt) / 1000, this.labels);
      const pass = Promise.resolve().then(() => this.pass(key, signal));
      this.active.set(key, pass);
    }
  }

  private async pass(key: string, signal: AbortSignal): Promise<void> {
    const { clock } = this.runtime;
    const startedAt = clock.now();
    const outcome = await this.options.reconcile(key, signal).catch((error: unknown): Outcome => {
      if (signal.aborted) return "done";
      logFailure(this.runtime, error, { queue: this.options.name, key }, "A pass failed and will be retried");
      return "retry";
    });
    this.meters.worked((clock.now() - startedAt) / 1000, this.labels);
    this.active.delete(key);
    const delayMs = this.delayAfter(key, outcome);
    if (this.addedWhileActive.delete(key)) this.add(key);
    else if (delayMs !== undefined && !signal.aborted) {
      this.timers.set(
        key,
        clock.after(delayMs, () => this.add(key)),
      );
    }
    this.fill();
  }

  private delayAfter(key: string, outcome: Outcome): number | undefined {
    if (outcome !== "retry") {
      this.retries.delete(key);
      if (outcome === "done") return undefined;
      if (outcome.failed) this.meters.retry(this.labels);
      return outcome.againInMs;
    }
    const failures = (this.retries.get(key) ?? 0) + 1;
    this.retries.set(key, failures);
    this.meters.retry(this.labels);
    return backoffMs(failures, this.options.firstBackoffMs, this.options.longestBackoffMs);
  }
}
