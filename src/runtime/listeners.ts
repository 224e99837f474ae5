/** Synchronous subscribers to one kind of change. */
export class Listeners<Arguments extends unknown[]> {
  private readonly listeners: ((...values: Arguments) => void)[] = [];

  /** With `onError`, a listener's error goes there, and neither the other listeners nor the notifier are affected. */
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
