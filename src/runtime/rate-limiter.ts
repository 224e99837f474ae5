import type { Clock } from "./clock.ts";
import { WaitLine } from "./wait-line.ts";

/**
 * The lanes in the order in which they are served, each with the share of the burst that it must leave unused.
 * A flood in one lane therefore never empties the bucket for the lanes above it.
 */
const RESERVES = {
  /** Work on Nodes, and anything that a person waits for. */
  foreground: 0,
  /** Narrowing a load balancer's firewall rule. */
  closing: 0.1,
  /** Changes to a load balancer that serves. */
  serving: 0.15,
  /** A new load balancer. */
  building: 0.2,
  /** Sweeps and bookkeeping. */
  background: 0.5,
  /** A new load balancer that has already failed. */
  retrying: 0.5,
} as const;

export type Lane = keyof typeof RESERVES;

/** A token bucket, with a line of waiting callers for each lane. */
export class RateLimiter {
  private readonly lines = Object.entries(RESERVES).map(([lane, reserve]) => ({ lane, reserve, line: new WaitLine() }));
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
    return this.lines.reduce((sum, { line }) => sum + line.length, 0);
  }

  tryTake(count: number): boolean {
    if (this.available < count) return false;
    this.tokens -= count;
    return true;
  }

  async take(lane: Lane, signal: AbortSignal): Promise<void> {
    const turn = this.lines.find((each) => each.lane === lane)?.line.join(signal);
    this.serve();
    // When the last waiter aborts, the timer must not keep the process alive.
    await turn?.catch((error: unknown) => {
      this.serve();
      throw error;
    });
  }

  /** Waits for a turn without using it up. */
  async ready(lane: Lane, signal: AbortSignal): Promise<void> {
    await this.take(lane, signal);
    this.tokens++;
  }

  /** Empties the bucket and lets nothing through for a while. */
  pause(ms: number): void {
    this.tokens = 0;
    this.filledAt = Math.max(this.filledAt, this.clock.now() + ms);
  }

  private serve(): void {
    this.cancelTimer?.();
    for (const { reserve, line } of this.lines) {
      while (line.length > 0) {
        const missing = Math.max(1, Math.ceil(this.burst * reserve)) - this.available;
        if (missing > 0) {
          const waitMs = this.filledAt - this.clock.now() + (missing * 1000) / this.perSecond;
          this.cancelTimer = this.clock.after(Math.ceil(waitMs), () => this.serve());
          return;
        }
        this.tokens--;
        line.admitNext();
      }
    }
  }
}
