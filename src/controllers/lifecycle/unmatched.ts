import { isResourceName } from "../../gce/names.ts";
import { claimsOf, type Fleet } from "../../fleet/fleet.ts";
import { parseNodeName } from "../../fleet/match.ts";
import type { Kubelet } from "../../fleet/heartbeats.ts";
import type { NodeView } from "../../kube/nodes.ts";
import type { Proof } from "./deleter.ts";
import { describeEvidence } from "./plan.ts";

/** The zones in which no VM goes by the Node's name. Undefined if one does, or if the search was incomplete. */
export async function zonesWithoutVm(
  node: NodeView,
  fleet: Fleet,
  signal: AbortSignal,
): Promise<readonly string[] | undefined> {
  if (fleet.wrongProject) return undefined;
  const match = await fleet.matcher.match(claimsOf(node), signal);
  return match.kind === "none" ? match.zones : undefined;
}

/** Gets a fresh 404 from every zone, since the search in `zonesWithoutVm` may be too old to justify a deletion. */
export async function proveUnmatched(
  node: NodeView,
  kubelet: Kubelet,
  zones: readonly string[],
  fleet: Fleet,
  now: number,
  signal: AbortSignal,
): Promise<Proof | undefined> {
  const { firstLabel: name } = parseNodeName(node.name);
  const refs = isResourceName(name) ? zones.map((zone) => ({ project: fleet.cloud.project, zone, name })) : [];
  const readings = await fleet.matcher.confirm(refs, signal);
  if (readings.some(({ kind }) => kind !== "gone")) return undefined;
  return {
    node,
    reason: "unmatched",
    why: "no VM has its name and its kubelet has been silent for longer than --delete-unmatched-nodes-after",
    startedAt: Math.min(...readings.map(({ startedAt }) => startedAt), ...(refs.length === 0 ? [now] : [])),
    evidence: describeEvidence(node, kubelet, `no such VM in ${zones.join(", ")}`),
  };
}
