import { formatDuration } from "../../config/duration.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { TaintKey } from "../../kube/well-known.ts";
import { Expiring } from "../../runtime/expiring.ts";
import { messageOf } from "../../runtime/text.ts";
import { GroupNotFoundError, type Member } from "../groups.ts";
import type { RollParts } from "./parts.ts";
import { staying } from "./plan.ts";

const POLL_MS = 250;
const MEMBERS_VALID_MS = 1000;

export type Members = ReadonlyMap<string, Member>;

export class TimeoutError extends Error {}

/** A group's members and their Nodes as they change. Everything that waits shares one poll. */
export class GroupWatcher {
  private readonly polled: Expiring<Members>;

  constructor(private readonly parts: RollParts<unknown>) {
    this.polled = new Expiring(parts.clock, async () => ({
      value: await this.members(),
      validForMs: MEMBERS_VALID_MS,
    }));
  }

  /** By name, from a request of its own. */
  async members(signal?: AbortSignal): Promise<Members> {
    const { groups, group, join } = this.parts;
    const [members] = await Promise.all([groups.members(group, { signal }), join.identify(signal)]);
    return new Map(members.map((member) => [member.name, member]));
  }

  nodeOf(member: Member | undefined): NodeView | undefined {
    return member && this.parts.join.nodeOf(member);
  }

  /** Whether Pods can run on it. */
  isServing(member: Member | undefined): boolean {
    const node = this.nodeOf(member);
    const usable =
      node?.ready === "True" && !hasTaint(node, TaintKey.uninitialized) && node.networkUnavailable?.status !== "True";
    return usable && member?.state === "running";
  }

  /** Whether the member is in the group to stay, but cannot run Pods. */
  isDown(members: Members, name: string): boolean {
    return staying(members, name) !== undefined && !this.isServing(members.get(name));
  }

  /**
   * Outlasts failures of the cloud, for as long as the time-out allows. A check that says "excused" waits for
   * work that has a time-out of its own, so this one starts again.
   */
  async until(
    what: string | (() => string),
    timeoutMs: number,
    check: (members: Members) => boolean | "excused" | Promise<boolean>,
    signal: AbortSignal,
  ): Promise<void> {
    const { clock } = this.parts;
    let giveUpAt = clock.now() + timeoutMs;
    // A shared reading may be older than the caller's last change, so the first is its own.
    for (let reading = this.members(signal); ; reading = this.polled.get(signal)) {
      const members = await reading.catch((error: unknown) => error as Error);
      signal.throwIfAborted();
      if (members instanceof GroupNotFoundError) throw members;
      const verdict = !(members instanceof Error) && (await check(members));
      if (verdict === true) return;
      if (verdict === "excused") giveUpAt = clock.now() + timeoutMs;
      if (clock.now() >= giveUpAt) {
        const cause = members instanceof Error ? ` (${messageOf(members)})` : "";
        const awaited = typeof what === "string" ? what : what();
        throw new TimeoutError(
          `gave up after ${formatDuration(timeoutMs)} of waiting for ${awaited}${cause}; it may yet happen`,
        );
      }
      await clock.sleep(POLL_MS, signal);
    }
  }
}
