import type { Fleet } from "../fleet/fleet.ts";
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

/** One controller's account of one object, for `explain`. */
export interface Finding {
  readonly topic: string;
  /** In a word or two, when a change is pending. */
  readonly action?: string | undefined;
  /** The reason of the Warning event, when a change is refused. */
  readonly blockedBy?: string;
  readonly why: string;
  readonly details?: object | undefined;
}
