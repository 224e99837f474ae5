/** Synchronous subscribers to one kind of change. */
export class Listeners<Arguments extends unknown[]> {
  private readonly listeners: ((...values: Arguments) => void)[] = [];

  add(listener: (...values: Arguments) => void): void {
    this.listeners.push(listener);
  }

  notify(...values: Arguments): void {
    for (const listener of this.listeners) listener(...values);
  }
}
