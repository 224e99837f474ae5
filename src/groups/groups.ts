import type { CallOptions } from "../instances/instances.ts";
import type { GceCatalog } from "./gce/catalog-types.ts";

export type ProviderName = "gce" | "spotinst";

export interface Group {
  /** On GCE, the URL that Cluster Autoscaler uses; on Spotinst, its own ID (`sig-…`, `o-…`, `ols-…`). */
  readonly id: string;
  readonly provider: ProviderName;
  readonly kind: "zonal" | "regional" | "elastigroup" | "ocean" | "launchSpec";
  readonly name: string;
  /** The zone or region; on Spotinst, the cloud. */
  readonly location: string;
  /** Where its members can be, as far as the provider says. */
  readonly zones: readonly string[];
  /** The number of running members that the cloud aims for. */
  readonly targetSize: number;
  /** Members that GCE keeps stopped or suspended, beyond `targetSize`. */
  readonly standbySize?: number | undefined;
  /** Limits that the provider itself holds. GCE has none. */
  readonly minSize?: number | undefined;
  readonly maxSize?: number | undefined;
  /** On GCE, `projects/…` paths: the template of new members first, then any canary's. */
  readonly templates: readonly string[];
  readonly baseInstanceName?: string | undefined;
  readonly pagingMode?: "PAGELESS" | "PAGINATED" | undefined;
  /** A launch spec's Ocean. */
  readonly parentId?: string | undefined;
  /** RFC 3339. */
  readonly updatedAt?: string | undefined;
  /** False while members are coming or going, or when the provider does not say. */
  readonly stable: boolean;
  /** Whether members can be created under chosen names. Otherwise `grow` resizes the group. */
  readonly namedCreation: boolean;
  /** Whether GCE deletes members by itself to keep its zones even. */
  readonly rebalances?: boolean | undefined;
  /** Whether disks or addresses belong to a member's name, so that a successor of another name would lack them. */
  readonly stateful?: boolean | undefined;
  /** Settings that will surprise an operator. */
  readonly warnings: readonly string[];
}

export interface CreationError {
  readonly code: string;
  readonly class: "outOfResources" | "other";
  readonly message: string;
  /** What to do about it. */
  readonly advice: string;
}

export interface Member {
  /** The VM's name; on AWS, its instance ID. */
  readonly name: string;
  /** Undefined only while a regional group has not chosen the zone. */
  readonly providerID: string | undefined;
  readonly zone: string | undefined;
  /** The VM's ID, which tells it from another VM of the same name. Undefined until the VM exists. */
  readonly id: string | undefined;
  readonly state: "creating" | "running" | "deleting";
  /** The VM's status, in the provider's own words. */
  readonly status: string | undefined;
  /** It is stopped or suspended in the group's standby pool, and so is not one of `targetSize`. */
  readonly standby?: true | undefined;
  /** GCE has given it no URL yet, so it can be addressed only by name. */
  readonly queued?: true | undefined;
  readonly machineType?: string | undefined;
  readonly template?: string | undefined;
  readonly update: { readonly state: "current" | "outdated" | "unknown"; readonly why: string };
  readonly error?: CreationError | undefined;
}

export interface GroupFilter {
  /** A zone or region. */
  readonly location?: string | undefined;
  /** A regular expression that the whole name must match. */
  readonly namePattern?: string | undefined;
  /** A kOps cluster's name. It narrows Spotinst's groups to those named `….CLUSTER`. */
  readonly cluster?: string | undefined;
}

export interface GroupListing {
  readonly groups: readonly Group[];
  /** Providers or locations that could not be read. If there are any, `groups` may be incomplete. */
  readonly failures: readonly string[];
}

/**
 * Instance groups on GCE and Spotinst. A method that changes a group checks its arguments against
 * the cloud first, and resolves once the cloud has accepted the change: VMs come and go later.
 * Changes of size take turns, and each begins with `settle`.
 */
export interface InstanceGroups {
  list(filter?: GroupFilter, options?: CallOptions): Promise<GroupListing>;
  /** By exact name, URL or ID, as it is now. With `cluster`, also by its name within that kOps cluster. */
  get(reference: string, options?: CallOptions & { readonly cluster?: string | undefined }): Promise<Group>;
  /** Waits until no operation on the group is in flight, whoever started it, and gives the group as it then is. */
  settle(group: Group, options?: CallOptions): Promise<Group>;
  /** Every member, also those whose VM does not exist yet. */
  members(group: Group, options?: CallOptions): Promise<Member[]>;
  /** The members of many groups by group ID, in calls that grow with VMs and not with groups. */
  membersOfAll(groups: readonly Group[], options?: CallOptions): Promise<Map<string, Member[] | Error>>;
  /** The instance's group, or undefined if it has none. Answers come from a cache, which a miss refreshes. */
  groupOf(providerID: string, options?: CallOptions): Promise<Group | undefined>;
  /** When shrinking, the cloud picks the VMs to delete. */
  resize(group: Group, size: number, options?: CallOptions): Promise<void>;
  /** Adds members, under generated names where the group allows it. */
  grow(group: Group, count: number, options?: CallOptions): Promise<void>;
  createInstances(group: Group, names: readonly string[], options?: CallOptions): Promise<void>;
  /** Deletes these members, by name or providerID, and shrinks the group. One that is already leaving is skipped. */
  remove(group: Group, instances: readonly string[], options?: RemoveOptions): Promise<void>;
  /** Deletes these members and has the group make new ones. */
  replace(group: Group, instances: readonly string[], options?: CallOptions): Promise<void>;
  /** Deletes the group and its VMs, and never a template. */
  delete(group: Group, options?: CallOptions): Promise<void>;
  /** The provider's own record, without user data or metadata values. */
  dump(group: Group, options?: CallOptions): Promise<GroupDump>;
  readonly gce: GceCatalog;
  close(): Promise<void>;
}

export interface RemoveOptions extends CallOptions {
  /** Ignore instances that are not members. Without this, any such instance makes the whole call fail. */
  readonly skipAbsent?: boolean | undefined;
}

export interface GroupDump {
  readonly id: string;
  readonly type: "instancegroup" | "launchspec";
  readonly raw: unknown;
}

export class GroupNotFoundError extends Error {
  override readonly name = "GroupNotFoundError";
}

export interface GroupsOptions {
  /** Use this provider alone. The default is GCE, and Spotinst too when there are credentials for it. */
  readonly provider?: ProviderName | undefined;
  /** The cloud of the Spotinst account. The default is `gcp`. */
  readonly spotinstFlavour?: "aws" | "gcp" | undefined;
  /** How long to wait for a Compute operation before its outcome counts as unknown. The default is 10 minutes. */
  readonly operationTimeoutMs?: number | undefined;
}
