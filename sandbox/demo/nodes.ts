import type { V1Node } from "@kubernetes/client-node";
import { Label, TaintKey } from "../../src/kube/well-known.ts";
import { NODES } from "../kube/admin.ts";
import type { Sandbox } from "../sandbox.ts";
import type { Stage } from "./stage.ts";

const STOPPING = "worker-2";
const VANISHING = "worker-3";
const NAMES = ["worker-1", STOPPING, VANISHING, "worker-4"];

/** Comes before the controller manager starts, to show Nodes as their kubelets leave them. */
export async function registerNodes(stage: Omit<Stage, "until">): Promise<void> {
  const { gce, join } = stage.sandbox;
  await Promise.all(
    NAMES.map((name, index) => join({ name, zone: gce.zones[index % gce.zones.length], tags: ["node"] })),
  );
  stage.say(`\n${NAMES.length} VMs boot. Their Nodes stay tainted until a cloud controller acts.`);
  await showNodes(stage);
}

export async function nodesJoin(stage: Stage): Promise<void> {
  await stage.until("Every Node is initialised", async () =>
    (await nodes(stage.sandbox)).every((node) => !taints(node).includes(TaintKey.uninitialized)),
  );
  await showNodes(stage);
}

export async function vmsGoAway(stage: Stage): Promise<void> {
  const { gce, admin } = stage.sandbox;
  const node = (name: string): Promise<V1Node | undefined> => admin.get(`${NODES}/${name}`);
  stage.say(`The VM ${STOPPING} stops and the VM ${VANISHING} is deleted.`);
  gce.stopVm(STOPPING);
  gce.deleteVm(VANISHING);
  await Promise.all([
    stage.until(`The Node ${STOPPING} is kept, with the shutdown taint`, async () =>
      taints(await node(STOPPING)).includes(TaintKey.shutdown),
    ),
    stage.until(`The Node ${VANISHING} is deleted`, async () => !(await node(VANISHING))),
  ]);
  await showNodes(stage);
}

async function showNodes({ sandbox, table }: Omit<Stage, "until">): Promise<void> {
  const rows = (await nodes(sandbox)).map((node) => {
    const { name = "", labels = {} } = node.metadata ?? {};
    return [
      name,
      sandbox.gce.getVm(name)?.status,
      node.status?.addresses?.find(({ type }) => type === "InternalIP")?.address,
      labels[Label.instanceType],
      node.spec?.providerID,
      taints(node)
        .map((key) => key.split("/").at(-1))
        .join(","),
    ].map((cell) => cell || "<none>");
  });
  table(["NODE", "VM", "INTERNAL-IP", "TYPE", "PROVIDER-ID", "TAINTS"], rows);
}

function nodes({ admin }: Sandbox): Promise<V1Node[]> {
  return admin.list(NODES);
}

function taints(node: V1Node | undefined): string[] {
  return node?.spec?.taints?.map(({ key }) => key) ?? [];
}
