import { writeSync } from "node:fs";
import { messageOf } from "../runtime/text.ts";

const STREAMS = { "standard output": process.stdout, "standard error": process.stderr };

/**
 * A closed pipe or a full disk must not stop a change midway. So the command goes on, and the loss
 * is reported when the process ends, however it does: commander, for one, exits by itself.
 */
export function failAtExitIfOutputIsLost(): void {
  for (const [name, stream] of Object.entries(STREAMS)) {
    let lost: Error | undefined;
    stream.on("error", (error: Error) => (lost ??= error));
    process.on("exit", () => {
      // The event of the last write's error may not have fired yet.
      const error = lost ?? stream.errored;
      if (!error) return;
      process.exitCode = 1;
      try {
        writeSync(2, `gce-ccm: ${name} could not be written (${messageOf(error)}). That interrupted no work.\n`);
      } catch {
        // Without standard error, only the exit code can tell.
      }
    });
  }
}

/** Ends the process once slow readers have all its output. */
export async function exitWhenFlushed(): Promise<never> {
  // Even an empty write fails on a full disk, so a stream with nothing pending is left alone.
  const pending = Object.values(STREAMS).filter((stream) => stream.writableLength > 0);
  await Promise.all(pending.map((stream) => new Promise((resolve) => stream.write("", resolve))));
  // Errors are emitted after the callbacks of their writes.
  await new Promise((resolve) => setImmediate(resolve));
  process.exit();
}
