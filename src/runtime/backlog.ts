import type { Clock } from "./clock.ts";

export interface BacklogOptions {
  /** How many keys have their turn at a time. */
  readonly size: number;
  /** A turn ends after this long at the latest, so that slow passes cannot hold up the rest. */
  readonly holdMs: number;
  /** Starts a pass over a key whose turn has come. */
  queue(key: string): void;
}

/**
 * Bounds the keys of a work queue that do one kind of work at a time. The rest wait here by name, since a pass that
 * waited would hold a hundred times the memory and delay the key's other changes.
 */
export class Backlog {
  private readonly waiting = new Set<string>();
  /** The keys that have their turn, each with the function that cancels its timer. */
  private readonly current = new Map<string, () => void>();

  constructor(
    private readonly options: BacklogOptions,
    private readonly clock: Clock,
  ) {}

  has(key: string): boolean {
    return this.waiting.has(key) || this.current.has(key);
  }

  /** False if the key has to wait. It is then queued when its turn comes. */
  takeTurn(key: string): boolean {
    if (this.current.has(key)) return true;
    if (this.current.size < this.options.size) this.beginTurn(key);
    else this.waiting.add(key);
    return this.current.has(key);
  }

  /** Call this after every pass, whatever it did, so that no turn is lost. */
  endTurn(key: string): void {
    this.current.get(key)?.();
    const [next] = this.current.delete(key) ? this.waiting : [];
    if (next === undefined) return;
    this.waiting.delete(next);
    this.beginTurn(next);
    this.options.queue(next);
  }

  /** Forgets every key, and leaves no timer running. */
  clear(): void {
    for (const cancel of this.current.values()) cancel();
    this.current.clear();
    this.waiting.clear();
  }

  private beginTurn(key: string): void {
    const cancel = this.clock.after(this.options.holdMs, () => this.endTurn(key));
    this.current.set(key, cancel);
  }
}
