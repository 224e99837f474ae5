import { parseProviderId } from "../../gce/names.ts";
import { checkSize } from "../checks.ts";
import type { GceCatalog } from "../gce/catalog-types.ts";
import type { Group, Member } from "../groups.ts";
import { mayHold } from "../membership.ts";
import { InvalidInputError } from "../../runtime/errors.ts";
import { escapeRegExp } from "../../runtime/text.ts";
import { instanceIdOf } from "./registry.ts";

const PLACEHOLDER_ANNOTATION = "k8s.io/cluster-autoscaler/fake-node-reason";
const MAX_REMEMBERED = 20_000;

export interface GrpcNode {
  readonly providerID: string;
  readonly annotations: Readonly<Record<string, string>>;
}

/** Whether this is a fake Node, which the autoscaler makes up for a VM that has not registered. */
export function isPlaceholder({ annotations }: GrpcNode): boolean {
  return PLACEHOLDER_ANNOTATION in annotations;
}

/** What one request would remove. */
export interface Victims {
  readonly members: readonly Member[];
  /** False if none of them ever became a Node. */
  readonly anyNode: boolean;
}

/** Tells which of the Nodes that the autoscaler names are still to be removed. */
export class Removals {
  /** The removals that we sent, by group and instance ID, with the member once the cloud has confirmed it. */
  private readonly sent = new Map<string, Member | undefined>();

  constructor(private readonly catalog: GceCatalog) {}

  /** Skips Nodes whose VM is deleted or being deleted, and throws for a Node that is not of this group. */
  async victimsAmong(group: Group, members: readonly Member[], nodes: readonly GrpcNode[]): Promise<Victims> {
    const byId = new Map(members.map((member) => [instanceIdOf(group, member), member]));
    const found = nodes
      .map((node) => ({ ...node, member: byId.get(node.providerID) }))
      .filter(({ providerID, member }) => !this.wasRemoved(group, providerID, member) && member?.state !== "deleting");
    const checks = found.map(async ({ providerID, member }) => {
      if (member || (await this.isGone(group, providerID))) return;
      throw new InvalidInputError(
        `${JSON.stringify(providerID.slice(0, 300))} is not a member of ${group.name}. Nothing was deleted`,
      );
    });
    await Promise.all(checks);
    return {
      members: found.flatMap(({ member }) => member ?? []),
      anyNode: found.some((node) => node.member && !isPlaceholder(node)),
    };
  }

  /** Remembers the members that `remove` is about, so that a repeated request does not shrink the group again. */
  async record(group: Group, members: readonly Member[], remove: () => Promise<void>): Promise<void> {
    if (this.sent.size > MAX_REMEMBERED) this.sent.clear();
    for (const member of members) this.sent.set(`${group.id} ${instanceIdOf(group, member)}`, undefined);
    await remove();
    for (const member of members) this.sent.set(`${group.id} ${instanceIdOf(group, member)}`, member);
  }

  private wasRemoved(group: Group, instanceId: string, listed: Member | undefined): boolean {
    const key = `${group.id} ${instanceId}`;
    if (listed === undefined) return this.sent.has(key);
    // A cloud may go on listing a removed member for a while. GCE also reuses names, so there the VM's ID must match.
    const removed = this.sent.get(key);
    return removed !== undefined && removed.id === listed.id && (group.provider !== "gce" || listed.id !== undefined);
  }

  /** Whether an instance that the group does not list is really gone. If not, its removal must not be reported. */
  private async isGone(group: Group, instanceId: string): Promise<boolean> {
    // `instanceIdOf` made up this ID for a member that had no zone, and so no VM.
    if (group.kind === "regional" && instanceId.split("/")[3] === group.location) return true;
    if (!mayHold(group, instanceId)) return false;
    const vm = parseProviderId(instanceId);
    // Spotinst replaces members all the time, and its list is all that we can see of them.
    if (group.provider !== "gce" || vm === undefined) return group.provider !== "gce";
    const filter = `name eq "${escapeRegExp(vm.name)}"`;
    return (await this.catalog.instances(vm.zone, { project: vm.project, filter })).length === 0;
  }
}

/** Throws unless the group can lose these victims beside the members that are already `leaving`. */
export function checkMinimum(group: Group, minSize: number, leaving: ReadonlySet<Member>, victims: Victims): void {
  const more = new Set(victims.members.filter((member) => !leaving.has(member))).size;
  if (more === 0) return;
  const size = Math.max(0, group.targetSize - leaving.size - more);
  // A member that never became a Node adds no capacity, so the minimum does not protect it.
  if (victims.anyNode && size < minSize) {
    throw new InvalidInputError(
      `${group.name} would have ${size} members, below its minimum of ${minSize}. Nothing was deleted`,
    );
  }
  // The provider's own minimum is checked here too, or it would fail the write that other requests share.
  checkSize({ ...group, maxSize: undefined }, size);
}
