import type { RollJournal, RollStep } from "./journal.ts";
import type { NodeMarker } from "./node-marker.ts";
import type { RollParts } from "./parts.ts";
import type { Pace } from "./plan.ts";
import { GaveWay, Replacer } from "./replacer.ts";
import type { GroupWatcher } from "./group-watcher.ts";
import { Turns } from "./turns.ts";

type Way = "bySurge" | "inPlace";

/** Takes the journal's steps, several at a time. After a failure, those under way finish and no more start. */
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
    // What an earlier run left half done comes first, so that it counts against no limit twice.
    const halfDone = steps.filter(({ phase }) => phase === "surging" || phase === "draining" || phase === "replacing");
    await this.together(
      halfDone.map((step) =>
        this.take(this.turns.begin(step), step.phase === "surging" ? "bySurge" : "inPlace", signal),
      ),
    );
    // Until one new member is known to work, only one is risked.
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
