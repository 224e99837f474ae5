import { InvalidInputError } from "../../runtime/errors.ts";
import { withScope } from "../../runtime/abort.ts";
import { isRunning } from "../member-state.ts";
import { isPending, RollJournal, MAX_STEPS, rollIdOf, type RollStep, TakenOverError } from "./journal.ts";
import { Lanes } from "./lanes.ts";
import { NodeMarker } from "./node-marker.ts";
import type { RollParts } from "./parts.ts";
import {
  missingNodesError,
  newcomers,
  type Pace,
  paceOf,
  resumed,
  type RollOptions,
  selectOutdated,
  staying,
  takesPart,
  withinPace,
} from "./plan.ts";
import { type Members, GroupWatcher } from "./group-watcher.ts";

/** The journal is polled, since the documented role may not watch it. */
const CONFIRM_EVERY_MS = 500;

export interface RollPlan {
  readonly resuming: boolean;
  readonly pace: Pace;
  readonly pending: readonly { readonly name: string; readonly node: string | undefined; readonly why: string }[];
  readonly steps: readonly RollStep[];
}

/** Replaces a group's outdated members, a few at a time. */
export class RollingUpdate {
  private readonly watcher: GroupWatcher;
  private readonly journal: RollJournal;
  private readonly marker: NodeMarker;

  constructor(private readonly parts: RollParts) {
    const { group, client, join } = parts;
    this.watcher = new GroupWatcher(parts);
    this.journal = new RollJournal(client, group);
    this.marker = new NodeMarker(client, join.nodes, rollIdOf(group));
  }

  /**
   * Plans the roll and changes nothing. The list of members is fixed when a roll starts, because on Spotinst each
   * replacement moves the group's `updatedAt`, which makes the members that were already replaced look outdated.
   */
  async plan(options: RollOptions, signal: AbortSignal): Promise<RollPlan> {
    const { group } = this.parts;
    const [resuming, members] = await Promise.all([this.journal.load(signal), this.watcher.members(signal)]);
    const all = [...members.values()].filter((member) => takesPart(member));
    if (!resuming && all.length > MAX_STEPS) {
      throw new InvalidInputError(`group ${group.name} has ${all.length} members, and a roll can track ${MAX_STEPS}`);
    }
    const selected = selectOutdated(all, (member) => this.watcher.nodeOf(member), options.force);
    const outdated = new Map(selected.map(({ member, why }) => [member.name, why]));
    const unclaimed = newcomers(members, this.journal.names());
    const listed = resuming
      ? [...this.journal.steps.values()].map((step) => resumed(step, members, unclaimed))
      : all.map(({ name, id }): RollStep => ({ name, id, phase: outdated.has(name) ? "waiting" : "kept" }));
    // Steps with a successor go first, then members that are down, since those already count as unavailable.
    const rank = ({ name, successor }: RollStep): number =>
      successor ? 0 : 1 + Number(this.watcher.isServing(members.get(name)));
    const steps = listed.toSorted((a, b) => rank(a) - rank(b));
    const nodes = all.flatMap((member) => this.watcher.nodeOf(member) ?? []);
    if (!resuming && outdated.size > 0 && nodes.length === 0) {
      throw new InvalidInputError(
        `no member of ${group.name} is a Node of this cluster, so none would be drained. Check --kubeconfig`,
      );
    }
    const missing = steps.filter(({ name, phase, nodeUid }) => {
      const member = members.get(name);
      return phase === "waiting" && !nodeUid && member && isRunning(member) && !this.watcher.nodeOf(member);
    });
    if (missing.length > 0 && !this.parts.allowMissingNodes) throw missingNodesError(missing.map(({ name }) => name));
    const surged = steps.filter(({ phase, name }) => phase === "surging" && staying(members, name));
    const pending = steps.filter(isPending).map(({ name, phase }) => ({
      name,
      node: this.watcher.nodeOf(members.get(name))?.name,
      why:
        phase === "waiting"
          ? (outdated.get(name) ?? "it was chosen when the roll began")
          : `it was ${phase} when the last run ended`,
    }));
    const pace = paceOf(group, group.targetSize - surged.length, nodes, options);
    const paced = steps.map((step) => withinPace(step, pace, this.watcher.isServing(members.get(step.name))));
    return { resuming, pace, pending, steps: paced };
  }

  /** After a failure or an abort, our marks are undone and the journal stays for a rerun. */
  async run({ steps, pace }: RollPlan, signal: AbortSignal): Promise<void> {
    await this.journal.open(steps, signal);
    try {
      await withScope(signal, async (scope) => {
        const stop = new AbortController();
        const running = AbortSignal.any([scope, stop.signal]);
        this.untilTakenOver(scope).catch((reason: unknown) => stop.abort(reason));
        await this.prepare(steps, running);
        await new Lanes(this.parts, this.watcher, this.journal, this.marker, pace).run(running);
      });
    } catch (error) {
      // The run that took over relies on the marks, so they stay on the Nodes.
      if (error instanceof TakenOverError && !error.aborted) throw error;
      const failure = await this.marker.tidyUp();
      if (failure) this.parts.say(`The Nodes' marks could not be undone; --abort tries again: ${failure}`);
      throw error;
    }
    await this.marker.undoAll(signal);
    await this.journal.discard(signal);
  }

  /** Forgets the roll and undoes our marks, in that order so that a live run stops evicting. VMs stay as they are. */
  async abort(signal: AbortSignal): Promise<void> {
    await this.journal.discard(signal);
    await this.marker.undoAll(signal);
  }

  /** Members that are outdated after the roll, as when the template changed during it. Only GCE can tell. */
  async leftOutdated(signal: AbortSignal): Promise<string[]> {
    const { groups, group } = this.parts;
    if (group.provider !== "gce") return [];
    const members = await groups.members(await groups.get(group.id, { signal }), { signal });
    return members.filter((member) => takesPart(member) && member.update.state === "outdated").map(({ name }) => name);
  }

  private async prepare(steps: readonly RollStep[], signal: AbortSignal): Promise<void> {
    const { watcher } = this;
    const kept = steps.filter(({ phase }) => phase === "kept").map(({ name }) => name);
    const lacking = (members: Members): string[] => kept.filter((name) => watcher.isDown(members, name));
    const down = lacking(await watcher.members(signal));
    // Taking more away from a group that is short already would go beyond the limits.
    if (down.length > 0 && steps.some(({ phase }) => phase === "waiting")) {
      const what = `members that need no update to be Ready Nodes: ${down.slice(0, 5).join(", ")}`;
      this.parts.say(`Waiting for ${what}`);
      await watcher.until(what, this.parts.timings.readyTimeoutMs, (now) => lacking(now).length === 0, signal);
    }
    const members = await watcher.members(signal);
    const marking = steps.map(async ({ name, id, phase, successor }) => {
      const member = members.get(name);
      const node = phase === "waiting" && member?.id === id ? watcher.nodeOf(member) : undefined;
      // The taint makes evicted Pods prefer Nodes that will stay.
      if (node && !node.unschedulable) await this.marker.add(node, ["taint"], signal);
      // An earlier run that was stopped has removed its marks, so its successors are shielded again.
      const surged =
        this.parts.group.provider === "gce" && successor !== name && watcher.nodeOf(staying(members, successor));
      if (surged) await this.marker.add(surged, ["shield"], signal);
    });
    await Promise.all(marking);
  }

  /** Rejects once another run has taken over or aborted. An API server that does not answer proves neither. */
  private async untilTakenOver(signal: AbortSignal): Promise<void> {
    for (;;) {
      await this.parts.clock.sleep(CONFIRM_EVERY_MS, signal);
      await this.journal.confirm(signal).catch((error: unknown) => {
        if (error instanceof TakenOverError) throw error;
      });
    }
  }
}
