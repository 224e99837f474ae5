import type { Settings } from "../config/settings.ts";
import { Label } from "../kube/well-known.ts";
import type { Connection } from "../manager/connect.ts";
import { explainNodes, type NodeExplanation } from "../manager/explain-nodes.ts";
import { messageOf } from "../runtime/text.ts";
import { type Diagnosis, fault, ok, warning } from "./diagnosis.ts";

export async function checkNodes(
  settings: Settings,
  connection: Connection,
  signal: AbortSignal,
): Promise<Diagnosis[]> {
  // The lifecycle controller's verdicts would add a wait for kubelets, and nothing about VMs.
  const matching: Settings = { ...settings, controllers: new Set(["cloud-node-controller"]) };
  try {
    const nodes = await explainNodes(matching, connection, undefined, signal);
    const found = nodes.filter(({ vmId }) => vmId !== undefined).length;
    const unreadable = nodes.filter(({ state }) => state === "unreadable");
    const problems = [...diagnoseUnreadable(unreadable), ...nodes.flatMap(diagnose)];
    return problems.length > 0
      ? problems
      : [ok("nodes", `Nodes with a VM: ${found}. Unmanaged: ${nodes.length - found}`)];
  } catch (error) {
    return [fault("nodes", messageOf(error), "Run doctor as a user who may list Nodes.")];
  }
}

/** One line, since they nearly always share a cause. */
function diagnoseUnreadable(nodes: readonly NodeExplanation[]): Diagnosis[] {
  const [first] = nodes;
  if (first === undefined) return [];
  const message = `Nodes whose VM could not be read: ${nodes.length}. ${first.node}: ${first.findings[0]?.why}`;
  return [fault("nodes", message, "Correct the faults above, or see CloudLookupFailed in docs/troubleshooting.md.")];
}

function diagnose({ node, vm, state, findings: [finding] }: NodeExplanation): Diagnosis[] {
  if (state === "unreadable") return [];
  if (state === "gone") {
    const fix = `The lifecycle controller deletes it once its kubelet is silent. If it stays, run "gce-ccm explain ${node}".`;
    return [warning("nodes", `${node}: its VM, ${vm}, does not exist`, fix)];
  }
  if (finding?.blockedBy) {
    const report = state === "unmatched" ? fault : warning;
    return [report("nodes", `${node}: ${finding.why}`, `See ${finding.blockedBy} in docs/troubleshooting.md.`)];
  }
  if (state !== "unmatched") return [];
  const fix = `Register it again with the kubelet's --cloud-provider=external, or label it ${Label.unmanaged}=true.`;
  return [warning("nodes", `${node}: ${finding?.why}`, fix)];
}
