import type { V1Pod } from "@kubernetes/client-node";
import { formatDuration } from "../../config/duration.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isKubeError, KubeError } from "../../kube/errors.ts";
import type { DrainTimings, RollParts } from "./parts.ts";

const POLL_MS = 1000;

/** Evicts a cordoned Node's Pods and waits until they are gone. A disruption budget is never bypassed. */
export async function drain(
  { client, clock, timings, say }: RollParts<DrainTimings>,
  nodeName: string,
  signal: AbortSignal,
  /** Called before each round of evictions. It can end the drain by throwing. */
  confirm?: () => Promise<void>,
): Promise<void> {
  const giveUpAt = clock.now() + timings.drainTimeoutMs;
  const reported = new Set<string>();
  const isExempt = exemptionTest(client, signal);
  for (;;) {
    // Listed each time, since a Pod can still arrive just after the cordon.
    const pods = await client.list<V1Pod>("/api/v1/pods", { fieldSelector: `spec.nodeName=${nodeName}` }, signal);
    await confirm?.();
    const holdUps = await Promise.all(
      pods.map(async (pod) => ((await isExempt(pod)) ? [] : [await evict(client, pod, signal)])),
    );
    const remaining = holdUps.flat();
    if (remaining.length === 0) return;
    for (const { pod, refusal } of remaining) {
      if (refusal && !reported.has(pod)) say(`${nodeName}: waiting for Pod ${pod}: ${refusal}`);
      if (refusal) reported.add(pod);
    }
    if (clock.now() >= giveUpAt) {
      const blockers = remaining.map(({ pod, refusal }) => `${pod} (${refusal ?? "still terminating"})`);
      throw new Error(
        `Node ${nodeName} was not drained within ${formatDuration(timings.drainTimeoutMs)}, because of ${blockers.slice(0, 5).join(", ")}`,
      );
    }
    await clock.sleep(POLL_MS, signal);
  }
}

/** Makes the test for Pods that are not evicted: mirror Pods and Pods of an existing DaemonSet would only come back. */
function exemptionTest(client: KubeClient, signal: AbortSignal): (pod: V1Pod) => Promise<boolean> {
  const daemonSets = new Map<string, Promise<unknown>>();
  return async ({ metadata = {}, status }) => {
    if (metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined) return true;
    const owner = metadata.ownerReferences?.find(({ controller }) => controller);
    if (owner?.kind !== "DaemonSet" || status?.phase === "Succeeded" || status?.phase === "Failed") return false;
    // A DaemonSet of another API group cannot be looked up here, and is assumed to exist.
    if (!owner.apiVersion.startsWith("apps/")) return true;
    const path = `/apis/apps/v1/namespaces/${metadata.namespace}/daemonsets/${encodeURIComponent(owner.name)}`;
    if (!daemonSets.has(path)) daemonSets.set(path, client.get(path, signal));
    return (await daemonSets.get(path)) !== undefined;
  };
}

async function evict(
  client: KubeClient,
  { metadata = {} }: V1Pod,
  signal: AbortSignal,
): Promise<{ pod: string; refusal?: string }> {
  const { namespace, name, uid, deletionTimestamp } = metadata;
  const pod = `${namespace}/${name}`;
  if (deletionTimestamp) return { pod };
  const body = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { namespace, name },
    deleteOptions: { preconditions: { uid } },
  };
  try {
    await client.request(
      { method: "POST", path: `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, body, retryThrottled: false },
      signal,
    );
    return { pod };
  } catch (error) {
    if (isKubeError(error, "notFound", "conflict")) return { pod };
    if (!(error instanceof KubeError)) throw error;
    if (error.status === 429) {
      const budget = error.message.includes("disruption budget");
      return { pod, refusal: budget ? "its disruption budget allows no eviction now" : "the API server is too busy" };
    }
    if (error.kind === "denied" && error.message.includes("being terminated")) {
      return { pod, refusal: "its namespace is being deleted" };
    }
    throw error;
  }
}
