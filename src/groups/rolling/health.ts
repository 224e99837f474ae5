import type { Member } from "../groups.ts";
import type { RollStep } from "./journal.ts";
import { staying, takesPart } from "./plan.ts";
import type { Members } from "./group-watcher.ts";

export interface Health {
  /** How many serving members the group lacks, against its size without a surge. A serving successor counts as one. */
  readonly shortfall: number;
  /** The members that do not serve. */
  readonly down: readonly string[];
}

/** Judges the whole group: old members and new, and any that joined during the roll. */
export function healthOf(members: Members, steps: Iterable<RollStep>, serves: (member: Member) => boolean): Health {
  const down = [...members.values()].filter((member) => takesPart(member) && !serves(member));
  let surplus = 0;
  for (const { name, phase, successor } of steps) {
    const present = [name, successor].filter((each) => staying(members, each)).length;
    if (phase === "surging" && present === 2) surplus++;
    // Spotinst lists no member between one's removal and its replacement's launch.
    if ((phase === "draining" || phase === "replacing") && present === 0) surplus--;
  }
  return { shortfall: down.length - surplus, down: down.map(({ name }) => name) };
}
