import { parseResourcePath } from "../../gce/names.ts";
import type { Plan, Situation } from "./plan/steps.ts";

export interface Replacements {
  /** Whether this Service's journal holds a forwarding rule that is being replaced. */
  readonly isReplacing: boolean;
  /** How many Services are between deleting a forwarding rule and making the next, and so need their quota back. */
  count(): number;
}

/** The quota that must be free before a plan is begun. Replacing a resource needs room for 0 more. */
export function roomNeeded(
  { newRules, steps }: Plan,
  { paths, existing }: Situation,
  replacements: Replacements,
): [collection: string, more: number][] {
  if (newRules === undefined) return [];
  const rules = steps.filter(({ path }) => parseResourcePath(path).collection === "forwardingRules");
  const waiting = rules.filter(({ stage }) => stage === "createRule");
  const leaving = rules.filter(({ stage }) => stage === "deleteRule");
  // Once the old rules are gone, nothing may keep their successors waiting. Until then, the journal proves nothing.
  if (replacements.isReplacing && leaving.length === 0) return [];
  if (waiting.length > 0 && leaving.length > 0 && rules.some(({ path }) => path !== paths.rule)) {
    const added = rules.filter(({ kind }) => kind === "create").length;
    return [["forwardingRules", Math.max(0, added - leaving.length)]];
  }
  // A rule is deleted only if all that is deleted with it can be made again.
  if (existing(paths.rule)) {
    const recreated = steps.filter(({ kind, path }) => kind === "create" && existing(path));
    return recreated.map(({ path }) => [parseResourcePath(path).collection, 0]);
  }
  // A new rule must leave room for those that other Services are replacing just now.
  const others = steps[0]?.stage === "createRule" ? replacements.count() : 0;
  return others > 0 ? [["forwardingRules", others + 1]] : [];
}
