import { expect } from "vitest";
import { Admin, NODES } from "../../sandbox/kube/admin.ts";
import { type ControlPlane, type ControlPlaneOptions, startControlPlane } from "../../sandbox/kube/control-plane.ts";
import { eventually } from "./eventually.ts";

/** The API server makes these just after it has become ready. */
const LATE_OBJECTS = [
  "/api/v1/namespaces/default/services/kubernetes",
  "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication",
];

/** What this worker's earlier files have given back. Their programs and folders end with the worker. */
const idle: Awaited<ReturnType<typeof startReusable>>[] = [];

/**
 * A control plane that holds only what a new one would. Starting one costs more CPU time than most
 * files' tests, so closing it keeps it for the next file, unless it needed arguments of its own.
 */
export async function borrowControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  if (options.apiServerArgs || options.nodeLifecycle) return startControlPlane(options);
  const used = idle.pop();
  await used?.empty();
  const lent = used ?? (await startReusable({ ...options, audit: true }));
  // Closing the file's own client is what stops its kubelets.
  const admin = await Admin.connect(lent.controlPlane.kubeconfig);
  return {
    ...lent.controlPlane,
    admin,
    async close() {
      await admin.close();
      idle.push(lent);
    },
  };
}

async function startReusable(options: ControlPlaneOptions) {
  const controlPlane = await startControlPlane(options);
  const { admin } = controlPlane;
  for (const path of LATE_OBJECTS) await eventually(async () => expect(await admin.get(path), path).toBeDefined());
  const rewind = await controlPlane.checkpoint();
  const cached = (path: string) => admin.get<{ items: object[] }>(`${path}?resourceVersion=0`);
  return {
    controlPlane,
    async empty() {
      // The last file may have left it stopped.
      await controlPlane.startApiServer();
      await eventually(async () => {
        await rewind();
        // A manager's first list may come from the API server's cache, which follows etcd a moment later.
        expect((await cached(NODES))?.items).toEqual([]);
        expect((await cached("/api/v1/services"))?.items).toHaveLength(1);
      });
    },
  };
}
