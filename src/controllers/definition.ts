import type { ControllerName, Settings } from "../config/settings.ts";
import type { Heartbeats } from "../fleet/heartbeats.ts";
import type { KubeClient } from "../kube/client.ts";
import type { NodeCache } from "../kube/nodes.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { ControllerParts, Worker } from "./controller.ts";
import type { Inspector } from "./inspector.ts";
import type { Needs } from "./needs.ts";

/** All that the rest of the program knows of a controller. Its wiring, roles and checks are derived from this. */
export interface ControllerDefinition {
  readonly name: ControllerName;
  /** The account in kube-system that it acts as. Kubernetes binds a built-in role to each. */
  readonly account: string;
  /** The component that its events name, where upstream's differs from the controller's name. */
  readonly eventSource?: string;
  /** The kind of object that `explain` asks it about. */
  readonly explains: Subject["kind"];
  /** Whether its finding about one Node depends on the other Nodes, so that all must be listed. */
  readonly comparesNodes?: true;
  readonly needs: Needs;
  /** Builds its workers, which the manager then runs. */
  start(parts: StartParts): Worker[];
  inspector(parts: InspectorParts): Inspector;
}

/** What `explain` is asked about. A Service's name is `NAMESPACE/NAME`, and no name means all of that kind. */
export interface Subject {
  readonly kind: "node" | "service";
  readonly name?: string | undefined;
}

export type RequiredCache = Pick<NodeCache, "health" | "fault" | "synced" | "list" | "run"> & {
  readonly changes: { add(listener: () => void): unknown };
};

interface SharedParts extends Omit<ControllerParts, "events"> {
  readonly settings: Settings;
  /** Makes a watch cache under the main identity, and runs it. The manager is not ready while that cache fails. */
  require<Cache extends RequiredCache>(kind: string, create: (client: KubeClient, runtime: Runtime) => Cache): Cache;
}

export interface StartParts extends SharedParts, ControllerParts {
  /** It watches nothing unless a controller returns it among its workers. */
  readonly heartbeats: Heartbeats;
  /** The identity of the process itself, for reads that no built-in role allows. */
  readonly mainClient: KubeClient;
  clientOf(account: string): KubeClient;
}

export interface InspectorParts extends SharedParts {
  /** Undefined in a dry run, which asks about everything. */
  readonly subject: Subject | undefined;
}
