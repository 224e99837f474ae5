import type { NodePatch, NodeWriter } from "../../kube/node-writer.ts";
import { hasTaint, type NodeView, withoutTaint } from "../../kube/nodes.ts";
import { Annotation, Label, TaintKey } from "../../kube/well-known.ts";

export type Mark = "taint" | "cordon" | "exclude" | "shield";

const CONFLICT_ATTEMPTS = 10;

/** What a roll puts on Nodes. An annotation, written with them, lists those that were not there already. */
export class Marks {
  constructor(
    private readonly writer: NodeWriter,
    private readonly rollId: string,
  ) {}

  add(node: NodeView, marks: readonly Mark[], signal: AbortSignal): Promise<void> {
    return this.edit(node, signal, (current) => {
      const missing = marks.filter((mark) => !bears(current, mark));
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

  private ours(node: NodeView): Mark[] {
    const [rollId, marks] = node.annotations[Annotation.rollingUpdate]?.split(":") ?? [];
    return rollId === this.rollId && marks ? (marks.split(",") as Mark[]) : [];
  }

  /** Sets `changed`, or clears them when nothing remains `owned`. */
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

function bears(node: NodeView, mark: Mark): boolean {
  if (mark === "taint") return hasTaint(node, TaintKey.scheduledForUpdate);
  if (mark === "cordon") return node.unschedulable;
  return (
    (mark === "exclude"
      ? node.labels[Label.excludeFromLoadBalancers]
      : node.annotations[Annotation.scaleDownDisabled]) !== undefined
  );
}
