import type { Member } from "../groups.ts";
import { type Health, healthOf } from "./health.ts";
import type { RollJournal, RollStep } from "./journal.ts";
import type { RollParts } from "./parts.ts";
import type { Members, GroupWatcher } from "./group-watcher.ts";

/** What a step is about to do to the group. Each stage needs permission anew, since Nodes can fail at any time. */
export type Disruption = "surge" | "drain" | "destroy";

interface Turn {
  /** The last stage that was permitted. */
  stage?: Disruption;
  asking?: boolean;
}

/**
 * Decides which member is replaced next, and when. A serving member may be drained or destroyed only if the group then
 * lacks at most `unavailable` members. Replacing a member that is down loses no capacity, so it is always permitted and
 * goes first.
 */
export class Turns {
  /** By member name, the steps under way. */
  private readonly turns = new Map<string, Turn>();
  private failure: unknown;

  constructor(
    private readonly parts: RollParts,
    private readonly watcher: GroupWatcher,
    private readonly journal: RollJournal,
    private readonly unavailable: number,
  ) {}

  begin(step: RollStep): RollStep {
    this.turns.set(step.name, {});
    return step;
  }

  /** Begins a waiting step, unless none is left or one has failed. */
  next(members: Members): RollStep | undefined {
    const step = this.failure ? undefined : (this.waitingAndDown(members) ?? this.waiting()[0]);
    return step && this.begin(step);
  }

  end({ name }: RollStep): void {
    this.turns.delete(name);
  }

  /**
   * Records a failure. Steps that would have to wait for permission then stop with this error, and no new one begins.
   */
  fail(error: unknown): void {
    this.failure ??= error;
  }

  /**
   * Waits for permission for the stage. If the wait is due to a "waiting" member that is down, it might never end, so
   * that member's step is begun and returned instead, and the caller must carry it out first.
   */
  async ask({ name }: RollStep, stage: Disruption, signal: AbortSignal): Promise<RollStep | undefined> {
    const turn: Turn = { ...this.turns.get(name), asking: true };
    this.turns.set(name, turn);
    let urgent: RollStep | undefined;
    let down: readonly string[] | undefined;
    // If no member is down, what the group lacks is a successor that is not listed.
    const what = (): string =>
      `${down?.slice(0, 5).join(", ") || "a successor"} to be a Ready Node, since replacing ${name} now would leave the group more than ${this.unavailable} short`;
    const check = (members: Members): boolean | "excused" => {
      const health = this.healthAfter(name, stage, members);
      const isDown = !this.watcher.isServing(members.get(name));
      if (isDown || health.shortfall <= this.unavailable) {
        Object.assign(turn, { stage, asking: false });
        return true;
      }
      if (this.failure) throw this.failure;
      urgent = this.waitingAndDown(members);
      if (urgent) return Boolean(this.begin(urgent));
      if ([...this.turns.values()].some(({ asking }) => !asking)) return "excused";
      const isNews = down === undefined;
      down = health.down.filter((each) => each !== name);
      if (isNews) this.parts.say(`Waiting for ${what()}`);
      return false;
    };
    await this.watcher.until(what, this.parts.timings.readyTimeoutMs, check, signal);
    return urgent;
  }

  /** Waits until every member is serving, since a roll that leaves members down has not succeeded. */
  async untilWhole(signal: AbortSignal): Promise<void> {
    const { timings, say } = this.parts;
    let down: readonly string[] = [];
    const what = (): string => `every member to be a Ready Node: ${down.slice(0, 5).join(", ")}`;
    const isWhole = (members: Members): boolean => {
      const isNews = down.length === 0;
      ({ down } = healthOf(members, [], (member) => this.watcher.isServing(member)));
      if (isNews && down.length > 0) say(`Waiting for ${what()}`);
      return down.length === 0;
    };
    await this.watcher.until(what, timings.readyTimeoutMs, isWhole, signal);
  }

  /**
   * The group's health if `name` went through the stage. Members that other steps drain or destroy count as down,
   * except that a drained member, which can still be uncordoned, does not block another member's destruction.
   */
  private healthAfter(name: string, stage: Disruption, members: Members): Health {
    const isTaken = (member: Member): boolean => {
      if (member.name === name) return stage !== "surge";
      const reached = this.turns.get(member.name)?.stage;
      return reached === "destroy" || (reached === "drain" && stage !== "destroy");
    };
    const serves = (member: Member): boolean => !isTaken(member) && this.watcher.isServing(member);
    return healthOf(members, this.journal.steps.values(), serves);
  }

  private waiting(): RollStep[] {
    return [...this.journal.steps.values()].filter(({ name, phase }) => phase === "waiting" && !this.turns.has(name));
  }

  private waitingAndDown(members: Members): RollStep | undefined {
    return this.waiting().find(({ name }) => this.watcher.isDown(members, name));
  }
}
