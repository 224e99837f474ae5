import { expect } from "vitest";
import { Annotation, TaintKey } from "../../../src/kube/well-known.ts";
import { eventually } from "../../support/eventually.ts";
import type { useSandbox } from "../../support/sandbox.ts";

export const QUICK = ["--node-monitor-period=300ms", "--gce-api-qps=1000"];

/** The steps that the lifecycle scenarios share, for the Nodes of one project. */
export function scenes(sandbox: Awaited<ReturnType<typeof useSandbox>>, project?: string) {
  const { gce } = sandbox;
  let controls = 0;

  /** Joins a Node and waits until it is initialised. */
  async function settled(name: string, options = {}, spec = {}) {
    const vm = gce.addVm({ name, project, ...spec });
    const { followVm = true, ...rest }: any = options;
    const kubelet = await sandbox.startKubelet({ name, providerID: vm.providerId, ...rest }, followVm ? vm : undefined);
    const node = await eventually(async () => {
      const current = await sandbox.node(name);
      expect(current.metadata.annotations[Annotation.instanceId]).toBe(vm.id);
      expect(await sandbox.taints(name)).not.toContain(TaintKey.uninitialized);
      return current;
    });
    return { vm, kubelet, uid: node.metadata.uid };
  }

  const deleted = (name: string) =>
    eventually(async () => expect((await sandbox.node(name))?.metadata.name).toBeUndefined());

  return {
    settled,
    deleted,
    uidOf: async (name: string) => (await sandbox.node(name))?.metadata.uid,
    gets: (name: string) => gce.countCalls({ method: "instances.get", name }),
    reasons: async (name: string) => (await sandbox.events(name)).map(({ reason }) => reason),
    /** Shows that the controller is deleting Nodes, and lasts longer than a silence takes to show. */
    async controlIsDeleted() {
      // Not Ready, so that the brake on mass deletions does not hold it.
      const { vm } = await settled(`control-${project ?? "main"}-${++controls}`, { ready: "False" });
      gce.deleteVm(vm);
      await deleted(vm.name);
    },
  };
}
