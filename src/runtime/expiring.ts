import { abortable } from "./abort.ts";
import { type Clock, waitAtMost } from "./clock.ts";

/** How long callers wait for a new value while the old one is still usable. */
const RELOAD_WAIT_MS = 2000;
const RETRY_RELOAD_MS = 10_000;

export interface Loaded<T> {
  readonly value: T;
  readonly validForMs: number;
  /** Until this age, the value is still served when the load of its successor fails or is slow. */
  readonly usableForMs?: number;
}

/** A value that is loaded on demand, once for all callers, and cached for a time. Failures are not cached. */
export class Expiring<T> {
  private cached: { value: T; until: number; usableUntil: number } | undefined;
  private loading: Promise<T> | undefined;

  /** `load` serves every caller, so it takes no caller's signal and needs its own deadline. */
  constructor(
    private readonly clock: Clock,
    private readonly load: () => Promise<Loaded<T>>,
  ) {}

  async get(signal: AbortSignal): Promise<T> {
    if (this.cached && this.clock.now() < this.cached.until) return this.cached.value;
    this.loading ??= this.load()
      .then(({ value, validForMs, usableForMs = 0 }) => {
        const now = this.clock.now();
        this.cached = { value, until: now + validForMs, usableUntil: now + usableForMs };
        return value;
      })
      .finally(() => (this.loading = undefined));
    const { cached, loading, clock } = this;
    if (cached && clock.now() < cached.usableUntil) {
      await abortable(waitAtMost(clock, RELOAD_WAIT_MS, Promise.allSettled([loading])), signal);
      if (this.cached === cached && clock.now() < cached.usableUntil) {
        cached.until = Math.min(clock.now() + RETRY_RELOAD_MS, cached.usableUntil);
        return cached.value;
      }
    }
    return abortable(loading, signal);
  }

  /** Drops `value`, unless a newer one has already replaced it. */
  invalidate(value: T): void {
    if (this.cached?.value === value) this.cached = undefined;
  }
}
