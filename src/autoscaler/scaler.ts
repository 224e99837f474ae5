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
  /** The removals that we sent, by group and instance ID, with the member once the cloud has confirmed it. */
  private readonly removals = new Map<string, Member | undefined>();
  private readonly running = new Set<Promise<void>>();

  constructor(
    private readonly groups: InstanceGroups,
    private readonly registry: Registry,
    private readonly changes: Changes,
    private readonly clock: Clock,
  ) {}

  /** Resolves when the changes under way have ended, also those whose caller has left. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.running);
  }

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
        if (this.wasRemoved(group, providerID, member) || member?.state === "deleting") continue;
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
        if (this.removals.size > MAX_REMEMBERED_REMOVALS) this.removals.clear();
        for (const instanceId of leaving.keys()) this.removals.set(`${id} ${instanceId}`, undefined);
        await this.groups.remove(group, names);
        for (const [instanceId, member] of leaving) this.removals.set(`${id} ${instanceId}`, member);
      });
    });
  }

  private wasRemoved(group: Group, instanceId: string, listed: Member | undefined): boolean {
    const key = `${group.id} ${instanceId}`;
    if (listed === undefined) return this.removals.has(key);
    // A cloud may list a removed member for a while yet. But GCE reuses names, and only a VM has an id.
    const removed = this.removals.get(key);
    return removed !== undefined && removed.id === listed.id && (group.provider !== "gce" || listed.id !== undefined);
  }

  private async inTurn(
    id: string,
    signal: AbortSignal,
    change: (group: Group, entry: NodeGroup) => Promise<void>,
  ): Promise<void> {
    const entry = this.registry.require(id);
    const turn = this.turns.get(entry) ?? new Semaphore(1);
    this.turns.set(entry, turn);
    const done = turn.run(signal, async () => change(await this.read(id), entry));
    this.running.add(done);
    await done.finally(() => this.running.delete(done));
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
