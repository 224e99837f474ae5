import type { Clock } from "../../runtime/clock.ts";

/** Just under the autoscaler's default `--scale-down-delay-after-add`, during which it removes no Node. */
const STARTING_FOR_MS = 9 * 60_000;

/** Knows which groups may have booting Nodes because the autoscaler has scaled them up. */
export class Startups {
  /** By group ID, when the scale-up was asked for. */
  private readonly inThisLoop = new Map<string, number>();
  private readonly inEarlierLoops = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  async scaleUp(id: string, increase: () => Promise<void>): Promise<void> {
    const askedAt = this.clock.now();
    await increase();
    this.inThisLoop.set(id, askedAt);
  }

  /**
   * A scale-up counts only from the next loop on. Until then the autoscaler sees no new Node, and it must still get the
   * group's options, since it reads the provision time right after a scale-up.
   */
  beginLoop(): void {
    for (const [id, askedAt] of this.inThisLoop) this.inEarlierLoops.set(id, askedAt);
    this.inThisLoop.clear();
  }

  isStarting(id: string): boolean {
    return this.clock.now() - (this.inEarlierLoops.get(id) ?? -Infinity) < STARTING_FOR_MS;
  }
}
