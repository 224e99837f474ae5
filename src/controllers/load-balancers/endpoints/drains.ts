import type { Compute, Operation } from "../../../gce/compute.ts";
import type { ComputeCall } from "../../../gce/transport.ts";
import { logFailure } from "../../../runtime/bugs.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import type { Observer } from "../observer.ts";

const RETRY_MS = 5000;

interface Detachment {
  readonly path: string;
  readonly members: readonly string[];
}

/**
 * Detaches members from endpoint groups. The operation lasts as long as the drain, 30 seconds or more, so no pass waits
 * for it: a Pod that moves again, or an edit of the Service, would have to wait too.
 */
export class Drains {
  /** `onEnd` is told the path of a group that has to be read and planned again. */
  constructor(
    private readonly compute: Compute,
    private readonly observer: Observer,
    private readonly runtime: Runtime,
    private readonly onEnd: (group: string) => void,
  ) {}

  /** Resolves once Compute has accepted the call. */
  async start(detachment: Detachment, call: ComputeCall, signal: AbortSignal): Promise<void> {
    const operation = await this.compute.start(call, signal);
    this.observer.store.setDraining(detachment.path, detachment.members, true);
    // It rejects only when the signal aborts.
    this.follow(detachment, operation, signal).catch(() => {});
  }

  private async follow({ path, members }: Detachment, operation: Operation, signal: AbortSignal): Promise<void> {
    const { store, conflicts } = this.observer;
    try {
      await this.compute.wait(operation, path, signal, undefined, "background");
    } catch (error) {
      signal.throwIfAborted();
      logFailure(this.runtime, error, { group: path }, "Members could not be detached; this is retried");
      await this.runtime.clock.sleep(RETRY_MS, signal);
      // The members are still there because the call failed, and not because another controller put them back.
      conflicts.record(path, undefined, undefined);
    }
    // The caller stores the group's new members after `start` resolves, and that must not undo this.
    await this.runtime.clock.sleep(0, signal);
    store.setDraining(path, members, false);
    store.invalidate(path);
    this.onEnd(path);
  }
}
