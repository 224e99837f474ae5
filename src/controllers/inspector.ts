import type { Kubelet } from "../fleet/heartbeats.ts";
import type { Vm } from "../fleet/vm.ts";
import type { NodeView } from "../kube/nodes.ts";
import type { Change } from "../runtime/changes.ts";
import type { Observation } from "./node/observe.ts";

/** One controller's account of one object: what is wrong with it, and what is pending. */
export interface Finding {
  readonly topic: string;
  /** In a word or two, when a change is pending. */
  readonly action?: string | undefined;
  /** The reason of the Warning event, when a change is refused. */
  readonly blockedBy?: string | undefined;
  readonly why: string;
  readonly details?: object | undefined;
  /** The writes that the controller would make now, as it would log them. */
  readonly changes?: readonly Change[] | undefined;
  /** A Warning event that refuses no change. A dry run logs it. */
  readonly warning?: { readonly reason: string; readonly message: string } | undefined;
  /** What could not be examined. With this, other changes may be pending too. */
  readonly failure?: string | undefined;
}

/** By the object's name in kubectl's form, such as `node/worker-1`. */
export type Findings = Map<string, Finding>;

export interface InspectedNode {
  readonly node: NodeView;
  readonly observation: Observation;
  readonly vm: Vm | undefined;
  readonly kubelet: Kubelet;
}

/** Says what a controller would do, from that controller's planner. It changes nothing. */
export interface Inspector {
  /** Whether the finding is worth a wait to learn if the Node's kubelet is alive. */
  waitsForKubelet?(node: NodeView): boolean;
  /** `nodes` are those that are asked about. A running dry run calls this again after each change. */
  inspect(nodes: readonly InspectedNode[], signal: AbortSignal): Promise<Findings>;
}

export async function findingsByNode(
  nodes: readonly InspectedNode[],
  findingOf: (each: InspectedNode) => Finding | Promise<Finding>,
): Promise<Findings> {
  return new Map(
    await Promise.all(nodes.map(async (each) => [`node/${each.node.name}`, await findingOf(each)] as const)),
  );
}
