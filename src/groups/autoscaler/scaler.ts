import type { Group, InstanceGroups, Member } from "../groups.ts";
import { InvalidInputError } from "../../runtime/errors.ts";
import type { Changes } from "../../runtime/changes.ts";
import type { Clock } from "../../runtime/clock.ts";
import { Semaphore } from "../../runtime/wait-line.ts";
import { type NodeGroup, type Registry, withoutStandby } from "./registry.ts";
import { checkMinimum, type GrpcNode, Removals } from "./removals.ts";

/** A call of NodeGroupDeleteNodes that has not been answered. */
interface RemovalRequest {
  readonly nodes: readonly GrpcNode[];
  readonly signal: AbortSignal;
  resolve(): void;
  reject(error: unknown): void;
}

interface GroupQueue {
  readonly turn: Semaphore;
  /** The requests that wait. The first to get its turn carries out all of them. */
  readonly removals: Set<RemovalRequest>;
}

/**
 * Changes groups' sizes, one write for each group at a time. No size is stored between restarts, and the cached size is
 * never trusted for a write: a Compute operation can outlive the call or the process that began it, and `targetSize`
 * does not show the operation until it takes effect. So each change first waits for the group's running operations,
 * reads the group again, and checks its limits against that size. The caller's signal ends only the waiting. A write
 * that has started is finished, and the registry is then given the new size.
 */
export class Scaler {
  private readonly queues = new WeakMap<NodeGroup, GroupQueue>();
  private readonly removals: Removals;
  private readonly running = new Set<Promise<void>>();

  constructor(
    private readonly groups: InstanceGroups,
    private readonly registry: Registry,
    private readonly changes: Changes,
    private readonly clock: Clock,
  ) {
    this.removals = new Removals(groups.gce);
  }

  /** Resolves when the changes under way have ended, also those whose caller has left. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.running);
  }

  increase(id: string, delta: number, signal: AbortSignal): Promise<void> {
    return this.inTurn(id, signal, async ({ maxSize }) => {
      if (delta <= 0) throw new InvalidInputError("the increase must be positive");
      const group = await this.settle(id, signal);
      const size = group.targetSize + delta;
      if (size > maxSize) {
        throw new InvalidInputError(`${group.name} would have ${size} members, above its maximum of ${maxSize}`);
      }
      await this.write(group, size, "Growing the group", {}, () => this.groups.grow(group, delta));
    });
  }

  decrease(id: string, delta: number, signal: AbortSignal): Promise<void> {
    return this.inTurn(id, signal, async () => {
      if (delta >= 0) throw new InvalidInputError("the decrease must be negative");
      const group = await this.settle(id, signal);
      const size = group.targetSize + delta;
      const members = (await this.membersOf(group)).filter(({ state }) => state !== "deleting").length;
      if (size < members) {
        throw new InvalidInputError(`${group.name} has ${members} members, so a size of ${size} would delete some`);
      }
      await this.write(group, size, "Lowering the group's target", {}, () => this.groups.resize(group, size));
    });
  }

  /**
   * The autoscaler sends one call for each Node that it has drained, so the calls that wait for a group share one
   * write. Each call is still checked by itself, in the order of arrival, against the size that the calls before it
   * leave, and a call that is refused does not fail the others.
   */
  deleteNodes(id: string, nodes: readonly GrpcNode[], signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const { removals } = this.queueOf(this.registry.require(id));
      const request = { nodes, signal, resolve, reject };
      removals.add(request);
      this.inTurn(id, signal, async ({ minSize }) => {
        if (!removals.has(request)) return;
        const group = await this.settle(id, signal);
        const members = await this.membersOf(group);
        const requests = [...removals];
        removals.clear();
        await this.removeTogether(group, members, minSize, requests);
      }).catch((error: unknown) => {
        removals.delete(request);
        reject(error);
      });
    });
  }

  /** Resolves or rejects every one of the requests. */
  private async removeTogether(
    group: Group,
    members: readonly Member[],
    minSize: number,
    requests: readonly RemovalRequest[],
  ): Promise<void> {
    const lookups = requests.map(async (request) => ({
      request,
      victims: await this.removals.victimsAmong(group, members, request.nodes).catch(request.reject),
    }));
    const leaving = new Set<Member>();
    const accepted: RemovalRequest[] = [];
    for (const { request, victims } of await Promise.all(lookups)) {
      if (!victims) continue;
      try {
        // A cancelled call must delete nothing, because the autoscaler then lets Pods back onto the Node.
        request.signal.throwIfAborted();
        checkMinimum(group, minSize, leaving, victims);
        for (const member of victims.members) leaving.add(member);
        accepted.push(request);
      } catch (error) {
        request.reject(error);
      }
    }
    try {
      if (leaving.size > 0) await this.remove(group, [...leaving]);
      for (const request of accepted) request.resolve();
    } catch (error) {
      for (const request of accepted) request.reject(error);
    }
  }

  private remove(group: Group, members: readonly Member[]): Promise<void> {
    const names = members.map(({ name }) => name);
    const size = Math.max(0, group.targetSize - names.length);
    return this.write(group, size, "Removing members", { members: names }, () =>
      this.removals.record(group, members, () => this.groups.remove(group, names, { skipAbsent: true })),
    );
  }

  private queueOf(entry: NodeGroup): GroupQueue {
    const queue = this.queues.get(entry) ?? { turn: new Semaphore(1), removals: new Set() };
    this.queues.set(entry, queue);
    return queue;
  }

  private async inTurn(id: string, signal: AbortSignal, change: (entry: NodeGroup) => Promise<void>): Promise<void> {
    const entry = this.registry.require(id);
    const done = this.queueOf(entry).turn.run(signal, () => change(entry));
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
    const change = { object: `group/${group.name}`, action, details: { from: group.targetSize, to: size, ...details } };
    if (!this.changes.proceed(change)) throw new InvalidInputError("this server runs with --dry-run");
    try {
      await send();
      this.registry.update({ ...group, targetSize: size, stable: false }, this.clock.now());
    } catch (error) {
      // The failed write may have taken effect, wholly or in part, so the group is read again.
      await this.read(group.id).catch(() => undefined);
      throw error;
    }
  }

  /** Waits for the group's running operations, and returns the group as they leave it. */
  private async settle(id: string, signal: AbortSignal): Promise<Group> {
    // Settling may take an empty write, which a dry run must not send.
    if (this.changes.dryRun) return this.read(id);
    const { view } = this.registry.require(id);
    const group = await this.groups.settle(view instanceof Error ? await this.read(id) : view, { signal });
    this.registry.update(group, this.clock.now());
    return group;
  }

  private async membersOf(group: Group): Promise<Member[]> {
    return withoutStandby(await this.groups.members(group));
  }

  private async read(id: string): Promise<Group> {
    const startedAt = this.clock.now();
    const group = await this.groups.get(id);
    this.registry.update(group, startedAt);
    return group;
  }
}
