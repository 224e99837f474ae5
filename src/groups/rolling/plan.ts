import { InvalidInputError } from "../../runtime/errors.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { Label } from "../../kube/well-known.ts";
import type { Group, Member } from "../groups.ts";
import { type NodeFinder, updateOf } from "../member-state.ts";
import type { RollStep } from "./journal.ts";
import type { Members } from "./group-watcher.ts";

export interface RollOptions {
  /** A count, or a percentage of the group such as `25%`. */
  readonly maxSurge?: string | undefined;
  readonly maxUnavailable?: string | undefined;
  /** The size that a surge may not pass, for a group that has no maximum of its own. */
  readonly maxSize?: number | undefined;
  /** Also replace members that are current. */
  readonly force?: boolean | undefined;
}

export interface Pace {
  /** Members that are replaced at once by first adding their successor. */
  readonly surge: number;
  /** Members that are replaced at once in place, during which the group lacks them. */
  readonly unavailable: number;
}

/** The member of this name, unless it is absent or being deleted. */
export function staying(members: Members, name: string | undefined): Member | undefined {
  const member = members.get(name ?? "");
  return member?.state === "deleting" ? undefined : member;
}

export function missingNodesError(names: readonly string[]): Error {
  return new InvalidInputError(
    `these members run, but have no Node that could be drained: ${names.slice(0, 10).join(", ")}. Wait for their Nodes and check their providerIDs, or pass --allow-missing-nodes to go on without a drain`,
  );
}

/** Standby VMs are left alone: they have no Ready Node to wait for, and a running successor would grow the group. */
export function takesPart({ state, standby }: Member): boolean {
  return state !== "deleting" && !standby;
}

/** The members that are not `known` to the journal. Standby VMs are never in the journal, but are not new. */
export function newcomers(members: Members, known: ReadonlySet<string>): Member[] {
  return [...members.values()].filter((member) => !known.has(member.name) && takesPart(member));
}

/**
 * Decides how a step resumes that was "surging" when the last run ended. If its successor does not exist, it goes back
 * to "waiting", under the limits of this run. If the last run resized the group but never learned the new name, the
 * step removes a member from `unclaimed` and adopts it: two steps sharing a successor would shrink the group.
 */
export function resumed(step: RollStep, members: Members, unclaimed: Member[] = []): RollStep {
  if (step.phase !== "surging" || !staying(members, step.name) || staying(members, step.successor)) return step;
  const newcomer = step.successor ? undefined : unclaimed.shift();
  return newcomer ? { ...step, successor: newcomer.name } : { ...step, phase: "waiting" };
}

/**
 * With --max-unavailable 0, a resumed "draining" step would never be permitted to go on. If its member is still
 * serving, the step goes back to "waiting", so that it gets a successor first.
 */
export function withinPace(step: RollStep, { unavailable }: Pace, serves: boolean): RollStep {
  return step.phase === "draining" && unavailable === 0 && serves
    ? { name: step.name, id: step.id, phase: "waiting" }
    : step;
}

export function selectOutdated(
  members: readonly Member[],
  nodeOf: NodeFinder,
  force = false,
): { member: Member; why: string }[] {
  return members.flatMap((member) => {
    const { state, why } = updateOf(member, nodeOf(member));
    if (member.state === "deleting" || (state !== "outdated" && !force)) return [];
    return { member, why: state === "outdated" ? why : "--force was given" };
  });
}

/** `size` is the group's own, without any surge that is under way. */
export function paceOf(group: Group, size: number, nodes: readonly NodeView[], options: RollOptions): Pace {
  const controlPlane = nodes.some((node) => node.labels[Label.controlPlane] !== undefined);
  const room = Math.min(group.maxSize ?? Infinity, options.maxSize ?? Infinity) - size;
  const obstacle =
    (controlPlane && "it holds control-plane Nodes") ||
    (group.stateful && "a successor would lack its member's stateful disks and addresses") ||
    (group.provider === "spotinst" && "Spotinst does not say which members it adds") ||
    (group.rebalances && "GCE would rebalance its zones by deleting VMs without a drain") ||
    (room < 1 && "it is at its maximum size");
  const asked = amount("--max-surge", options.maxSurge, size, Math.ceil);
  if (asked && obstacle) {
    throw new InvalidInputError(`group ${group.name} cannot surge, as ${obstacle}. Use --max-unavailable instead`);
  }
  const surge = obstacle ? 0 : Math.min(room, asked ?? 1);
  const roundDown = (share: number): number => Math.max(Math.floor(share), Math.sign(share));
  const unavailable = amount("--max-unavailable", options.maxUnavailable, size, roundDown) ?? Number(surge === 0);
  if (surge + unavailable === 0) throw new InvalidInputError("--max-surge and --max-unavailable cannot both be 0");
  return { surge, unavailable };
}

function amount(
  flag: string,
  text: string | undefined,
  size: number,
  round: (share: number) => number,
): number | undefined {
  if (text === undefined) return undefined;
  const [, digits, percent] = /^(\d{1,4})(%?)$/.exec(text) ?? [];
  if (digits === undefined || (percent && Number(digits) > 100)) {
    throw new InvalidInputError(`${flag} must be a count or a percentage, such as 2 or 25%`);
  }
  return percent ? round((size * Number(digits)) / 100) : Number(digits);
}
