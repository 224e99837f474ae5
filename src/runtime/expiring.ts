import { abortable } from "./abort.ts";
import type { Clock } from "./clock.ts";

export interface Loaded<T> {
  readonly value: T;
  readonly validForMs: number;
}

/** A value that is loaded on demand, once for all callers, and kept for a time. Failures are not kept. */
export class Expiring<T> {
  private kept: { value: T; until: number } | undefined;
  private loading: Promise<T> | undefined;

  /** `load` serves every caller, so it takes no caller's signal and needs its own deadline. */
  constructor(
    private readonly clock: Clock,
    private readonly load: () => Promise<Loaded<T>>,
  ) {}

  async get(signal: AbortSignal): Promise<T> {
    if (this.kept && this.clock.now() < this.kept.until) return this.kept.value;
    this.loading ??= this.load()
      .then(({ value, validForMs }) => {
        this.kept = { value, until: this.clock.now() + validForMs };
        return value;
      })
      .finally(() => (this.loading = undefined));
    return abortable(this.loading, signal);
  }

  /** Drops `value`, unless a newer one has already replaced it. */
  invalidate(value: T): void {
    if (this.kept?.value === value) this.kept = undefined;
  }
}
