import { parseNodeIps } from "../../fleet/addresses.ts";
import { claimsOf, type Fleet } from "../../fleet/fleet.ts";
import { parseNodeName } from "../../fleet/match.ts";
import type { Found } from "../../fleet/zone-reader.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { Annotation, TaintKey } from "../../kube/well-known.ts";
import { invalidNodeIp, invalidProviderId, otherProject, type Refusal, unmatched, vmNotFound } from "./refusals.ts";

export type Observation =
  | { readonly kind: "vm"; readonly found: Found; readonly matchedBy: string }
  /** `final` when only a change of the Node or of our flags can alter it. */
  | { readonly kind: "refused"; readonly refusal: Refusal; readonly final: boolean }
  | { readonly kind: "leftAlone"; readonly why: string; readonly final: boolean };

/** Finds a Node's VM with requests that start now. Throws when the cloud cannot be read. */
export async function observeNode(node: NodeView, fleet: Fleet, signal: AbortSignal): Promise<Observation> {
  const ownership = fleet.ownershipOf(node);
  switch (ownership.kind) {
    case "optedOut":
      return { kind: "leftAlone", why: `it has the label ${ownership.label}=true`, final: true };
    case "otherCloud":
      return { kind: "leftAlone", why: "its providerID belongs to another provider", final: true };
    case "unresolvedProject":
      return { kind: "leftAlone", why: `project number ${ownership.project} is still being looked up`, final: true };
    case "malformed":
      return { kind: "refused", refusal: invalidProviderId(node.providerId ?? ""), final: true };
    case "otherProject":
      return { kind: "refused", refusal: otherProject(ownership.project, fleet.cloud.project), final: true };
    case "unidentified":
      // An internal DNS name carries its project, so such a Node is not matched by its name alone.
      if (fleet.wrongProject && parseNodeName(node.name).form !== "internal") {
        return { kind: "refused", refusal: { reason: "OtherProject", message: fleet.wrongProject }, final: false };
      }
      return hasTaint(node, TaintKey.uninitialized)
        ? matchJoining(node, fleet, signal)
        : matchUntainted(node, fleet, signal);
    case "ours": {
      const reading = await fleet.inventory.read(ownership.ref, signal);
      if (reading.kind === "found") return { kind: "vm", found: reading, matchedBy: "providerID" };
      if (hasTaint(node, TaintKey.uninitialized)) {
        return { kind: "refused", refusal: vmNotFound(ownership.ref), final: false };
      }
      return { kind: "leftAlone", why: "its VM does not exist", final: true };
    }
  }
}

async function matchJoining(node: NodeView, fleet: Fleet, signal: AbortSignal): Promise<Observation> {
  const provided = node.annotations[Annotation.providedNodeIp];
  if (provided !== undefined && parseNodeIps(provided) === undefined) {
    return { kind: "refused", refusal: invalidNodeIp(provided), final: true };
  }
  const claims = claimsOf(node);
  const match = await fleet.matcher.match(claims, signal);
  if (match.kind === "matched") return { kind: "vm", found: match.found, matchedBy: match.by };
  return { kind: "refused", refusal: unmatched(claims, match, fleet.cloud.project), final: match.kind === "elsewhere" };
}

/** A Node that never asked for a cloud provider may be any machine, so a name alone is not enough. */
async function matchUntainted(node: NodeView, fleet: Fleet, signal: AbortSignal): Promise<Observation> {
  const claims = claimsOf(node);
  const hasAddress = Boolean(claims.nodeIps?.length || claims.reportedIps?.length);
  const match = hasAddress ? await fleet.matcher.match(claims, signal) : undefined;
  if (match?.kind === "matched") return { kind: "vm", found: match.found, matchedBy: match.by };
  const why = "it has no providerID and no uninitialized taint, and no VM has both its name and its address";
  return { kind: "leftAlone", why, final: !hasAddress };
}
