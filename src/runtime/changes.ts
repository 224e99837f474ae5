import type { Logger } from "./runtime.ts";

/** Twice the Nodes of the largest cluster. A change that is forgotten and comes up again is merely logged again. */
const MAX_REMEMBERED = 10_000;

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
  /** What a dry run has logged, with what came up longest ago first. */
  private readonly logged = new Set<string>();

  /** `collect` keeps each withheld change for `pending`, which only a run that soon ends can afford. */
  constructor(
    readonly dryRun: boolean,
    private readonly log: Logger,
    private readonly collect: boolean = false,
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
    if (!this.logged.delete(key)) this.log.info({ object, dryRun: true, ...details }, `Dry run: ${action}`);
    this.logged.add(key);
    if (this.logged.size > MAX_REMEMBERED) this.logged.delete(this.logged.values().next().value ?? key);
    if (this.collect) this.withheld.set(key, change);
    return false;
  }
}
