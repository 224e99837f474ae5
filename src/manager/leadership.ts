import type { KubeClient } from "../kube/client.ts";
import { EventRecorder } from "../kube/events.ts";
import type { LeaderElection } from "../kube/leader-election.ts";
import { abortable, aborted, NEVER_ABORTED, withDeadline, withScope } from "../runtime/abort.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { messageOf } from "../runtime/text.ts";

const STOP_DEADLINE_MS = 5000;
const RELEASE_DEADLINE_MS = 3000;

/**
 * Runs `work` while leading. When the signal aborts, the work stops and then the Lease is released.
 * When leadership is lost, this rejects at once, with the work's signal aborted.
 */
export async function lead(
  election: LeaderElection,
  client: KubeClient,
  work: (signal: AbortSignal) => Promise<void>,
  runtime: Runtime,
  signal: AbortSignal,
): Promise<void> {
  const { identity } = election;
  await election.acquire(signal);
  runtime.log.info({ identity }, "Became the leader");
  const stopped = await withScope(signal, async (term) => {
    const event = { type: "Normal", reason: "LeaderElection", message: `${identity} became leader` } as const;
    new EventRecorder(client, "cloud-controller-manager", runtime).record(election.subject, event, term);
    const working = work(term).catch((error: unknown) => {
      if (!term.aborted) throw error;
    });
    await Promise.race([working, election.hold(term), aborted(term)]);
    return { working };
  });
  try {
    await withDeadline(STOP_DEADLINE_MS, NEVER_ABORTED, (deadline) => abortable(stopped.working, deadline));
    await withDeadline(RELEASE_DEADLINE_MS, NEVER_ABORTED, (deadline) => election.release(deadline));
    runtime.log.info({ identity }, "Released the Lease");
  } catch (error) {
    runtime.log.warn({ error: messageOf(error) }, "The Lease was not released, and will expire instead");
  }
}
