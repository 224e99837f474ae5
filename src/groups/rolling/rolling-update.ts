import type { V1Node } from "@kubernetes/client-node";
import { InvalidInputError } from "../../instances/instances.ts";
import { NodeWriter } from "../../kube/node-writer.ts";
import { type NodeCache, projectNode } from "../../kube/nodes.ts";
import { NEVER_ABORTED, withDeadline } from "../../runtime/abort.ts";
import { messageOf } from "../../runtime/text.ts";
import { Journal, MAX_STEPS, rollIdOf, type Step, TakenOverError } from "./journal.ts";
import { Marks } from "./marks.ts";
import { type Pace, paceOf, resumed, type RollOptions, selectOutdated, staying, takesPart } from "./plan.ts";
import { Replacer, type RollParts } from "./replacer.ts";
import { type Members, Scene } from "./scene.ts";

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
    const all = [...members.values()].filter((member) => takesPart(group, member));
    if (!resuming && all.length > MAX_STEPS) {
      throw new InvalidInputError(`group ${group.name} has ${all.length} members, and a roll can track ${MAX_STEPS}`);
    }
    const outdated = new Map(
      selectOutdated(all, (member) => this.scene.nodeOf(member), options.force).map(({ member, why }) => [
        member.name,
        why,
      ]),
    );
    const listed = resuming
      ? [...this.journal.steps.values()].map((step) => resumed(step, members))
      : all.map(({ name, id }): Step => ({ name, id, phase: outdated.has(name) ? "waiting" : "kept" }));
    // Members that are down already go first, or the group would lack them on top of the limit.
    const rank = ({ name, successor }: Step): number =>
      successor ? 0 : 1 + Number(this.scene.isServing(members.get(name)));
    const steps = listed.toSorted((a, b) => rank(a) - rank(b));
    const nodes = all.flatMap((member) => this.scene.nodeOf(member) ?? []);
    if (!resuming && outdated.size > 0 && nodes.length === 0) {
      throw new InvalidInputError(
        `no member of ${group.name} is a Node of this cluster, so none would be drained. Check --kubeconfig`,
      );
    }
    const surged = steps.filter(({ phase, name }) => phase === "surging" && staying(members, name));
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
      // The marks are now the other run's.
      if (error instanceof TakenOverError && !error.aborted) throw error;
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

  /** Members that the fixed list missed, as when the template changed during the roll. Spotinst cannot tell. */
  async leftOutdated(signal: AbortSignal): Promise<string[]> {
    const { groups, group } = this.parts;
    if (group.provider !== "gce") return [];
    const members = await groups.members(await groups.get(group.id, { signal }), { signal });
    return members
      .filter((member) => takesPart(group, member) && member.update.state === "outdated")
      .map(({ name }) => name);
  }

  private async prepare(steps: readonly Step[], signal: AbortSignal): Promise<void> {
    const { scene } = this;
    const kept = steps.filter(({ phase }) => phase === "kept");
    const lacking = (members: Members): string[] =>
      kept.map(({ name }) => name).filter((name) => staying(members, name) && !scene.isServing(members.get(name)));
    const down = lacking(await scene.members(signal));
    // Taking more away from a group that is short already would go beyond the limits.
    if (down.length > 0 && steps.some(({ phase }) => phase === "waiting")) {
      const what = `members that need no update to be Ready Nodes: ${down.slice(0, 5).join(", ")}`;
      this.parts.say(`Waiting for ${what}`);
      await scene.until(what, this.parts.timings.readyTimeoutMs, (now) => lacking(now).length === 0, signal);
    }
    const members = await scene.members(signal);
    const marking = steps.map(async ({ name, id, phase, successor }) => {
      const member = members.get(name);
      const node = phase === "waiting" && member?.id === id ? scene.nodeOf(member) : undefined;
      // So that evicted Pods prefer Nodes that will stay.
      if (node && !node.unschedulable) await this.marks.add(node, ["taint"], signal);
      // An earlier run that was stopped has taken its shields off.
      const surged =
        this.parts.group.provider === "gce" && successor !== name && scene.nodeOf(staying(members, successor));
      if (surged) await this.marks.add(surged, ["shield"], signal);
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
    // The cache can lack a mark whose write was cut short.
    for await (const { items } of this.parts.client.pages<V1Node>("/api/v1/nodes", {}, signal)) {
      await Promise.all(items.map((node) => this.marks.undo(projectNode(node, undefined, 0), signal)));
    }
  }
}

function isPending({ phase }: Step): boolean {
  return phase !== "kept" && phase !== "done";
}
