import { createHash } from "node:crypto";

/** A seed fixes every choice. It cannot fix how real processes interleave, so a replay is likely, not certain. */
export class Dice {
  private throws = 0;

  constructor(private readonly seed: string) {}

  /** From `low` to `high`, both included. */
  between(low: number, high: number): number {
    const number = createHash("sha256").update(`${this.seed} ${this.throws++}`).digest().readUInt32BE();
    return low + (number % (high - low + 1));
  }

  chance(percent: number): boolean {
    return this.between(1, 100) <= percent;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }
}
