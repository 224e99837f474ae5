import { InvalidInputError } from "../../runtime/errors.ts";
import { grouped } from "../../runtime/collections.ts";
import type { Logger } from "../../runtime/runtime.ts";
import { messageOf } from "../../runtime/text.ts";
import { checkSize } from "../checks.ts";
import {
  type Group,
  type GroupDump,
  type GroupFilter,
  type GroupListing,
  GroupNotFoundError,
  type Member,
} from "../groups.ts";
import type { GroupProvider } from "../provider.ts";
import { redacted } from "../redact.ts";
import type { SpotinstCall, SpotinstClient } from "./client.ts";
import { SpotinstError } from "./error.ts";
import { type ApiGroup, type ApiMember, type Flavour, parseGroup, parseMember, type SpotinstKind } from "./parse.ts";

const PATHS: Readonly<Record<Flavour, Record<SpotinstKind, string>>> = {
  aws: { elastigroup: "/aws/ec2/group", ocean: "/ocean/aws/k8s/cluster", launchSpec: "/ocean/aws/k8s/launchSpec" },
  gcp: { elastigroup: "/gcp/gce/group", ocean: "/ocean/gcp/k8s/cluster", launchSpec: "/ocean/gcp/k8s/launchSpec" },
};
const KINDS: Readonly<Record<string, SpotinstKind>> = { sig: "elastigroup", o: "ocean", ols: "launchSpec" };
const ID = /^(sig|o|ols)-[0-9a-f]{8,}$/;

/** Elastigroups, Oceans and launch specs of one Spotinst account. */
export class SpotinstGroups implements GroupProvider {
  readonly name = "spotinst";

  /** Spotinst does not name a GCP member's project, so `project` supplies it. */
  constructor(
    private readonly client: SpotinstClient,
    private readonly flavour: Flavour,
    private readonly project: (signal: AbortSignal) => Promise<string>,
    private readonly log: Logger,
  ) {}

  recognises(reference: string): boolean {
    return ID.test(reference);
  }

  async get(id: string, signal: AbortSignal): Promise<Group> {
    const raw = await this.raw(id, signal);
    const kind = kindOf(id);
    // Without a target capacity the nodes are counted. Assuming 0 would make a later `grow` shrink the group.
    const counted = kind !== "elastigroup" && typeof raw.capacity?.target !== "number";
    const nodes = counted ? await this.oceanNodes(raw.oceanId ?? id, signal) : [];
    return parseGroup(
      this.flavour,
      kind,
      raw,
      nodes.filter((node) => kind === "ocean" || node.launchSpecId === id).length,
    );
  }

  /** Spotinst has no operations: a change shows in the group once its call has returned. */
  settle({ id }: Group, signal: AbortSignal): Promise<Group> {
    return this.get(id, signal);
  }

  async list({ cluster }: GroupFilter, signal: AbortSignal): Promise<GroupListing> {
    // Ocean keeps Elastigroups of its own under this prefix.
    const owned = ({ name }: ApiGroup): boolean =>
      !name?.toLowerCase().startsWith("spotinst::ocean::") && (!cluster || Boolean(name?.endsWith(`.${cluster}`)));
    const [elastigroups, oceans] = await Promise.all([this.all("elastigroup", signal), this.all("ocean", signal)]);
    const failures: string[] = [];
    const ofOceans = oceans.filter(owned).map((ocean) =>
      this.withLaunchSpecs(ocean, signal).catch((error: unknown) => {
        signal.throwIfAborted();
        failures.push(`spotinst: Ocean ${ocean.id}: ${messageOf(error)}`);
        return [];
      }),
    );
    const groups = elastigroups.filter(owned).map((group) => parseGroup(this.flavour, "elastigroup", group));
    return { groups: [...groups, ...(await Promise.all(ofOceans)).flat()], failures };
  }

  async members(group: Group, signal: AbortSignal): Promise<Member[]> {
    const reading =
      group.kind === "elastigroup"
        ? this.client.send<ApiMember>({ method: "GET", path: `${this.pathOf(group.id)}/status` }, signal)
        : this.oceanNodes(group.parentId ?? group.id, signal);
    const members = await this.membersAmong(group, await this.orGone(group.id, reading, signal), signal);
    // In its Ocean's list of nodes, a deleted launch spec looks like an empty one.
    if (members.length === 0 && group.kind === "launchSpec") await this.raw(group.id, signal);
    return members;
  }

  /** One list of nodes for each Ocean, split by launch spec. */
  async survey(groups: readonly Group[], signal: AbortSignal): Promise<Map<string, Member[]>> {
    const members = new Map<string, Member[]>();
    const byOcean = grouped(
      groups.filter(({ kind }) => kind !== "elastigroup").map((group) => [group.parentId ?? group.id, group] as const),
    );
    const reads = [...byOcean].map(async ([oceanId, own]) => {
      const nodes = await this.oceanNodes(oceanId, signal);
      for (const group of own) members.set(group.id, await this.membersAmong(group, nodes, signal));
    });
    await Promise.allSettled(reads);
    return members;
  }

  async resize(group: Group, size: number, signal: AbortSignal): Promise<void> {
    const current = await this.get(group.id, signal);
    checkSize(current, size);
    if (group.kind === "launchSpec") {
      if (size < current.targetSize) {
        throw new InvalidInputError(
          `a launch spec has no size to lower; delete instances of ${group.name} by name instead`,
        );
      }
      return size === current.targetSize ? undefined : this.grow(current, size - current.targetSize, signal);
    }
    const capacity = { minimum: current.minSize, maximum: current.maxSize, target: size };
    if (group.kind === "ocean") await this.put(group.id, "", { cluster: { capacity } }, signal);
    else if (this.flavour === "aws") await this.put(group.id, "/capacity", { capacity }, signal);
    else await this.put(group.id, "", { group: { capacity } }, signal);
  }

  async grow(group: Group, count: number, signal: AbortSignal): Promise<void> {
    const { id, kind } = group;
    if (kind === "ocean") await this.resize(group, group.targetSize + count, signal);
    else if (kind === "launchSpec") await this.put(id, "/launchNodes", { launchRequest: { amount: count } }, signal);
    else await this.send(id, "/scale/up", { method: "PUT", query: { adjustment: count } }, signal);
  }

  createInstances(): Promise<void> {
    return Promise.reject(new InvalidInputError("Spotinst names its instances itself"));
  }

  async remove(group: Group, members: readonly Member[], signal: AbortSignal): Promise<void> {
    // What Spotinst does with a detach that passes the minimum is not documented.
    const current = await this.get(group.id, signal);
    checkSize({ ...current, maxSize: undefined }, Math.max(0, current.targetSize - members.length));
    await this.detach(group, members, true, signal);
  }

  replace(group: Group, members: readonly Member[], signal: AbortSignal): Promise<void> {
    return this.detach(group, members, false, signal);
  }

  async delete({ id, kind }: Group, signal: AbortSignal): Promise<void> {
    // A launch spec's nodes are deleted with it only on request. The other kinds always delete theirs.
    const query = kind === "launchSpec" ? { deleteNodes: true } : {};
    await this.send(id, "", { method: "DELETE", query }, signal);
  }

  async dump({ id, kind }: Group, signal: AbortSignal): Promise<GroupDump> {
    return {
      id,
      type: kind === "launchSpec" ? "launchspec" : "instancegroup",
      raw: redacted(await this.raw(id, signal)),
    };
  }

  close(): Promise<void> {
    return this.client.close();
  }

  private async withLaunchSpecs(ocean: ApiGroup, signal: AbortSignal): Promise<Group[]> {
    const [specs, nodes] = await Promise.all([
      this.all("launchSpec", signal, ocean.id),
      this.oceanNodes(ocean.id, signal),
    ]);
    const bySpec = grouped(nodes.map((node) => [node.launchSpecId, node] as const));
    const launchSpecs = specs.map((spec) =>
      parseGroup(this.flavour, "launchSpec", { ...spec, oceanId: ocean.id }, bySpec.get(spec.id)?.length),
    );
    return [parseGroup(this.flavour, "ocean", ocean, nodes.length), ...launchSpecs];
  }

  private detach(group: Group, members: readonly Member[], shrink: boolean, signal: AbortSignal): Promise<void> {
    const body = {
      instancesToDetach: members.map(({ name }) => name),
      shouldTerminateInstances: true,
      shouldDecrementTargetCapacity: shrink,
    };
    return this.put(group.parentId ?? group.id, "/detachInstances", body, signal);
  }

  private async membersAmong(group: Group, entries: readonly ApiMember[], signal: AbortSignal): Promise<Member[]> {
    const project = this.flavour === "gcp" ? await this.project(signal) : undefined;
    const own = entries.filter(({ launchSpecId }) => group.kind !== "launchSpec" || launchSpecId === group.id);
    const members = own.flatMap((entry) => parseMember(group, project, entry) ?? []);
    if (members.length < own.length) {
      this.log.warn({ group: group.name, count: own.length - members.length }, "Some members have no instance yet");
    }
    return members;
  }

  private async raw(id: string, signal: AbortSignal): Promise<ApiGroup> {
    const [group] = await this.send<ApiGroup>(id, "", { method: "GET" }, signal);
    if (group?.id === id) return group;
    throw new GroupNotFoundError(`Spotinst has no group ${id}`);
  }

  /** A missing group is a 400 with no documented code, so only a list can tell it from other faults. */
  private async orGone<T>(id: string, call: Promise<T>, signal: AbortSignal): Promise<T> {
    try {
      return await call;
    } catch (error) {
      if (!(error instanceof SpotinstError) || (error.status !== 400 && error.status !== 404)) throw error;
      const listed = await this.isListed(id, signal).catch(() => true);
      throw listed ? error : new GroupNotFoundError(`Spotinst has no group ${id}`, { cause: error });
    }
  }

  private async isListed(id: string, signal: AbortSignal): Promise<boolean> {
    const kind = kindOf(id);
    const oceanIds = kind === "launchSpec" ? (await this.all("ocean", signal)).map((ocean) => ocean.id) : [undefined];
    const siblings = await Promise.all(oceanIds.map((oceanId) => this.all(kind, signal, oceanId)));
    return siblings.flat().some((group) => group.id === id);
  }

  private all(kind: SpotinstKind, signal: AbortSignal, oceanId?: string): Promise<ApiGroup[]> {
    return this.client.send({ method: "GET", path: PATHS[this.flavour][kind], query: { oceanId } }, signal);
  }

  private oceanNodes(oceanId: string, signal: AbortSignal): Promise<ApiMember[]> {
    return this.client.send({ method: "GET", path: `${this.pathOf(oceanId)}/nodes` }, signal);
  }

  /** Sends a call to the group's own path, or to the `action` below it. */
  private send<T>(id: string, action: string, call: Omit<SpotinstCall, "path">, signal: AbortSignal): Promise<T[]> {
    return this.orGone(id, this.client.send<T>({ ...call, path: this.pathOf(id) + action }, signal), signal);
  }

  private async put(id: string, action: string, body: object, signal: AbortSignal): Promise<void> {
    await this.send(id, action, { method: "PUT", body }, signal);
  }

  private pathOf(id: string): string {
    return `${PATHS[this.flavour][kindOf(id)]}/${encodeURIComponent(id)}`;
  }
}

function kindOf(id: string): SpotinstKind {
  const kind = KINDS[id.split("-")[0] ?? ""];
  if (kind) return kind;
  throw new InvalidInputError(`${JSON.stringify(id)} is not the ID of an Elastigroup, Ocean or launch spec`);
}
