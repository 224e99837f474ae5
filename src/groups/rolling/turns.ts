import type { Member } from "../groups.ts";
import { type Health, healthOf } from "./health.ts";
import type { RollJournal, RollStep } from "./journal.ts";
import type { RollParts } from "./parts.ts";
import type { Members, GroupWatcher } from "./group-watcher.ts";

/** What a step is about to do to the group. Each stage needs leave, since Nodes can fail at any time. */
export type Disruption = "surge" | "drain" | "destroy";

interface Turn {
  /** The last stage that was given leave. */
  stage?: Disruption;
  asking?: boolean;
}

/**
 * Decides which member goes next, and when. A serving member is taken only while the group, without it, lacks no
 * more than `unavailable`. One that is down costs nothing, so it goes first and needs no leave.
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

  /** Steps that have leave finish. The others stop, with this error. */
  fail(error: unknown): void {
    this.failure ??= error;
  }

  /**
   * Waits for leave. If a member that awaits its turn is down, waiting might never end, so its step is begun
   * and returned: the caller must give way to it.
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

  /** A roll that leaves the group short has failed, whatever its steps did. */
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

  /** A member that is only drained can still be given back, so it does not hold up another's destruction. */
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
