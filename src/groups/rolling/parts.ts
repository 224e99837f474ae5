import type { KubeClient } from "../../kube/client.ts";
import type { Clock } from "../../runtime/clock.ts";
import type { Group, InstanceGroups } from "../groups.ts";
import type { NodeJoin } from "../node-join.ts";

export interface DrainTimings {
  readonly drainTimeoutMs: number;
  /** The pause after a drain, in which load balancers notice that the Node is excluded. */
  readonly postDrainDelayMs: number;
}

export interface RollTimings extends DrainTimings {
  readonly readyTimeoutMs: number;
  /** How long a new Node must stay Ready before it counts. */
  readonly minReadyMs: number;
}

export interface RollParts<Timings = RollTimings> {
  readonly groups: InstanceGroups;
  readonly group: Group;
  readonly client: KubeClient;
  /** Its Nodes must be synced and watched. */
  readonly join: NodeJoin;
  readonly clock: Clock;
  readonly timings: Timings;
  /** Whether a running member that has no Node may go without a drain. */
  readonly allowMissingNodes: boolean;
  say(line: string): void;
}
