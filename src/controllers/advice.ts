import { reportBug } from "../runtime/bugs.ts";
import type { Runtime } from "../runtime/runtime.ts";

/**
 * How an event about a failed request for a Node ends: with what to check, unless the fault is our own.
 * Such a bug is also logged and counted.
 */
export function adviceAfter(error: unknown, nodeName: string, toCheck: string, runtime: Runtime): string {
  return reportBug(runtime, error, { node: nodeName })
    ? "This is a bug in gce-ccm: please report it with the internal error in the log."
    : `This is retried; if it lasts, check ${toCheck}.`;
}
