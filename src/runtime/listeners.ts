/** Synchronous subscribers to one kind of change. */
export class Listeners<Arguments extends unknown[]> {
  private readonly listeners: ((...values: Arguments) => void)[] = [];

  /** With `onError`, a listener that throws keeps nothing from the others, nor stops whoever notifies. */
  constructor(private readonly onError?: (error: unknown) => void) {}

  add(listener: (...values: Arguments) => void): void {
    this.listeners.push(listener);
  }

  notify(...values: Arguments): void {
    for (const listener of this.listeners) {
      try {
        listener(...values);
      } catch (error) {
        if (this.onError === undefined) throw error;
        this.onError(error);
      }
    }
  }
}
