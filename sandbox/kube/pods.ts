import type { V1Pod } from "@kubernetes/client-node";
import { type ObjectView, WatchCache } from "../../src/kube/watch-cache.ts";
import { createRuntime } from "../../src/runtime/runtime.ts";
import type { Admin } from "./admin.ts";

const RETRY_MS = 500;

interface PodView extends ObjectView {
  readonly key: string;
  readonly path: string;
  readonly due: "start" | "remove" | undefined;
}

/** The part of the kubelets that a drain sees: a Pod bound to a Node becomes Ready, and goes once it is deleted. */
export function runPods(admin: Admin): void {
  const { client, signal } = admin;
  const runtime = createRuntime();
  const pods = new WatchCache<V1Pod, PodView>(client, { path: "/api/v1/pods", keyOf, project }, runtime);

  async function serve(pod: PodView): Promise<void> {
    const { key, path, uid, due } = pod;
    while (due && pods.get(key) === pod) {
      try {
        if (due === "remove") {
          const body = { gracePeriodSeconds: 0, preconditions: { uid } };
          return await client.request({ method: "DELETE", path, body }, signal);
        }
        const status = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
        return void (await admin.patch(`${path}/status`, { status }));
      } catch {
        await runtime.clock.sleep(RETRY_MS, signal);
      }
    }
  }

  // Both reject only when the sandbox closes.
  pods.changes.add((pod) => void (pod && serve(pod).catch(() => {})));
  pods.run(signal).catch(() => {});
}

function keyOf({ metadata }: V1Pod): string {
  return `${metadata?.namespace}/${metadata?.name}`;
}

function project(pod: V1Pod): PodView {
  const { namespace, name, uid = "", resourceVersion = "", deletionTimestamp } = pod.metadata ?? {};
  const step = deletionTimestamp ? "remove" : pod.status?.phase === "Pending" ? "start" : undefined;
  const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
  return { uid, resourceVersion, key: keyOf(pod), path, due: pod.spec?.nodeName ? step : undefined };
}
