import type { Cloud } from "../../gce/cloud.ts";
import type { Compute } from "../../gce/compute.ts";
import { ComputeError } from "../../gce/errors.ts";
import { linkOf, projectPath, vmPath } from "../../gce/names.ts";
import { InvalidInputError } from "../../runtime/errors.ts";
import { chunked } from "../../runtime/collections.ts";
import type { Expiring } from "../../runtime/expiring.ts";
import type { Runtime } from "../../runtime/runtime.ts";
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
import { Catalog } from "./catalog.ts";
import { GeneratedClients } from "./clients.ts";
import { type Manager, Managers } from "./managers.ts";
import { type GroupRef, managerPath, newInstanceNames, parseGroupUrl } from "./names.ts";
import { GroupOperations } from "./operations.ts";
import { MANAGER_FIELDS, parseManager, parseMember } from "./parse.ts";
import { surveyMembers } from "./survey.ts";

const INSTANCES_PER_CALL = 1000;

/** Managed instance groups, zonal and regional. */
export class GceGroups implements GroupProvider {
  readonly name = "gce";
  readonly managers: Managers;
  readonly catalog: Catalog;
  private readonly operations: GroupOperations;

  constructor(
    readonly cloud: Expiring<Cloud>,
    private readonly compute: Compute,
    runtime: Runtime,
    operationTimeoutMs?: number,
  ) {
    const clients = new GeneratedClients(compute);
    this.managers = new Managers(clients, compute, operationTimeoutMs);
    this.catalog = new Catalog(cloud, clients, runtime.clock);
    this.operations = new GroupOperations(compute, this.managers, runtime, operationTimeoutMs);
  }

  recognises(reference: string): boolean {
    return /^(https?:\/\/.*\/)?projects\//.test(reference);
  }

  async get(id: string, signal: AbortSignal): Promise<Group> {
    const group = parseManager(await this.managers.get(refOf(id), signal));
    if (group) return group;
    throw new ComputeError("transient", `Compute API, ${managerPath(refOf(id))}: the reply is not a group`);
  }

  settle({ id }: Group, signal: AbortSignal): Promise<Group> {
    return this.operations.settle(refOf(id), () => this.get(id, signal), signal);
  }

  /** Reads every zone and region in one aggregated list. The generated client would drop its field mask. */
  async list({ location }: GroupFilter, signal: AbortSignal): Promise<GroupListing> {
    const { project } = await this.cloud.get(signal);
    const path = projectPath(project, "aggregated", "instanceGroupManagers");
    const { items, unreachable } = await this.compute.aggregatedList<Manager>(path, MANAGER_FIELDS, signal);
    return {
      groups: items.flatMap((manager) => parseManager(manager) ?? []),
      failures: unreachable
        .filter((scope) => scope === (location ?? scope))
        .map((scope) => `gce: ${scope} is unreachable`),
    };
  }

  async members(group: Group, signal: AbortSignal): Promise<Member[]> {
    return (await this.managers.instances(refOf(group.id), signal)).flatMap(
      (instance) => parseMember(group, instance) ?? [],
    );
  }

  survey(groups: readonly Group[], signal: AbortSignal): Promise<Map<string, Member[]>> {
    return surveyMembers(this.catalog, groups, signal);
  }

  resize(group: Group, size: number, signal: AbortSignal): Promise<void> {
    return this.managers.resize(this.toChange(group), size, signal);
  }

  /** Prefers `createInstances`, which adds to the size, to `resize`, which would overwrite a concurrent change. */
  async grow(group: Group, count: number, signal: AbortSignal): Promise<void> {
    const { baseInstanceName = group.name } = group;
    // `-###` asks GCE to number the VMs itself.
    if (!group.namedCreation || baseInstanceName.includes("#")) {
      return this.resize(group, group.targetSize + count, signal);
    }
    const existing = (await this.members(group, signal)).map(({ name }) => name);
    await this.createInstances(group, newInstanceNames(baseInstanceName, count, existing), signal);
  }

  async createInstances(group: Group, names: readonly string[], signal: AbortSignal): Promise<void> {
    for (const batch of chunked(names, INSTANCES_PER_CALL)) {
      const instances = batch.map((name) => ({ name }));
      await this.managers.post(this.toChange(group), "createInstances", { instances }, signal);
    }
  }

  async remove(group: Group, members: readonly Member[], signal: AbortSignal): Promise<void> {
    for (const instances of instanceBatches(group, members)) {
      // With this flag Compute skips a member that has left in the meantime, and does not shrink the group again.
      const body = { instances, skipInstancesOnValidationError: true };
      await this.managers.post(this.toChange(group), "deleteInstances", body, signal);
    }
  }

  async replace(group: Group, members: readonly Member[], signal: AbortSignal): Promise<void> {
    for (const instances of instanceBatches(group, members)) {
      await this.managers.post(this.toChange(group), "recreateInstances", { instances }, signal);
    }
  }

  async delete(group: Group, signal: AbortSignal): Promise<void> {
    await this.managers.delete(refOf(group.id), signal).catch((error: unknown) => {
      if (!(error instanceof GroupNotFoundError)) throw error;
    });
  }

  async dump(group: Group, signal: AbortSignal): Promise<GroupDump> {
    const [manager, ...templates] = await Promise.all([
      this.managers.get(refOf(group.id), signal),
      ...group.templates.map((template) => this.catalog.rawTemplate(template, signal)),
    ]);
    return { id: group.id, type: "instancegroup", raw: redacted({ manager, templates }) };
  }

  close(): Promise<void> {
    return this.compute.transport.close();
  }

  private toChange(group: Group): GroupRef {
    const ref = refOf(group.id);
    this.operations.expectWrite(ref);
    return ref;
  }
}

function refOf(id: string): GroupRef {
  const ref = parseGroupUrl(id);
  if (ref) return ref;
  throw new InvalidInputError(
    `${JSON.stringify(id.slice(0, 300))} is not a group's URL: …/projects/PROJECT/zones/ZONE/instanceGroups/NAME, or the same with regions/REGION`,
  );
}

/** A queued member can be given only by name, and one call cannot mix names with URLs. */
function instanceBatches(group: Group, members: readonly Member[]): string[][] {
  const { project } = refOf(group.id);
  const urls = members.flatMap(({ zone, name, queued }) =>
    zone && !queued ? linkOf(vmPath({ project, zone, name })) : [],
  );
  const names = members.flatMap(({ zone, name, queued }) => (zone && !queued ? [] : name));
  return [...chunked(urls, INSTANCES_PER_CALL), ...chunked(names, INSTANCES_PER_CALL)];
}
