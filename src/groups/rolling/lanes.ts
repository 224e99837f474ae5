import type { RollJournal, RollStep } from "./journal.ts";
import type { NodeMarker } from "./node-marker.ts";
import type { RollParts } from "./parts.ts";
import type { Pace } from "./plan.ts";
import { GaveWay, Replacer } from "./replacer.ts";
import type { GroupWatcher } from "./group-watcher.ts";
import { Turns } from "./turns.ts";

type Way = "bySurge" | "inPlace";

/**
 * Carries out the journal's steps in parallel lanes, each of which replaces one member at a time. There is a lane for
 * each member that --max-surge and --max-unavailable allow. After a failure, no new step starts.
 */
export class Lanes {
  private readonly turns: Turns;
  private readonly replacer: Replacer;

  constructor(
    private readonly parts: RollParts,
    private readonly watcher: GroupWatcher,
    private readonly journal: RollJournal,
    marker: NodeMarker,
    private readonly pace: Pace,
  ) {
    this.turns = new Turns(parts, watcher, journal, pace.unavailable);
    this.replacer = new Replacer(parts, watcher, journal, marker, this.turns);
  }

  async run(signal: AbortSignal): Promise<void> {
    const steps = [...this.journal.steps.values()];
    const { surge, unavailable } = this.pace;
    const ways = steps.slice(0, surge + unavailable).map((_, index): Way => (index < surge ? "bySurge" : "inPlace"));
    // Steps that an earlier run left unfinished go first, since they already use up part of the limits.
    const halfDone = steps.filter(({ phase }) => phase === "surging" || phase === "draining" || phase === "replacing");
    await this.together(
      halfDone.map((step) =>
        this.take(this.turns.begin(step), step.phase === "surging" ? "bySurge" : "inPlace", signal),
      ),
    );
    // The first member is replaced alone, so that a broken template costs at most one member.
    if (steps.every(({ phase }) => phase === "waiting")) await this.lane(ways[0] ?? "inPlace", 1, signal);
    await this.together(ways.map((way) => this.lane(way, Infinity, signal)));
    await this.turns.untilWhole(signal);
  }

  private async lane(way: Way, mostSteps: number, signal: AbortSignal): Promise<void> {
    for (let taken = 0; taken < mostSteps; taken++) {
      const step = this.turns.next(await this.watcher.members(signal));
      if (step === undefined) return;
      await this.take(step, way, signal);
    }
  }

  private async take(step: RollStep, way: Way, signal: AbortSignal): Promise<void> {
    try {
      await this.replacer[way](step, signal).finally(() => this.turns.end(step));
    } catch (error) {
      if (error instanceof GaveWay) return this.take(error.to, way, signal);
      throw error;
    }
    const { done, total } = this.journal.progress;
    this.parts.say(`${step.name}: done (${done} of ${total})`);
  }

  private async together(work: readonly Promise<void>[]): Promise<void> {
    for (const each of work) each.catch((error: unknown) => this.turns.fail(error));
    const failure = (await Promise.allSettled(work)).find((result) => result.status === "rejected");
    if (failure) throw failure.reason;
  }
}
