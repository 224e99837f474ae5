import type { V1Node } from "@kubernetes/client-node";
import type { KubeClient } from "../../kube/client.ts";
import { type NodePatch, NodeWriter } from "../../kube/node-writer.ts";
import { hasTaint, type NodeCache, type NodeView, projectNode, withoutTaint } from "../../kube/nodes.ts";
import { Annotation, Label, TaintKey } from "../../kube/well-known.ts";
import { NEVER_ABORTED, withDeadline } from "../../runtime/abort.ts";
import { messageOf } from "../../runtime/text.ts";

/** "exclude" takes a Node out of load balancers, and "shield" keeps Cluster Autoscaler from removing it. */
export type Mark = "taint" | "cordon" | "exclude" | "shield";

const CONFLICT_ATTEMPTS = 10;
const UNDO_DEADLINE_MS = 60_000;

/**
 * Puts marks on Nodes and takes them off again. The same patch writes an annotation that lists the marks we added, so
 * that any later run can remove exactly those.
 */
export class NodeMarker {
  private readonly writer: NodeWriter;

  constructor(
    private readonly client: KubeClient,
    nodes: NodeCache,
    private readonly rollId: string,
  ) {
    this.writer = new NodeWriter(client, nodes);
  }

  add(node: NodeView, marks: readonly Mark[], signal: AbortSignal): Promise<void> {
    return this.edit(node, signal, (current) => {
      const missing = marks.filter((mark) => !hasMark(current, mark));
      return missing.length === 0
        ? undefined
        : this.patchOf(current, missing, [...new Set([...this.ours(current), ...missing])]);
    });
  }

  /** Takes off our own marks only: a cordon that was there before stays. */
  undo(node: NodeView, signal: AbortSignal): Promise<void> {
    return this.edit(node, signal, (current) =>
      this.ours(current).length === 0 ? undefined : this.patchOf(current, this.ours(current), []),
    );
  }

  /** Lists the Nodes afresh, since the cache can miss a mark whose write was interrupted. */
  async undoAll(signal: AbortSignal): Promise<void> {
    for await (const { items } of this.client.pages<V1Node>("/api/v1/nodes", {}, signal)) {
      await Promise.all(items.map((node) => this.undo(projectNode(node, undefined, 0), signal)));
    }
  }

  /** `undoAll` for when the caller's signal may have aborted already. If it fails, it returns the error's message. */
  tidyUp(): Promise<string | void> {
    return withDeadline(UNDO_DEADLINE_MS, NEVER_ABORTED, (deadline) => this.undoAll(deadline)).catch(messageOf);
  }

  private ours(node: NodeView): Mark[] {
    const [rollId, marks] = node.annotations[Annotation.rollingUpdate]?.split(":") ?? [];
    return rollId === this.rollId && marks ? (marks.split(",") as Mark[]) : [];
  }

  /** Adds the `changed` marks, or removes them if `owned`, the list for the annotation, is empty. */
  private patchOf(node: NodeView, changed: readonly Mark[], owned: readonly Mark[]): NodePatch {
    const on = owned.length > 0;
    const others = withoutTaint(node.taints, TaintKey.scheduledForUpdate);
    return {
      labels: changed.includes("exclude") ? { [Label.excludeFromLoadBalancers]: on ? "" : null } : undefined,
      annotations: {
        [Annotation.rollingUpdate]: on ? `${this.rollId}:${owned.join(",")}` : null,
        ...(changed.includes("shield") && { [Annotation.scaleDownDisabled]: on ? "true" : null }),
      },
      spec: {
        ...(changed.includes("cordon") && { unschedulable: on }),
        ...(changed.includes("taint") && {
          taints: on ? [...others, { key: TaintKey.scheduledForUpdate, effect: "PreferNoSchedule" }] : others,
        }),
      },
    };
  }

  private async edit(
    first: NodeView,
    signal: AbortSignal,
    plan: (node: NodeView) => NodePatch | undefined,
  ): Promise<void> {
    let node = first;
    for (let attempt = 0; attempt < CONFLICT_ATTEMPTS; attempt++) {
      const patch = plan(node);
      const result = patch && (await this.writer.patch(node, patch, "foreground", signal));
      if (result?.kind !== "conflict") return;
      node = result.node;
    }
    throw new Error(`Node ${node.name} keeps changing`);
  }
}

function hasMark(node: NodeView, mark: Mark): boolean {
  if (mark === "taint") return hasTaint(node, TaintKey.scheduledForUpdate);
  if (mark === "cordon") return node.unschedulable;
  return (
    (mark === "exclude"
      ? node.labels[Label.excludeFromLoadBalancers]
      : node.annotations[Annotation.scaleDownDisabled]) !== undefined
  );
}
