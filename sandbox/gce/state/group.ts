import type { Scheduling, VmStatus } from "./instance.ts";
import type { MetadataItem, Resource } from "./resource.ts";

/** In the API's shape. Fields not named here are served, and have no effect on VMs. */
export interface TemplateProperties {
  readonly machineType?: string;
  readonly metadata?: { readonly items?: readonly MetadataItem[] };
  readonly scheduling?: Scheduling;
  readonly tags?: { readonly items?: readonly string[] };
  readonly labels?: Readonly<Record<string, string>>;
  readonly [field: string]: unknown;
}

export interface Template extends Resource {
  readonly region?: string;
  readonly properties: TemplateProperties;
}

export interface Version {
  readonly name?: string;
  readonly instanceTemplate: string;
  readonly targetSize?: { readonly fixed?: number; readonly percent?: number };
}

/** What a client can set on a manager. */
export interface ManagerSettings {
  readonly description?: string;
  readonly baseInstanceName?: string;
  readonly instanceTemplate?: string;
  readonly versions?: readonly Version[];
  readonly targetSize?: number;
  readonly targetPools?: readonly string[];
  readonly listManagedInstancesResults?: string;
  readonly distributionPolicy?: {
    readonly zones?: readonly { readonly zone: string }[];
    readonly targetShape?: string;
  };
  readonly updatePolicy?: {
    readonly type?: string;
    readonly replacementMethod?: string;
    readonly instanceRedistributionType?: string;
    readonly [field: string]: unknown;
  };
  readonly instanceLifecyclePolicy?: { readonly defaultActionOnFailure?: string };
  /** Only `addGroup` can set this. `autoscaler` is a URL, and the autoscaler itself is not simulated. */
  readonly status?: { readonly autoscaler?: string };
  /** The standby pool, which only `addGroup` can fill. */
  readonly targetStoppedSize?: number;
  readonly targetSuspendedSize?: number;
}

/** A manager's settings, with every default filled in and every URL in full. */
export interface GroupConfig extends Resource, ManagerSettings {
  readonly zone?: string;
  readonly region?: string;
  readonly baseInstanceName: string;
  readonly instanceTemplate: string;
  readonly instanceGroup: string;
  readonly versions: readonly Version[];
  readonly targetSize: number;
  readonly fingerprint: string;
}

/** A managed instance group as the API returns it. */
export interface Manager extends GroupConfig {
  readonly currentActions: Readonly<Record<string, number>>;
  readonly status: {
    readonly autoscaler?: string;
    readonly isStable: boolean;
    readonly versionTarget: { readonly isReached: boolean };
  };
}

export type MemberAction = "NONE" | "CREATING" | "RECREATING" | "DELETING";

export interface CreationError {
  readonly code: string;
  readonly message?: string;
}

/** A member as `listManagedInstances` returns it. */
export interface ManagedInstance {
  readonly name: string;
  readonly instance: string;
  /** This and `instanceStatus` are absent while there is no VM. */
  readonly id?: string;
  readonly instanceStatus?: VmStatus;
  readonly currentAction: MemberAction;
  readonly version: { readonly name?: string; readonly instanceTemplate: string };
  readonly lastAttempt?: { readonly errors: { readonly errors: readonly CreationError[] } };
}
