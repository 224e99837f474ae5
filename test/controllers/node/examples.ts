import type { Nic, Vm } from "../../../src/fleet/vm.ts";
import { type NodeView, projectNode } from "../../../src/kube/nodes.ts";

export const aNic = (changes: Partial<Nic> = {}): Nic => ({
  name: "nic0",
  internalIpv4: "10.0.0.2",
  externalIpv4s: [],
  ipv6: undefined,
  aliasRanges: [],
  ...changes,
});

export const aVm = (changes: Partial<Vm> = {}): Vm => ({
  project: "shop",
  zone: "us-central1-a",
  name: "worker",
  id: "1",
  status: "RUNNING",
  machineType: "e2-small",
  hostname: undefined,
  provisioningModel: undefined,
  tags: [],
  nics: [aNic()],
  ...changes,
});

export const aNode = (changes: Partial<NodeView> = {}): NodeView => ({
  ...projectNode({ metadata: { name: "worker", uid: "uid" } }, undefined, 0),
  ...changes,
});
