import type { ControllerName, Settings } from "../config/settings.ts";
import type { Fleet } from "../fleet/fleet.ts";
import type { Vm } from "../fleet/vm.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Heartbeats, Kubelet } from "../fleet/heartbeats.ts";
import type { NodeCache, NodeView } from "../kube/nodes.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Worker } from "../runtime/worker.ts";
import type { ControllerParts, Finding } from "./controller.ts";
import type { Needs } from "./needs.ts";
import type { Observation } from "./node/observe.ts";

/** All that the rest of the program knows of a controller. Its wiring, roles and checks are derived from this. */
export interface ControllerDefinition {
  readonly name: ControllerName;
  /** The account in kube-system that it acts as. Kubernetes binds a built-in role to each. */
  readonly account: string;
  /** The component that its events name, where upstream's differs from the controller's name. */
  readonly eventSource?: string;
  readonly needs: Needs;
  /** Builds its workers, which the manager then runs. */
  start(parts: StartParts): Worker[];
  /** Whether its finding about one Node depends on the other Nodes, so that all must be listed. */
  readonly comparesNodes?: true;
  /** Reads what its planner needs to say what is wrong or pending for each Node. It changes nothing. */
  inspect?(snapshot: Snapshot, signal: AbortSignal): Promise<NodeInspector>;
}

export type RequiredCache = Pick<NodeCache, "health" | "fault" | "synced">;

export interface StartParts extends ControllerParts {
  readonly settings: Settings;
  /** It watches nothing unless a controller returns it among its workers. */
  readonly heartbeats: Heartbeats;
  clientOf(account: string): KubeClient;
  /** Makes a watch cache under the main identity. The manager is not ready while that cache fails. */
  require<Cache extends RequiredCache>(kind: string, create: (client: KubeClient, runtime: Runtime) => Cache): Cache;
}

export interface Snapshot {
  readonly settings: Settings;
  readonly fleet: Fleet;
  /** The Nodes that are asked about. Their VMs have been read. */
  readonly nodes: readonly NodeView[];
}

export interface InspectedNode {
  readonly node: NodeView;
  readonly observation: Observation;
  readonly vm: Vm | undefined;
  readonly kubelet: Kubelet;
}

export interface NodeInspector {
  /** Whether the finding is worth a wait to learn if the Node's kubelet is alive. */
  waitsForKubelet?(node: NodeView): boolean;
  findingOf(inspected: InspectedNode): Finding;
}
