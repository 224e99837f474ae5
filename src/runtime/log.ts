import { pino, stdTimeFunctions } from "pino";
import type { Logger } from "./runtime.ts";

export type LogLevel = "warn" | "info" | "debug" | "trace";

const MAX_UNREAD_BYTES = 16 * 1024 * 1024;

/** Installers pass `--v=2` or `--v=4` as a matter of course, so those must stay quiet enough. */
export function levelOf(verbosity: number): LogLevel {
  if (verbosity >= 6) return "trace";
  return verbosity >= 3 ? "debug" : "info";
}

/** Logs go to standard error: JSON lines, or readable text on a terminal. */
export async function createLogger(level: LogLevel): Promise<Logger> {
  const pretty = process.stderr.isTTY ? (await import("pino-pretty")).prettyFactory({ singleLine: true }) : undefined;
  const stream = { write: (line: string): void => writeLine(pretty?.(line) ?? line) };
  return pino<never, false>(
    { level, base: null, timestamp: stdTimeFunctions.isoTime, formatters: { level: (label) => ({ level: label }) } },
    stream,
  );
}

/** A failure to write is emitted on the stream, so that it is never thrown into the code that logged the line. */
function writeLine(line: string): void {
  if (process.stderr.writableLength < MAX_UNREAD_BYTES) process.stderr.write(line);
  else process.stderr.emit("error", new Error("its reader fell too far behind"));
}
