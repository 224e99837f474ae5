import type { NodeCache } from "../../kube/nodes.ts";
import type { Clock } from "../../runtime/clock.ts";

const WINDOW_MS = 60_000;
const FEW_NODES = 5;
const SHARE_OF_NODES = 0.1;

/** What a preview adds to the deletion of a Ready Node for a 404. */
export const BRAKE_CAVEAT: string = `If over ${FEW_NODES} Nodes, and over ${SHARE_OF_NODES * 100}% of all, lose their VMs within a minute, it may wait while it is Ready.`;

/** Whether the brake would hold some of this many deletions within a minute. */
export function engagesBrake(deletions: number, clusterSize: number): boolean {
  return deletions > Math.max(FEW_NODES, clusterSize * SHARE_OF_NODES);
}

/**
 * A zone that is cut off can answer 404 for every VM while its kubelets cannot reach us, which looks just like
 * a mass deletion. So past a few Nodes in a minute, a 404 no longer deletes a Node that is still Ready.
 */
export class Brake {
  /** When each Node was deleted for a 404, by UID, oldest first. */
  private readonly deletions = new Map<string, number>();

  constructor(
    private readonly nodes: NodeCache,
    private readonly clock: Clock,
  ) {}

  /** Whether it holds back the deletion of this Node. One that has been counted already is not held. */
  holds(uid: string): boolean {
    for (const [each, at] of this.deletions) {
      if (this.clock.now() - at < WINDOW_MS) break;
      this.deletions.delete(each);
    }
    if (this.deletions.size < FEW_NODES || this.deletions.has(uid)) return false;
    // The share is of the cluster as it was before these deletions.
    const remaining = [...this.nodes.values()].filter((node) => !this.deletions.has(node.uid)).length;
    return engagesBrake(this.deletions.size + 1, remaining + this.deletions.size);
  }

  count(uid: string): void {
    if (!this.deletions.has(uid)) this.deletions.set(uid, this.clock.now());
  }
}
