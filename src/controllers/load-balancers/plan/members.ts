import { lastSegment } from "../../../gce/names.ts";
import { chunked } from "../../../runtime/collections.ts";
import type { MemberList } from "../resources.ts";
import type { Situation, Stage, Step } from "./steps.ts";

const MEMBERS_PER_CALL = 1000;
export const MAX_GROUP_MEMBERS = 1000;

/** `wanted` is empty for a zone without Nodes. With no Node anywhere, the last backends are kept. */
function memberSteps(
  situation: Situation,
  path: string,
  actual: ReadonlySet<string>,
  wanted: { has(member: string): boolean; keys(): Iterable<string> },
  stage: Stage,
): Record<"additions" | "removals", Step[]> {
  const { members, leftAlone } = situation.backends;
  const missing = [...wanted.keys()].filter((member) => !actual.has(member) && !situation.isUnusable(path, member));
  const surplus =
    members.size === 0
      ? []
      : [...actual].filter((member) => !wanted.has(member) && !leftAlone.has(lastSegment(member)));
  const steps = (kind: "addMembers" | "removeMembers", all: readonly string[], verb: string): Step[] =>
    chunked(all, MEMBERS_PER_CALL).map((batch) => {
      const more = batch.length > 3 ? ` and ${batch.length - 3} more` : "";
      return {
        kind,
        stage,
        path,
        members: batch,
        why: `it ${verb} ${batch.slice(0, 3).map(lastSegment).join(", ")}${more}`,
      };
    });
  return {
    additions: steps("addMembers", missing, "lacks"),
    removals: steps("removeMembers", surplus, "should not have"),
  };
}

export function poolMemberSteps(situation: Situation, pool: MemberList | undefined, stage: Stage): Step[] {
  const { additions, removals } = memberSteps(
    situation,
    situation.paths.pool,
    pool?.members ?? new Set(),
    situation.backends.members,
    stage,
  );
  // Additions first, so that the pool is never empty.
  return [...additions, ...removals];
}

/** Whether Compute keeps some VM of this group's zone out of our own group there. */
export function hasRefusedMembers({ backends, paths, isUnusable }: Situation, group: string): boolean {
  const [, zone = ""] = /zones\/([^/]+)\//.exec(group) ?? [];
  const ours = paths.groups.get(zone);
  return (
    ours !== undefined &&
    [...backends.members.keys()].some((member) => member.startsWith(`${zone}/`) && isUnusable(ours, member))
  );
}

/** The instance groups that internal load balancers need, and the steps to get them. */
export function planGroups(situation: Situation): { wanted: string[]; steps: Step[]; fullZones: string[] } {
  const { backends, paths } = situation;
  const plan = { wanted: [] as string[], steps: [] as Step[], fullZones: [] as string[] };
  for (const [zone, path] of paths.groups) {
    const group = situation.existing<MemberList>(path);
    const inZone = [...backends.members.keys()].filter(
      (member) => member.startsWith(`${zone}/`) && !backends.otherSubnet?.has(member),
    );
    const stays =
      group &&
      (backends.members.size === 0 || [...group.members].some((member) => backends.leftAlone.has(lastSegment(member))));
    if (inZone.length === 0 && !stays) continue;
    if (inZone.length > MAX_GROUP_MEMBERS) plan.fullZones.push(zone);
    plan.wanted.push(path);
    if (group === undefined) {
      plan.steps.push({ kind: "create", stage: "prepare", path, body: {}, why: "it is missing" });
    }
    const { additions, removals } = memberSteps(
      situation,
      path,
      group?.members ?? new Set(),
      new Set(inZone.slice(0, MAX_GROUP_MEMBERS)),
      "build",
    );
    const added = additions.flatMap((step) => ("members" in step ? step.members : [])).length;
    const fits = (group?.members.size ?? 0) + added <= MAX_GROUP_MEMBERS;
    plan.steps.push(...(fits ? [...additions, ...removals] : [...removals, ...additions]));
  }
  return plan;
}
