import type { V1Node } from "@kubernetes/client-node";
import type { Priority } from "../runtime/wait-line.ts";
import type { KubeClient, KubeRequest } from "./client.ts";
import { isKubeError, KubeError } from "./errors.ts";
import type { NodeCondition } from "./network-condition.ts";
import type { NodeCache, NodeStatusAddress, NodeView, Taint } from "./nodes.ts";

/** A null label or annotation is removed. */
export interface NodePatch {
  readonly labels?: Readonly<Record<string, string | null>> | undefined;
  readonly annotations?: Readonly<Record<string, string | null>> | undefined;
  readonly spec?: {
    readonly providerID?: string;
    readonly taints?: readonly Taint[];
    readonly unschedulable?: boolean;
    readonly podCIDR?: string;
    readonly podCIDRs?: readonly string[];
  };
}

/** `node` is the Node as it now stands, for planning the next step. */
export type WriteResult =
  { readonly kind: "written" | "conflict"; readonly node: NodeView } | { readonly kind: "gone" };

/** Writes to Nodes. Every write carries the UID, so it cannot reach a later Node of the same name. */
export class NodeWriter {
  constructor(
    private readonly client: KubeClient,
    private readonly nodes: NodeCache,
  ) {}

  setAddresses(
    node: NodeView,
    addresses: readonly NodeStatusAddress[],
    signal: AbortSignal,
    annotations?: NodePatch["annotations"],
  ): Promise<WriteResult> {
    const body = { metadata: { uid: node.uid, annotations }, status: { addresses } };
    return this.write(node, { method: "PATCH", path: `${pathOf(node)}/status`, body }, signal);
  }

  /** Merged by type, so other conditions stay. */
  async setCondition(node: NodeView, condition: NodeCondition, signal: AbortSignal): Promise<void> {
    const now = new Date().toISOString();
    const conditions = [{ ...condition, lastHeartbeatTime: now, lastTransitionTime: now }];
    const body = { metadata: { uid: node.uid }, status: { conditions } };
    const { kind } = await this.write(
      node,
      { method: "PATCH", path: `${pathOf(node)}/status`, patchType: "strategic-merge", body },
      signal,
    );
    if (kind === "conflict") throw new KubeError("conflict", `the condition ${condition.type} met a conflicting write`);
  }

  patch(node: NodeView, patch: NodePatch, priority: Priority, signal: AbortSignal): Promise<WriteResult> {
    const { labels, annotations, spec } = patch;
    // Taints are replaced as a whole, so the version is what protects other writers' changes.
    const resourceVersion = spec && node.resourceVersion;
    const body = { metadata: { uid: node.uid, resourceVersion, labels, annotations }, spec };
    return this.write(node, { method: "PATCH", path: pathOf(node), body, priority }, signal);
  }

  /** False when the Node has changed or gone since `node` was read. */
  async delete(node: NodeView, guardWrite: () => void, signal: AbortSignal): Promise<boolean> {
    const body = { preconditions: { uid: node.uid, resourceVersion: node.resourceVersion } };
    try {
      await this.client.request({ method: "DELETE", path: pathOf(node), body, guardWrite }, signal);
      return true;
    } catch (error) {
      if (isKubeError(error, "conflict", "notFound")) return false;
      throw error;
    }
  }

  private async write(node: NodeView, request: KubeRequest, signal: AbortSignal): Promise<WriteResult> {
    try {
      return this.result("written", node, await this.client.request<V1Node>(request, signal));
    } catch (error) {
      if (!isKubeError(error, "conflict", "notFound")) throw error;
      if (error.kind === "notFound") return { kind: "gone" };
      // Even a write without a version can conflict: the API server gives up on a race that it keeps losing.
      return this.result("conflict", node, await this.client.get<V1Node>(pathOf(node), signal));
    }
  }

  private result(kind: "written" | "conflict", before: NodeView, reply: V1Node | undefined): WriteResult {
    const node = reply && this.nodes.accept(reply);
    return node?.uid === before.uid ? { kind, node } : { kind: "gone" };
  }
}

function pathOf(node: NodeView): string {
  return `/api/v1/nodes/${encodeURIComponent(node.name)}`;
}
