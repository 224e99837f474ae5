import { framesOf } from "./frames.ts";
import type { MetricSpec } from "./metrics.ts";
import type { Runtime } from "./runtime.ts";
import { messageOf } from "./text.ts";

export const INTERNAL_ERRORS: MetricSpec = {
  name: "gce_ccm_internal_errors_total",
  help: "Errors that point to a bug in gce-ccm.",
};

/** An error may pass several handlers on its way up. */
const reported = new WeakSet<Error>();

/**
 * Logs and counts an error that is a bug in this program, and returns whether it was one. Call it wherever an error
 * becomes a warning, an event or a retry, or a bug would be mistaken for a passing failure of the cloud.
 */
export function reportBug({ log, metrics }: Runtime, error: unknown, fields: object): boolean {
  const bug = bugIn(error);
  if (bug === undefined) return false;
  if (reported.has(bug)) return true;
  reported.add(bug);
  metrics.counter(INTERNAL_ERRORS)();
  // The error object is never logged, since HTTP libraries attach credentials to it.
  const details = { ...fields, error: `${bug.name}: ${bug.message}`, frames: framesOf(bug) };
  log.error(details, "An internal error occurred. This is a bug in gce-ccm: please report it with this line");
  return true;
}

/** Logs a failure as a warning, unless it is a bug. */
export function logFailure(runtime: Runtime, error: unknown, fields: object, message: string): void {
  if (!reportBug(runtime, error, fields)) runtime.log.warn({ ...fields, error: messageOf(error) }, message);
}

/** Only the innermost cause counts, since `fetch` wraps a failure of the network in a TypeError. */
function bugIn(error: unknown): Error | undefined {
  if (error instanceof Error && error.cause !== undefined) return bugIn(error.cause);
  // A SyntaxError is left out, since it comes from text that someone else sent.
  return error instanceof TypeError || error instanceof RangeError || error instanceof ReferenceError
    ? error
    : undefined;
}
