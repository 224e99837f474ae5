import type { Clock } from "./clock.ts";
import { type Priority, WaitLine } from "./wait-line.ts";

/** A token bucket. Background callers go last and leave half of the burst to the others. */
export class RateLimiter {
  private readonly lines = { foreground: new WaitLine(), background: new WaitLine() };
  private tokens: number;
  /** In the future while paused. */
  private filledAt: number;
  private cancelTimer: (() => void) | undefined;

  constructor(
    private readonly perSecond: number,
    private readonly burst: number,
    private readonly clock: Clock,
  ) {
    this.tokens = burst;
    this.filledAt = clock.now();
  }

  get available(): number {
    const now = this.clock.now();
    if (now > this.filledAt) {
      const earned = ((now - this.filledAt) * this.perSecond) / 1000;
      this.tokens = Math.min(this.burst, this.tokens + earned);
      this.filledAt = now;
    }
    return this.tokens;
  }

  get waiting(): number {
    return this.lines.foreground.length + this.lines.background.length;
  }

  tryTake(count: number): boolean {
    if (this.available < count) return false;
    this.tokens -= count;
    return true;
  }

  async take(priority: Priority, signal: AbortSignal): Promise<void> {
    const turn = this.lines[priority].join(signal);
    this.serve();
    // When the last waiter aborts, the timer must not keep the process alive.
    await turn.catch((error: unknown) => {
      this.serve();
      throw error;
    });
  }

  /** Waits for a turn without using it up. */
  async ready(priority: Priority, signal: AbortSignal): Promise<void> {
    await this.take(priority, signal);
    this.tokens++;
  }

  /** Empties the bucket and lets nothing through for a while. */
  pause(ms: number): void {
    this.tokens = 0;
    this.filledAt = Math.max(this.filledAt, this.clock.now() + ms);
  }

  private serve(): void {
    this.cancelTimer?.();
    while (this.waiting > 0) {
      const priority = this.lines.foreground.length > 0 ? "foreground" : "background";
      const needed = priority === "foreground" ? 1 : Math.ceil(this.burst / 2);
      const missing = needed - this.available;
      if (missing > 0) {
        const waitMs = this.filledAt - this.clock.now() + (missing * 1000) / this.perSecond;
        this.cancelTimer = this.clock.after(Math.ceil(waitMs), () => this.serve());
        return;
      }
      this.tokens--;
      this.lines[priority].admitNext();
    }
  }
}
