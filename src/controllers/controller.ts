import type { Fleet } from "../fleet/fleet.ts";
import type { KubeClient } from "../kube/client.ts";
import type { EventRecorder } from "../kube/events.ts";
import type { Runtime } from "../runtime/runtime.ts";

/** What start-up hands to each controller. */
export interface ControllerParts {
  readonly fleet: Fleet;
  /** Under the controller's own identity. */
  readonly client: KubeClient;
  readonly events: EventRecorder;
  readonly runtime: Runtime;
}

/** A long-running part of the controller manager. */
export interface Worker {
  /** Resolves when the signal has aborted and work has stopped. */
  run(signal: AbortSignal): Promise<void>;
}
