import { InvalidInputError } from "../../instances/instances.ts";
import { NodeWriter } from "../../kube/node-writer.ts";
import type { NodeCache } from "../../kube/nodes.ts";
import { NEVER_ABORTED, withDeadline } from "../../runtime/abort.ts";
import { messageOf } from "../../runtime/text.ts";
import { Journal, rollIdOf, type Step, TakenOverError } from "./journal.ts";
import { Marks } from "./marks.ts";
import { type Pace, paceOf, type RollOptions, selectOutdated } from "./plan.ts";
import { Replacer, type RollParts } from "./replacer.ts";
import { Scene } from "./scene.ts";

const UNDO_DEADLINE_MS = 60_000;

export interface RollPlan {
  readonly resuming: boolean;
  readonly pace: Pace;
  readonly pending: readonly { readonly name: string; readonly node: string | undefined; readonly why: string }[];
  readonly steps: readonly Step[];
}

/** Replaces a group's outdated members, a few at a time. `nodes` must be synced and watching. */
export class RollingUpdate {
  private readonly scene: Scene;
  private readonly journal: Journal;
  private readonly marks: Marks;
  private readonly replacer: Replacer;

  constructor(
    private readonly parts: RollParts,
    nodes: NodeCache,
  ) {
    const { groups, group, client, clock } = parts;
    this.scene = new Scene(groups, group, nodes, clock);
    this.journal = new Journal(client, group);
    this.marks = new Marks(new NodeWriter(client, nodes), rollIdOf(group));
    this.replacer = new Replacer(parts, this.scene, this.journal, this.marks);
  }

  /** Changes nothing. The list is fixed when a roll starts, as on Spotinst each replacement makes the rest look old. */
  async plan(options: RollOptions, signal: AbortSignal): Promise<RollPlan> {
    const { group } = this.parts;
    const [resuming, members] = await Promise.all([this.journal.load(signal), this.scene.members(signal)]);
    const all = [...members.values()];
    const outdated = new Map(
      selectOutdated(all, (member) => this.scene.nodeOf(member), options.force).map(({ member, why }) => [
        member.name,
        why,
      ]),
    );
    const steps = resuming
      ? [...this.journal.steps.values()]
      : all.map(({ name, id }): Step => ({ name, id, phase: outdated.has(name) ? "waiting" : "kept" }));
    const nodes = all.flatMap((member) => this.scene.nodeOf(member) ?? []);
    if (!resuming && outdated.size > 0 && nodes.length === 0) {
      throw new InvalidInputError(
        `no member of ${group.name} is a Node of this cluster, so none would be drained. Check --kubeconfig`,
      );
    }
    const surged = steps.filter(
      ({ phase, name, successor = "" }) => phase === "surging" && members.has(name) && members.has(successor),
    );
    const pending = steps.filter(isPending).map(({ name, phase }) => ({
      name,
      node: this.scene.nodeOf(members.get(name))?.name,
      why:
        phase === "waiting"
          ? (outdated.get(name) ?? "it was chosen when the roll began")
          : `it was ${phase} when the last run ended`,
    }));
    return { resuming, pace: paceOf(group, group.targetSize - surged.length, nodes, options), pending, steps };
  }

  /** After a failure or an abort, our marks are undone and the journal stays for a rerun. */
  async run({ steps, pace }: RollPlan, signal: AbortSignal): Promise<void> {
    await this.journal.open(steps, signal);
    try {
      await this.prepare(steps, signal);
      // What an earlier run left half done comes first, so that it counts against no limit twice.
      await this.inLanes(
        steps.filter(({ phase }) => phase === "surging"),
        { surge: Infinity, unavailable: 0 },
        signal,
      );
      await this.inLanes(
        steps.filter(({ phase }) => phase === "draining" || phase === "replacing"),
        { surge: 0, unavailable: Infinity },
        signal,
      );
      const waiting = steps.filter(({ phase }) => phase === "waiting");
      // Until one new member is known to work, only one is risked.
      const canaries = waiting.splice(0, waiting.length === steps.length ? 1 : 0);
      await this.inLanes(canaries, pace, signal);
      await this.inLanes(waiting, pace, signal);
    } catch (error) {
      if (error instanceof TakenOverError) throw error;
      await withDeadline(UNDO_DEADLINE_MS, NEVER_ABORTED, (deadline) => this.undoMarks(deadline)).catch(
        (failure: unknown) =>
          this.parts.say(`The Nodes' marks could not be undone; --abort tries again: ${messageOf(failure)}`),
      );
      throw error;
    }
    await this.abort(signal);
  }

  /** Undoes our marks and forgets the roll. VMs stay as they are. */
  async abort(signal: AbortSignal): Promise<void> {
    await this.undoMarks(signal);
    await this.journal.discard(signal);
  }

  private async prepare(steps: readonly Step[], signal: AbortSignal): Promise<void> {
    const { scene } = this;
    const kept = steps.filter(({ phase }) => phase === "kept");
    // Taking more away from a group that is short already would go beyond the limits.
    await scene.until(
      "the members that need no update to be Ready Nodes",
      this.parts.timings.readyTimeoutMs,
      (members) =>
        kept.every(
          ({ name }) => (members.get(name)?.state ?? "deleting") === "deleting" || scene.isServing(members.get(name)),
        ),
      signal,
    );
    const members = await scene.members(signal);
    const marking = steps.map(async ({ name, id, phase }) => {
      const member = members.get(name);
      const node = phase === "waiting" && member?.id === id ? scene.nodeOf(member) : undefined;
      // So that evicted Pods prefer Nodes that will stay.
      if (node && !node.unschedulable) await this.marks.add(node, ["taint"], signal);
    });
    await Promise.all(marking);
  }

  /** Each lane takes the next member when its last is done. After a failure, those under way finish and no more start. */
  private async inLanes(steps: readonly Step[], { surge, unavailable }: Pace, signal: AbortSignal): Promise<void> {
    const queue = [...steps];
    const lane = async (_: unknown, index: number): Promise<void> => {
      for (let step = queue.shift(); step; step = queue.shift()) {
        try {
          await (index < surge ? this.replacer.bySurge(step, signal) : this.replacer.inPlace(step, signal));
        } catch (error) {
          queue.length = 0;
          throw error;
        }
        const all = [...this.journal.steps.values()].filter(({ phase }) => phase !== "kept");
        this.parts.say(`${step.name}: done (${all.filter(({ phase }) => phase === "done").length} of ${all.length})`);
      }
    };
    const results = await Promise.allSettled(Array.from({ length: Math.min(steps.length, surge + unavailable) }, lane));
    const failure = results.find((result) => result.status === "rejected");
    if (failure) throw failure.reason;
  }

  private async undoMarks(signal: AbortSignal): Promise<void> {
    await Promise.all([...this.scene.nodes.values()].map((node) => this.marks.undo(node, signal)));
  }
}

function isPending({ phase }: Step): boolean {
  return phase !== "kept" && phase !== "done";
}
