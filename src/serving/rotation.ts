import type { SecureContextOptions, Server } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import { logFailure } from "../runtime/bugs.ts";
import { repeat } from "../runtime/clock.ts";
import type { Runtime } from "../runtime/runtime.ts";

export const RELOAD_MS = 5000;
const WARNING_PAUSE_MS = 5 * 60_000;

/** Reloads a TLS server's certificates from their sources. While a source cannot be read, its last value is used. */
export class RotatingContext {
  constructor(
    private readonly server: Server,
    private context: SecureContextOptions,
    private readonly runtime: Runtime,
  ) {}

  follow(what: string, read: () => Promise<SecureContextOptions>, signal: AbortSignal): void {
    const warn = occasionalWarning(this.runtime, `The ${what} could not be read; trying again`);
    void repeat(this.runtime.clock, signal, async () => {
      try {
        const change = await read();
        const latest = { ...this.context, ...change };
        if (!isDeepStrictEqual(latest, this.context)) this.server.setSecureContext(latest);
        this.context = latest;
      } catch (error) {
        if (!signal.aborted) warn(error);
      }
      return RELOAD_MS;
    });
  }
}

/** Warns at most once in five minutes, so that whoever can reach the port cannot fill the log. */
export function occasionalWarning(runtime: Runtime, message: string): (error: unknown) => void {
  const { clock } = runtime;
  let quietUntil = -Infinity;
  return (error) => {
    if (clock.now() < quietUntil) return;
    quietUntil = clock.now() + WARNING_PAUSE_MS;
    logFailure(runtime, error, {}, message);
  };
}
