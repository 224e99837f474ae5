import { formatDuration } from "../../config/duration.ts";
import { hasTaint, type NodeCache, type NodeView } from "../../kube/nodes.ts";
import { TaintKey } from "../../kube/well-known.ts";
import type { Clock } from "../../runtime/clock.ts";
import { Expiring } from "../../runtime/expiring.ts";
import { messageOf } from "../../runtime/text.ts";
import { type Group, GroupNotFoundError, type InstanceGroups, type Member } from "../groups.ts";
import { nodeFinder } from "../nodes.ts";

const POLL_MS = 250;
const MEMBERS_VALID_MS = 1000;

export type Members = ReadonlyMap<string, Member>;

/** A group's members and their Nodes as they change. Everything that waits shares one poll. */
export class Scene {
  private readonly polled: Expiring<Members>;
  private finder: ReturnType<typeof nodeFinder> | undefined;

  constructor(
    private readonly groups: InstanceGroups,
    private readonly group: Group,
    readonly nodes: NodeCache,
    private readonly clock: Clock,
  ) {
    this.polled = new Expiring(clock, async () => ({ value: await this.members(), validForMs: MEMBERS_VALID_MS }));
    nodes.changes.add(() => (this.finder = undefined));
  }

  /** By name, from a request of its own. */
  async members(signal?: AbortSignal): Promise<Members> {
    return new Map((await this.groups.members(this.group, { signal })).map((member) => [member.name, member]));
  }

  nodeOf(member: Member | undefined): NodeView | undefined {
    this.finder ??= nodeFinder(this.nodes.values());
    return member && this.finder(member);
  }

  /** Whether Pods can run on it. */
  isServing(member: Member | undefined): boolean {
    const node = this.nodeOf(member);
    const usable =
      node?.ready === "True" && !hasTaint(node, TaintKey.uninitialized) && node.networkUnavailable?.status !== "True";
    return usable && member?.state === "running";
  }

  /** Outlasts failures of the cloud, for as long as the time-out allows. */
  async until(
    what: string,
    timeoutMs: number,
    check: (members: Members) => boolean | Promise<boolean>,
    signal: AbortSignal,
  ): Promise<void> {
    const giveUpAt = this.clock.now() + timeoutMs;
    for (;;) {
      const members = await this.polled.get(signal).catch((error: unknown) => error as Error);
      signal.throwIfAborted();
      if (members instanceof GroupNotFoundError) throw members;
      if (!(members instanceof Error) && (await check(members))) return;
      if (this.clock.now() >= giveUpAt) {
        const cause = members instanceof Error ? ` (${messageOf(members)})` : "";
        throw new Error(`gave up after ${formatDuration(timeoutMs)} of waiting for ${what}${cause}; it may yet happen`);
      }
      await this.clock.sleep(POLL_MS, signal);
    }
  }
}
