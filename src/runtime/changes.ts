import type { Logger } from "./runtime.ts";

export interface Change {
  /** As kubectl would name it: `node/worker-1`. */
  readonly object: string;
  readonly action: string;
  /** What will be written, or the evidence for it. */
  readonly details: object;
}

/** Every controller announces each change here first, which is where a dry run stops it. */
export class Changes {
  private readonly withheld = new Map<string, Change>();

  constructor(
    readonly dryRun: boolean,
    private readonly log: Logger,
  ) {}

  /** What a dry run would have changed so far. */
  get pending(): Change[] {
    return [...this.withheld.values()];
  }

  /** Logs the change, and says whether to make it. */
  proceed(change: Change): boolean {
    const { object, action, details } = change;
    if (!this.dryRun) {
      this.log.info({ object, ...details }, action);
      return true;
    }
    const key = `${object} ${action}`;
    if (!this.withheld.has(key)) this.log.info({ object, dryRun: true, ...details }, `Dry run: ${action}`);
    this.withheld.set(key, change);
    return false;
  }
}
