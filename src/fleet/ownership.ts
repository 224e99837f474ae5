import { parseProviderId, type VmRef } from "../gce/names.ts";
import type { NodeView } from "../kube/nodes.ts";
import { Label } from "../kube/well-known.ts";

export type Ownership =
  /** `ref.project` is the project's id, even where the providerID gives its number. */
  | { readonly kind: "ours"; readonly ref: VmRef }
  | { readonly kind: "unidentified" }
  | { readonly kind: "optedOut"; readonly label: string }
  | { readonly kind: "otherCloud" | "malformed" }
  | { readonly kind: "otherProject" | "unresolvedProject"; readonly project: string };

export interface OwnershipRules {
  readonly project: string;
  readonly multiProject: boolean;
  /** Undefined for a project number that has not been looked up yet. */
  idOf(project: string): string | undefined;
}

/** Whether a Node is ours to change. */
export function ownershipOf(node: Pick<NodeView, "providerId" | "labels">, rules: OwnershipRules): Ownership {
  const label = [Label.unmanaged, Label.gkeUnmanaged].find((key) => node.labels[key]?.toLowerCase() === "true");
  if (label) return { kind: "optedOut", label };
  if (node.providerId === undefined) return { kind: "unidentified" };
  if (!node.providerId.startsWith("gce:")) return { kind: "otherCloud" };
  const ref = parseProviderId(node.providerId);
  if (ref === undefined) return { kind: "malformed" };
  const project = rules.idOf(ref.project);
  if (project === undefined) return { kind: "unresolvedProject", project: ref.project };
  if (project !== rules.project && !rules.multiProject) return { kind: "otherProject", project };
  return { kind: "ours", ref: { ...ref, project } };
}
