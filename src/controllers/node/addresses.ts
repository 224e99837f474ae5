import { canonicalIp } from "../../runtime/cidr.ts";
import { addressesOf, parseNodeIps } from "../../fleet/addresses.ts";
import type { Vm } from "../../fleet/vm.ts";
import type { NodeStatusAddress, NodeView } from "../../kube/nodes.ts";
import { Annotation } from "../../kube/well-known.ts";
import { invalidNodeIp, noAddresses, nodeIpMismatch, type Refusal } from "./refusals.ts";

/** The Node's `status.addresses` as its VM and its kubelet's `--node-ip` want them. */
export function wantedAddresses(node: NodeView, vm: Vm, stackType: string | undefined): NodeStatusAddress[] | Refusal {
  const cloud = addressesOf(vm.nics, stackType);
  if (!cloud.some(({ type }) => type === "InternalIP")) return noAddresses(vm);
  const all = [...cloud, ...node.addresses.filter(({ type }) => type === "Hostname")];

  const provided = node.annotations[Annotation.providedNodeIp];
  if (provided === undefined) return groupedByType(all);
  const nodeIps = parseNodeIps(provided);
  if (nodeIps === undefined) return invalidNodeIp(provided);
  const chosen = nodeIps.flatMap((ip) => cloud.find(({ address }) => canonicalIp(address) === ip) ?? []);
  if (chosen.length < nodeIps.length) return nodeIpMismatch(nodeIps, [vm]);
  // A chosen address is the only one of its type that remains.
  return groupedByType([...chosen, ...all.filter(({ type }) => !chosen.some((entry) => entry.type === type))]);
}

/** Upstream leaves a Node's addresses grouped by type. We keep that order, so that taking over rewrites no Node. */
function groupedByType(addresses: readonly NodeStatusAddress[]): NodeStatusAddress[] {
  const types = new Set(addresses.map(({ type }) => type));
  return [...types].flatMap((type) => addresses.filter((entry) => entry.type === type));
}
