import type { Group, InstanceGroups, Member } from "../groups/groups.ts";
import { InvalidInputError } from "../instances/instances.ts";
import type { Changes } from "../runtime/changes.ts";
import type { Clock } from "../runtime/clock.ts";
import { Semaphore } from "../runtime/wait-line.ts";
import { instanceIdOf, type NodeGroup, type Registry } from "./registry.ts";

const PLACEHOLDER_ANNOTATION = "k8s.io/cluster-autoscaler/fake-node-reason";
const MAX_REMEMBERED_REMOVALS = 20_000;

export interface GrpcNode {
  readonly providerID: string;
  readonly annotations: Readonly<Record<string, string>>;
}

/**
 * Changes groups' sizes, one write per group at a time, each checked against the cloud and not the
 * cache. The signal only ends a wait for the turn: a write that has started is finished.
 */
export class Scaler {
  private readonly turns = new WeakMap<NodeGroup, Semaphore>();
  /** The VM ids of members that we removed, by instance ID. A cloud may list one for a while yet. */
  private readonly removed = new Map<string, string | undefined>();

  constructor(
    private readonly groups: InstanceGroups,
    private readonly registry: Registry,
    private readonly changes: Changes,
    private readonly clock: Clock,
  ) {}

  increase(id: string, delta: number, signal: AbortSignal): Promise<void> {
    return this.inTurn(id, signal, async (group, { maxSize }) => {
      if (delta <= 0) throw new InvalidInputError("the increase must be positive");
      const size = group.targetSize + delta;
      if (size > maxSize) {
        throw new InvalidInputError(`${group.name} would have ${size} members, above its maximum of ${maxSize}`);
      }
      await this.write(group, size, "Growing the group", {}, () => this.groups.grow(group, delta));
    });
  }

  decrease(id: string, delta: number, signal: AbortSignal): Promise<void> {
    return this.inTurn(id, signal, async (group) => {
      if (delta >= 0) throw new InvalidInputError("the decrease must be negative");
      const size = group.targetSize + delta;
      const members = (await this.groups.members(group)).filter(({ state }) => state !== "deleting").length;
      if (size < members) {
        throw new InvalidInputError(`${group.name} has ${members} members, so a size of ${size} would delete some`);
      }
      await this.write(group, size, "Lowering the group's target", {}, () => this.groups.resize(group, size));
    });
  }

  deleteNodes(id: string, nodes: readonly GrpcNode[], signal: AbortSignal): Promise<void> {
    return this.inTurn(id, signal, async (group, { minSize }) => {
      const members = new Map(
        (await this.groups.members(group)).map((member) => [instanceIdOf(group, member), member]),
      );
      const leaving = new Map<string, Member>();
      let anyReal = false;
      for (const { providerID, annotations } of nodes) {
        const member = members.get(providerID);
        const placeholder = PLACEHOLDER_ANNOTATION in annotations;
        const removedAlready = this.removed.has(providerID) && (!member || this.removed.get(providerID) === member.id);
        if (removedAlready || member?.state === "deleting") continue;
        if (member === undefined) {
          throw new InvalidInputError(
            `${JSON.stringify(providerID.slice(0, 300))} is not a member of ${group.name}. Nothing was deleted`,
          );
        }
        leaving.set(providerID, member);
        anyReal ||= !placeholder;
      }
      if (leaving.size === 0) return;
      const size = Math.max(0, group.targetSize - leaving.size);
      // A member that never became a Node adds no capacity, so the minimum does not protect it.
      if (anyReal && size < minSize) {
        throw new InvalidInputError(
          `${group.name} would have ${size} members, below its minimum of ${minSize}. Nothing was deleted`,
        );
      }
      const names = [...leaving.values()].map(({ name }) => name);
      await this.write(group, size, "Removing members", { members: names }, async () => {
        await this.groups.remove(group, names);
        if (this.removed.size > MAX_REMEMBERED_REMOVALS) this.removed.clear();
        for (const [instanceId, member] of leaving) this.removed.set(instanceId, member.id);
      });
    });
  }

  private async inTurn(
    id: string,
    signal: AbortSignal,
    change: (group: Group, entry: NodeGroup) => Promise<void>,
  ): Promise<void> {
    const entry = this.registry.require(id);
    const turn = this.turns.get(entry) ?? new Semaphore(1);
    this.turns.set(entry, turn);
    await turn.run(signal, async () => change(await this.read(id), entry));
  }

  private async write(
    group: Group,
    size: number,
    action: string,
    details: object,
    send: () => Promise<void>,
  ): Promise<void> {
    if (
      !this.changes.proceed({
        object: `group/${group.name}`,
        action,
        details: { from: group.targetSize, to: size, ...details },
      })
    ) {
      throw new InvalidInputError("this server runs with --dry-run");
    }
    try {
      await send();
      this.registry.update({ ...group, targetSize: size, stable: false }, this.clock.now());
    } catch (error) {
      // It may have taken effect, wholly or in part.
      await this.read(group.id).catch(() => undefined);
      throw error;
    }
  }

  private async read(id: string): Promise<Group> {
    const startedAt = this.clock.now();
    const group = await this.groups.get(id);
    this.registry.update(group, startedAt);
    return group;
  }
}
