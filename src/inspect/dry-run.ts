import type { Settings } from "../config/settings.ts";
import { withDeadline, withScope } from "../runtime/abort.ts";
import type { Change } from "../runtime/changes.ts";
import type { Logger } from "../runtime/runtime.ts";
import { connectReadOnly } from "../fleet/connect.ts";
import { ControllerSet } from "../manager/controllers.ts";

const DEADLINE_MS = 10 * 60_000;
const POLL_MS = 50;
/** Work passes from one controller's queue to another's, so one quiet moment is not the end. */
const QUIET_POLLS = 3;

export interface Preview {
  readonly changes: readonly Change[];
  /** What could not be examined. With any of these, the list of changes may be short. */
  readonly failures: readonly string[];
}

/** Runs the controllers as a dry run until each has looked at everything once. */
export async function previewOnce(settings: Settings, log: Logger, signal: AbortSignal): Promise<Preview> {
  const { cloud, client, runtime } = await connectReadOnly(settings, log, signal);
  const controllers = new ControllerSet(settings, cloud, client, runtime);
  await withDeadline(DEADLINE_MS, signal, async (deadline) => {
    // A command that someone waits for reports an API server that is down, instead of outlasting it.
    await client.request({ method: "GET", path: "/api/v1/nodes", query: { limit: 1 } }, deadline);
    await withScope(deadline, async (scope) => {
      const settled = async (): Promise<void> => {
        for (let quiet = 0; quiet < QUIET_POLLS; quiet = controllers.busy ? 0 : quiet + 1) {
          await runtime.clock.sleep(POLL_MS, scope);
        }
      };
      await Promise.race([controllers.run(scope), settled()]);
    });
    // The controllers end quietly on an abort, which must not pass for a complete list.
    deadline.throwIfAborted();
  });
  return { changes: controllers.changes.pending, failures: controllers.failures };
}
