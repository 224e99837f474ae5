import type { KubeClient } from "../../kube/client.ts";
import { isKubeError } from "../../kube/errors.ts";
import type { NodeView } from "../../kube/nodes.ts";
import type { Clock } from "../../runtime/clock.ts";
import { describeCreationError } from "../creation-errors.ts";
import { newInstanceNames } from "../gce/names.ts";
import type { Group, InstanceGroups, Member } from "../groups.ts";
import { drain } from "./drain.ts";
import type { Journal, Step } from "./journal.ts";
import type { Marks } from "./marks.ts";
import type { Members, Scene } from "./scene.ts";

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
    let members = await this.scene.members(signal);
    if (found.phase === "waiting" && !original(found, members)) return this.skip(found, signal);
    const taken = [...members.keys(), ...[...this.journal.steps.values()].flatMap(({ successor }) => successor ?? [])];
    const successor = found.successor ?? newInstanceNames(group.baseInstanceName ?? group.name, 1, taken).join("");
    const step = await this.journal.record({ ...found, phase: "surging", successor }, signal);

    if (original(step, members) && !members.has(successor)) {
      say(`${step.name}: creating its successor ${successor}`);
      await groups.createInstances(await groups.get(group.id, { signal }), [successor], { signal });
    }
    if (original(step, members)) await this.untilServing(step, successor, signal);

    members = await this.scene.members(signal);
    const old = members.get(step.name);
    const node = this.scene.nodeOf(old);
    if (old && old.state !== "deleting") {
      await this.drain(node, signal);
      await this.journal.record(step, signal);
      say(`${step.name}: removing it`);
      await groups.remove(group, [step.name], { signal });
    }
    await this.scene.until(`${step.name} to be deleted`, timings.readyTimeoutMs, (now) => !now.has(step.name), signal);
    await this.deleteNode(node, signal);
    await this.journal.record({ ...step, phase: "done" }, signal);
  }

  /** The group is a member short until the new one serves. */
  async inPlace(found: Step, signal: AbortSignal): Promise<void> {
    const { groups, group, timings, say } = this.parts;
    let step = found;
    const old = original(step, await this.scene.members(signal));
    if (step.phase === "waiting" && !old) return this.skip(step, signal);
    if (old && step.phase !== "replacing") {
      const node = this.scene.nodeOf(old);
      step = await this.journal.record({ ...step, phase: "draining", nodeUid: node?.uid ?? step.nodeUid }, signal);
      await this.drain(node, signal);
      await this.journal.record(step, signal);
      // On GCE the new VM has the same name, and would inherit the Node with its cordon.
      if (group.provider === "gce") await this.deleteNode(node, signal);
      say(`${step.name}: replacing it`);
      await groups.replace(group, [step.name], { signal });
    }
    step = await this.journal.record({ ...step, phase: "replacing" }, signal);

    const serves = async (members: Members): Promise<boolean> => {
      const successor = step.successor ?? this.successorOf(step, members);
      if (successor !== step.successor) step = await this.journal.record({ ...step, successor }, signal);
      const member = members.get(successor ?? "");
      if (member?.error) throw new Error(`${successor} cannot be created. ${describeCreationError(member.error)}`);
      return this.scene.isServing(member) && this.scene.nodeOf(member)?.uid !== step.nodeUid;
    };
    await this.scene.until(`a Ready Node in place of ${step.name}`, timings.readyTimeoutMs, serves, signal);
    await this.journal.record({ ...step, phase: "done" }, signal);
  }

  private successorOf(step: Step, members: Members): string | undefined {
    if (this.parts.group.provider === "gce") return step.name;
    const { steps } = this.journal;
    const claimed = new Set([...steps.values()].map(({ successor }) => successor));
    return [...members.keys()].find((name) => !steps.has(name) && !claimed.has(name));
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

  private async drain(node: NodeView | undefined, signal: AbortSignal): Promise<void> {
    if (node === undefined) return;
    const { client, clock, timings, say } = this.parts;
    say(`${node.name}: cordoning and draining`);
    await this.marks.add(node, ["cordon", "exclude"], signal);
    await drain(node.name, { client, clock, timeoutMs: timings.drainTimeoutMs, say }, signal);
    await clock.sleep(timings.postDrainDelayMs, signal);
  }

  private async deleteNode(node: NodeView | undefined, signal: AbortSignal): Promise<void> {
    if (node === undefined) return;
    const request = {
      method: "DELETE",
      path: `/api/v1/nodes/${node.name}`,
      body: { preconditions: { uid: node.uid } },
    } as const;
    await this.parts.client.request(request, signal).catch((error: unknown) => {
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
  const member = members.get(name);
  return member?.id === id && member?.state !== "deleting" ? member : undefined;
}
