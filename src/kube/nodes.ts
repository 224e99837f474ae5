import { isDeepStrictEqual } from "node:util";
import type { V1Node, V1NodeCondition } from "@kubernetes/client-node";
import { pick } from "../runtime/collections.ts";
import type { Query } from "../runtime/http.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { KubeClient } from "./client.ts";
import { type ObjectView, WatchCache } from "./watch-cache.ts";
import { Annotation, type AnnotationKey, Label, type LabelKey } from "./well-known.ts";

export interface Taint {
  readonly key: string;
  readonly value?: string | undefined;
  readonly effect: string;
}

export interface NodeStatusAddress {
  readonly type: string;
  readonly address: string;
}

/** The part of a Node that the controllers read. */
export interface NodeView extends ObjectView {
  readonly name: string;
  /** When this process first saw this UID, on its own clock. */
  readonly seenAt: number;
  readonly createdAtEpochMs: number;
  readonly deleting: boolean;
  readonly labels: Readonly<Partial<Record<LabelKey, string>>>;
  readonly annotations: Readonly<Partial<Record<AnnotationKey, string>>>;
  readonly providerId: string | undefined;
  /** Whole, including fields that we do not know, because a patch replaces the list. */
  readonly taints: readonly Taint[];
  readonly unschedulable: boolean;
  readonly podCidrs: readonly string[];
  readonly addresses: readonly NodeStatusAddress[];
  readonly ready: string | undefined;
  /** When this process first saw the present value of `ready`. */
  readonly readySince: number;
  readonly networkUnavailable: { readonly status: string; readonly reason: string | undefined } | undefined;
  readonly bootId: string | undefined;
  /** When this process last saw `bootId` change. */
  readonly rebootSeenAtEpochMs: number | undefined;
  /** When the kubelet last posted its status, on its own clock and in whole seconds. */
  readonly statusPostedAtEpochMs: number | undefined;
}

export type NodeCache = WatchCache<V1Node, NodeView>;

const LABEL_KEYS = Object.values(Label);
const ANNOTATION_KEYS = Object.values(Annotation);
/** These change with every status that a kubelet posts, which is no news. */
const ROUTINE = { resourceVersion: undefined, statusPostedAtEpochMs: undefined };
const NONE: readonly never[] = [];

export function createNodeCache(client: KubeClient, runtime: Runtime, query?: Query): NodeCache {
  const project = (node: V1Node, previous: NodeView | undefined): NodeView =>
    projectNode(node, previous, runtime.clock.now());
  return new WatchCache(client, { path: "/api/v1/nodes", query, project }, runtime);
}

export function projectNode(node: V1Node, previous: NodeView | undefined, now: number): NodeView {
  const { metadata = {}, spec = {}, status = {} } = node;
  const readyCondition = status.conditions?.find((condition) => condition.type === "Ready");
  const ready = readyCondition?.status;
  const bootId = status.nodeInfo?.bootID;
  const network = status.conditions?.find((condition) => condition.type === "NetworkUnavailable");
  return {
    name: metadata.name ?? "",
    uid: metadata.uid ?? "",
    resourceVersion: metadata.resourceVersion ?? "",
    seenAt: previous?.seenAt ?? now,
    createdAtEpochMs: previous?.createdAtEpochMs ?? Date.parse(String(metadata.creationTimestamp ?? 0)),
    deleting: metadata.deletionTimestamp !== undefined,
    labels: pick(metadata.labels, LABEL_KEYS),
    annotations: pick(metadata.annotations, ANNOTATION_KEYS),
    providerId: spec.providerID || undefined,
    taints: spec.taints ?? NONE,
    unschedulable: spec.unschedulable ?? false,
    podCidrs: spec.podCIDRs ?? NONE,
    addresses: status.addresses ?? NONE,
    ready,
    readySince: previous !== undefined && previous.ready === ready ? previous.readySince : now,
    networkUnavailable: network && { status: network.status, reason: network.reason },
    bootId,
    rebootSeenAtEpochMs: previous && previous.bootId !== bootId ? Date.now() : previous?.rebootSeenAtEpochMs,
    statusPostedAtEpochMs: readyCondition && postedAt(readyCondition),
  };
}

/** No kubelet writes Unknown. Whoever does leaves the kubelet's last heartbeat, unless it stamps both times itself. */
function postedAt({ status, lastHeartbeatTime, lastTransitionTime }: V1NodeCondition): number | undefined {
  if (status === "Unknown" && lastHeartbeatTime === lastTransitionTime) return undefined;
  return Date.parse(String(lastHeartbeatTime)) || undefined;
}

/** Calls `listener` with the name of each Node that was added, deleted, or changed in a field that we read. */
export function onNodeChange(nodes: NodeCache, listener: (name: string) => void): void {
  nodes.changes.add((current, previous) => {
    const node = current ?? previous;
    const same = current && previous && isDeepStrictEqual({ ...current, ...ROUTINE }, { ...previous, ...ROUTINE });
    if (node && !same) listener(node.name);
  });
}

export function hasTaint(node: Pick<NodeView, "taints">, key: string): boolean {
  return node.taints.some((taint) => taint.key === key);
}

export function withoutTaint(taints: readonly Taint[], key: string): Taint[] {
  return taints.filter((taint) => taint.key !== key);
}
