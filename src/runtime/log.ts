import { destination, pino, stdTimeFunctions } from "pino";
import type { Logger } from "./runtime.ts";

export type LogLevel = "warn" | "info" | "debug" | "trace";

/** Installers pass `--v=2` or `--v=4` as a matter of course, so those must stay quiet enough. */
export function levelOf(verbosity: number): LogLevel {
  if (verbosity >= 6) return "trace";
  return verbosity >= 3 ? "debug" : "info";
}

/** Logs go to standard error: JSON lines, or readable text on a terminal. */
export async function createLogger(level: LogLevel): Promise<Logger> {
  const stream = process.stderr.isTTY
    ? (await import("pino-pretty")).default({ destination: 2, sync: true, singleLine: true })
    : destination({ fd: 2, sync: true });
  const logger: Logger = pino<never, false>(
    { level, base: null, timestamp: stdTimeFunctions.isoTime, formatters: { level: (label) => ({ level: label }) } },
    stream,
  );
  return logger;
}
