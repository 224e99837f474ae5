import type { Fleet } from "../instances/fleet.ts";
import type { KubeClient } from "../kube/client.ts";
import type { EventRecorder } from "../kube/events.ts";
import type { Changes } from "../runtime/changes.ts";
import type { Runtime } from "../runtime/runtime.ts";

/** What start-up hands to each controller. */
export interface ControllerParts {
  readonly fleet: Fleet;
  /** Under the controller's own identity. */
  readonly client: KubeClient;
  readonly events: EventRecorder;
  readonly changes: Changes;
  readonly runtime: Runtime;
}

export interface Controller {
  /** Called once the Node cache has synced. Resolves when the signal has aborted and work has stopped. */
  run(signal: AbortSignal): Promise<void>;
}
