import { vi } from "vitest";

/**
 * Repeats `check` until it stops throwing, and gives its result. Unlike the imported
 * `expect.poll`, it works in concurrent tests and their helpers.
 */
export function eventually<T>(check: () => T | Promise<T>, timeout = 30_000) {
  return vi.waitFor(check, { timeout, interval: 200 });
}
