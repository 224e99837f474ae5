import type { KubeClient } from "../../kube/client.ts";
import { isKubeError } from "../../kube/errors.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import type { Clock } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/text.ts";
import { describeCreationError } from "../creation-errors.ts";
import { newInstanceNames } from "../gce/names.ts";
import type { Group, InstanceGroups, Member } from "../groups.ts";
import { drain } from "./drain.ts";
import type { Journal, Step } from "./journal.ts";
import type { Marks } from "./marks.ts";
import { staying } from "./plan.ts";
import type { Members, Scene } from "./scene.ts";

/** A VM and its Node go together. Stopping between them would uncordon a dying Node, or leave a VM without one. */
const UNINTERRUPTED = NEVER_ABORTED;

export interface RollTimings {
  readonly drainTimeoutMs: number;
  readonly readyTimeoutMs: number;
  /** For load balancers to notice that a drained Node is excluded. */
  readonly postDrainDelayMs: number;
}

export interface RollParts {
  readonly groups: InstanceGroups;
  readonly group: Group;
  readonly client: KubeClient;
  readonly clock: Clock;
  readonly timings: RollTimings;
  say(line: string): void;
}

/** Replaces one member. Each stage first looks at what is there, so that it can be repeated after a crash. */
export class Replacer {
  constructor(
    private readonly parts: RollParts,
    private readonly scene: Scene,
    private readonly journal: Journal,
    private readonly marks: Marks,
  ) {}

  /** The old member is not touched until its successor serves. */
  async bySurge(found: Step, signal: AbortSignal): Promise<void> {
    const { groups, group, timings, say } = this.parts;
    let step = found;
    const members = await this.scene.members(signal);
    if (step.phase === "waiting" && !stillDue(step, members) && !staying(members, step.successor)) {
      return this.skip(step, signal);
    }
    if (staying(members, step.name)) {
      const successor = this.successorName(step, members);
      step = await this.journal.record({ ...step, phase: "surging", successor }, signal);
      if (!members.has(successor)) {
        say(`${step.name}: creating its successor ${successor}`);
        await groups.createInstances(await groups.get(group.id, { signal }), [successor], { signal });
      }
      await this.untilServing(step, successor, signal);
    }
    const old = staying(await this.scene.members(signal), step.name);
    if (old) {
      step = await this.drain(step, old, signal);
      say(`${step.name}: removing it`);
      if (staying(await this.scene.members(signal), step.name)) {
        await groups.remove(group, [step.name], { signal: UNINTERRUPTED });
      }
    }
    await this.deleteNode(step);
    await this.scene.until(`${step.name} to be deleted`, timings.readyTimeoutMs, (now) => !now.has(step.name), signal);
    await this.journal.record({ ...step, phase: "done" }, signal);
  }

  /** The group is a member short until the new one serves. */
  async inPlace(found: Step, signal: AbortSignal): Promise<void> {
    const { groups, group, say } = this.parts;
    let step = found;
    const members = await this.scene.members(signal);
    const old = step.phase === "waiting" ? stillDue(step, members) : original(step, members);
    if (step.phase === "waiting" && !old) return this.skip(step, signal);
    if (old && step.phase !== "replacing") {
      step = await this.drain({ ...step, id: old.id, phase: "draining", successor: undefined }, old, signal);
      say(`${step.name}: replacing it`);
      // On GCE the new VM has the same name, and would inherit the Node with its cordon.
      if (group.provider === "gce") await this.deleteNode(step);
      else await this.keepNewcomers(step, signal);
      await groups.replace(group, [step.name], { signal: UNINTERRUPTED }).catch((cause: unknown) => {
        if (group.provider !== "gce") throw cause;
        throw new Error(`${step.name} has no Node until it is replaced, which a rerun does: ${messageOf(cause)}`, {
          cause,
        });
      });
    }
    if (group.provider !== "gce") await this.deleteNode(step);
    step = await this.journal.record({ ...step, phase: "replacing" }, signal);
    await this.journal.record({ ...(await this.untilReplaced(step, signal)), phase: "done" }, signal);
  }

  private async untilReplaced(found: Step, signal: AbortSignal): Promise<Step> {
    const { group, timings } = this.parts;
    let step = found;
    const serves = async (members: Members): Promise<boolean> => {
      // A recreated member stays listed, so something else has shrunk the group.
      if (group.provider === "gce" && !members.has(step.name)) return true;
      const member =
        group.provider === "gce"
          ? members.get(step.name)
          : (staying(members, step.successor) ?? this.newcomers(members)[0]);
      if (member === undefined) return false;
      if (member.name !== step.successor) step = await this.journal.record({ ...step, successor: member.name }, signal);
      if (member.error) throw new Error(`${member.name} cannot be created. ${describeCreationError(member.error)}`);
      return this.scene.isServing(member) && this.scene.nodeOf(member)?.uid !== step.nodeUid;
    };
    await this.scene.until(`a Ready Node in place of ${step.name}`, timings.readyTimeoutMs, serves, signal);
    return step;
  }

  /** The recorded name is used again, as its creation may be under way, unless that VM is being deleted. */
  private successorName({ successor }: Step, members: Members): string {
    if (successor !== undefined && members.get(successor)?.state !== "deleting") return successor;
    const { baseInstanceName, name } = this.parts.group;
    return newInstanceNames(baseInstanceName ?? name, 1, [...members.keys(), ...this.journal.names()]).join("");
  }

  private newcomers(members: Members): Member[] {
    const known = this.journal.names();
    return [...members.values()].filter(({ name, state }) => !known.has(name) && state !== "deleting");
  }

  /** Spotinst does not say which member replaces which, so one that came earlier must not pass for the successor. */
  private async keepNewcomers(own: Step, signal: AbortSignal): Promise<void> {
    const members = await this.scene.members(signal);
    const expected = [...this.journal.steps.values()].some(
      ({ name, phase, successor }) =>
        name !== own.name && !successor && (phase === "draining" || phase === "replacing"),
    );
    if (expected) return;
    await Promise.all(
      this.newcomers(members).map(({ name, id }) => this.journal.record({ name, id, phase: "kept" }, signal)),
    );
  }

  private async untilServing(step: Step, successor: string, signal: AbortSignal): Promise<void> {
    const { groups, group, timings, say } = this.parts;
    const serves = async (members: Members): Promise<boolean> => {
      const member = members.get(successor);
      if (member?.error) {
        // Left in place it would go on trying, and keep the group above its size.
        await groups.remove(group, [successor], { signal });
        await this.journal.record({ ...step, phase: "waiting", successor: undefined }, signal);
        throw new Error(`${successor} cannot be created. ${describeCreationError(member.error)}`);
      }
      const node = this.scene.nodeOf(member);
      // It is empty, which is just what the autoscaler looks for.
      if (node) await this.marks.add(node, ["shield"], signal);
      return this.scene.isServing(member);
    };
    await this.scene.until(`${successor} to be a Ready Node`, timings.readyTimeoutMs, serves, signal);
    say(`${step.name}: ${successor} is Ready`);
  }

  /** The write at each end fails if another run has taken over, so that this one cordons or destroys nothing more. */
  private async drain(found: Step, member: Member, signal: AbortSignal): Promise<Step> {
    const { client, clock, timings, say } = this.parts;
    const node = this.scene.nodeOf(member);
    const step = await this.journal.record({ ...found, nodeUid: node?.uid ?? found.nodeUid }, signal);
    if (node === undefined) return step;
    say(`${node.name}: cordoning and draining`);
    await this.marks.add(node, ["cordon", "exclude"], signal);
    await drain(node.name, { client, clock, timeoutMs: timings.drainTimeoutMs, say }, signal);
    await clock.sleep(timings.postDrainDelayMs, signal);
    return this.journal.record(step, signal);
  }

  /** By the recorded UID, since after a crash the member may be gone, or its name another VM's. */
  private async deleteNode({ nodeUid }: Step): Promise<void> {
    const node = [...this.scene.nodes.values()].find(({ uid }) => uid === nodeUid);
    if (node === undefined) return;
    const request = {
      method: "DELETE",
      path: `/api/v1/nodes/${node.name}`,
      body: { preconditions: { uid: node.uid } },
    } as const;
    await this.parts.client.request(request, UNINTERRUPTED).catch((error: unknown) => {
      if (!isKubeError(error, "notFound", "conflict")) throw error;
    });
  }

  private async skip(step: Step, signal: AbortSignal): Promise<void> {
    this.parts.say(`${step.name}: it has gone or been replaced already`);
    await this.journal.record({ ...step, phase: "done" }, signal);
  }
}

/** The member, if it is still the VM that the roll set out to replace. */
function original({ name, id }: Step, members: Members): Member | undefined {
  const member = staying(members, name);
  return member?.id === id ? member : undefined;
}

/** A repair makes a new VM of the same name, which can be as outdated as the first. */
function stillDue(step: Step, members: Members): Member | undefined {
  const member = staying(members, step.name);
  return member?.update.state === "outdated" ? member : original(step, members);
}
