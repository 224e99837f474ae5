import type { Cloud } from "../../gce/cloud.ts";
import { parseResourcePath, regionOf } from "../../gce/names.ts";
import { type Group, GroupNotFoundError, type InstanceGroups, type Member } from "../groups.ts";
import { Membership, type MemberSource } from "../membership.ts";
import { reportBug } from "../../runtime/bugs.ts";
import { waitAtMost } from "../../runtime/clock.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import type { Expiring } from "../../runtime/expiring.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { messageOf } from "../../runtime/text.ts";
import type { AutoscalerSettings, Limits } from "./settings.ts";

/** A settled group's members are read again this often, in case one was swapped between two loops. */
const MEMBERS_VALID_MS = 5 * 60_000;
/** How long a group that does not answer may hold up a refresh or a read. */
const PATIENCE_MS = 3000;

export interface NodeGroup extends Limits {
  readonly id: string;
  /** The group as it was last read, or the error if it has never been read or no longer exists. */
  view: Group | Error;
  /** When the request behind `view` started. */
  viewedAt: number;
}

/** The groups that the autoscaler may scale, as of the last refresh and our own writes since. */
export class Registry {
  /** Whether the groups have been listed at least once. */
  ready = false;
  private readonly membership: Membership;
  private entries = new Map<string, NodeGroup>();
  private refreshing: Promise<void> | undefined;
  private reported = new Set<string>();
  private leftOut = new Set<string>();

  constructor(
    private readonly groups: InstanceGroups,
    private readonly cloud: Expiring<Cloud>,
    private readonly settings: Pick<AutoscalerSettings, "named" | "discovered" | "regional">,
    private readonly runtime: Runtime,
  ) {
    const source: MemberSource = {
      members: async (group) => withoutStandby(await groups.members(group)),
      membersOfAll: async (all) =>
        new Map(
          [...(await groups.membersOfAll(all))].map(([id, members]) => [
            id,
            members instanceof Error ? members : withoutStandby(members),
          ]),
        ),
    };
    this.membership = new Membership(source, runtime.clock, PATIENCE_MS);
    for (const [id, limits] of settings.named) this.entries.set(id, unreadGroup(id, limits));
  }

  get all(): NodeGroup[] {
    return [...this.entries.values()];
  }

  /** The groups that the autoscaler is told of. An unreadable group is left out, as its errors would abort the loop. */
  get offered(): NodeGroup[] {
    return this.all.filter((entry) => this.faultOf(entry) === undefined);
  }

  require(id: string): NodeGroup {
    const entry = this.entries.get(id);
    if (entry) return entry;
    throw new GroupNotFoundError(
      `${JSON.stringify(id.slice(0, 300))} is not a group of --nodes or --node-group-auto-discovery`,
    );
  }

  viewOf(id: string): Group {
    const { view } = this.require(id);
    if (view instanceof Error) throw view;
    return view;
  }

  membersOf(id: string): Promise<readonly Member[]> {
    return this.membership.membersOf(this.viewOf(id).id);
  }

  /** A failed lookup counts as no group: the autoscaler then leaves the Node alone, and asks again in its next loop. */
  async groupOf(instanceId: string): Promise<NodeGroup | undefined> {
    const entry = await this.findGroup(instanceId).catch((error: unknown) => {
      reportBug(this.runtime, error, {});
      this.runtime.log.debug({ instanceId, error: messageOf(error) }, "A Node's group cannot be found now");
    });
    return entry && this.faultOf(entry) === undefined ? entry : undefined;
  }

  /** Takes in a group that was just read or written. */
  update(view: Group, viewedAt: number): void {
    const entry = this.entries.get(view.id);
    if (entry) takeView(entry, view, viewedAt);
    this.membership.invalidate(view.id);
  }

  /** Reads the groups again. It never fails: a group that cannot be read stays as it was last read. */
  refresh(): Promise<void> {
    this.refreshing ??= this.reload()
      .catch((error: unknown) => {
        reportBug(this.runtime, error, {});
        this.report([messageOf(error)]);
      })
      .finally(() => (this.refreshing = undefined));
    return this.refreshing;
  }

  private async findGroup(instanceId: string): Promise<NodeGroup | undefined> {
    const [, , , place] = instanceId.split("/");
    for (const entry of this.entries.values()) {
      const { view } = entry;
      if (view instanceof Error || view.kind !== "regional" || view.location !== place || this.faultOf(entry)) continue;
      if ((await this.membersOf(entry.id)).some((member) => instanceIdOf(view, member) === instanceId)) return entry;
    }
    return this.entries.get((await this.membership.groupOf(instanceId))?.id ?? "");
  }

  /** The error that keeps calls about the group from being answered, even from old data. */
  private faultOf({ id, view }: NodeGroup): Error | undefined {
    return view instanceof Error ? view : this.membership.faultOf(id);
  }

  private async reload(): Promise<void> {
    const startedAt = this.runtime.clock.now();
    const { groups, failures } = await this.groups.list();
    const views = new Map<string, Group | Error>(groups.map((group) => [group.id, group]));
    const problems = [...failures];
    // Named groups that the list lacks are read one by one. They may be in another project, and otherwise the read
    // tells a deleted group from an unreadable one.
    const cloudAnswers = failures.length === 0 || groups.length > 0;
    const unlisted = [...this.settings.named.keys()].filter((id) => !views.has(id) && cloudAnswers);
    const gets = unlisted.map(async (id) => {
      const view = await this.groups.get(id).catch((error: unknown) => error as Error);
      reportBug(this.runtime, view, { group: id });
      if (view instanceof Error && !(view instanceof GroupNotFoundError)) problems.push(view.message);
      // The result is stored here, because the refresh stops waiting for it after PATIENCE_MS.
      if (!(view instanceof Error) || view instanceof GroupNotFoundError) takeView(this.require(id), view, startedAt);
    });
    const [discovered] = await Promise.all([
      this.discover(groups),
      waitAtMost(this.runtime.clock, PATIENCE_MS, Promise.all(gets)),
    ]);

    const kept = failures.length > 0 ? this.all.map((entry) => [entry.id, entry] as const) : [];
    const entries = new Map<string, NodeGroup>();
    for (const [id, limits] of new Map<string, Limits>([...kept, ...discovered, ...this.settings.named])) {
      const entry = this.entries.get(id) ?? unreadGroup(id, limits);
      const view = views.get(id);
      if (view) takeView(entry, view, startedAt);
      entries.set(id, entry);
    }
    this.entries = entries;
    const readable = this.all.flatMap(({ view }) => (view instanceof Error ? [] : view));
    this.report([
      ...problems,
      ...readable.flatMap(({ name, warnings }) => warnings.map((warning) => `${name}: ${warning}`)),
    ]);
    this.membership.track(readable);
    await this.membership.load(Infinity);
    this.reportLeftOut();
    this.ready ||= failures.length === 0 || readable.length > 0;
    void this.membership.load(MEMBERS_VALID_MS);
  }

  private async discover(groups: readonly Group[]): Promise<(readonly [string, Limits])[]> {
    const { discovered, regional } = this.settings;
    if (discovered.length === 0) return [];
    const { zone, region, config } = await this.cloud.get(NEVER_ABORTED);
    const wholeRegion = regional || config.regional || config.multizone;
    return groups.flatMap(({ id, provider, name, zones }) => {
      const nearby =
        provider === "gce" && zones.some((each) => (wholeRegion ? regionOf(each) === region : each === zone));
      const rule = discovered.find(({ namePrefix }) => name.startsWith(namePrefix) && name !== namePrefix);
      return nearby && rule ? [[id, rule] as const] : [];
    });
  }

  /** Each problem is logged when it begins, and not on every loop. */
  private report(problems: readonly string[]): void {
    for (const problem of problems) {
      if (!this.reported.has(problem)) this.runtime.log.warn({ problem }, "A group needs attention");
    }
    this.reported = new Set(problems);
  }

  private reportLeftOut(): void {
    const before = this.leftOut;
    this.leftOut = new Set();
    for (const entry of this.entries.values()) {
      const fault = this.faultOf(entry);
      if (fault === undefined) continue;
      this.leftOut.add(entry.id);
      if (before.has(entry.id)) continue;
      this.runtime.log.warn(
        { group: entry.id, error: fault.message },
        "A group cannot be read, and is left out of autoscaling until it can",
      );
    }
  }
}

function unreadGroup(id: string, { minSize, maxSize }: Limits): NodeGroup {
  return { id, minSize, maxSize, view: new Error(`group ${id} has not been read yet`), viewedAt: -Infinity };
}

/** The autoscaler would take a standby VM for one that failed to register, and delete it. */
export function withoutStandby(members: readonly Member[]): Member[] {
  return members.filter(({ standby }) => !standby);
}

/** Ignores a read that started before our own last write, since it would bring the old size back. */
function takeView(entry: NodeGroup, view: Group | Error, viewedAt: number): void {
  if (viewedAt >= entry.viewedAt) Object.assign(entry, { view, viewedAt });
}

/** A regional group's member may fail before it has a zone. The region stands in, so that the failure can be reported. */
export function instanceIdOf(group: Group, { providerID, name }: Member): string {
  return providerID ?? `gce://${parseResourcePath(group.id).project}/${group.location}/${name}`;
}
