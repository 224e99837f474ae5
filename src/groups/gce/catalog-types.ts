import type { CallOptions } from "../../instances/instances.ts";

export interface Accelerator {
  readonly type: string;
  readonly count: number;
}

export interface MachineType {
  readonly name: string;
  readonly zone: string;
  readonly cpus: number;
  readonly memoryMiB: number;
  /** `X86_64` or `ARM64`, where Compute says. */
  readonly architecture: string | undefined;
  readonly accelerators: readonly Accelerator[];
}

export interface TemplateDisk {
  readonly boot: boolean;
  /** `PERSISTENT` or `SCRATCH`. */
  readonly kind: string;
  readonly type: string | undefined;
  readonly sizeGiB: number | undefined;
  readonly image: string | undefined;
}

export interface InstanceTemplate {
  readonly name: string;
  readonly path: string;
  readonly machineType: string;
  readonly provisioningModel: "spot" | "preemptible" | undefined;
  readonly disks: readonly TemplateDisk[];
  readonly accelerators: readonly Accelerator[];
  /** May hold secrets. */
  readonly metadata: Readonly<Record<string, string>>;
}

export interface Reservation {
  readonly name: string;
  readonly zone: string;
  readonly status: string;
  readonly machineType: string | undefined;
  readonly count: number;
  readonly inUse: number;
  /** Whether only VMs that name it may use it. */
  readonly specific: boolean;
}

export interface GroupInstance {
  readonly name: string;
  readonly zone: string;
  readonly providerID: string;
  readonly id: string;
  readonly status: string | undefined;
  readonly state: "creating" | "running" | "deleting";
  readonly machineType: string;
  readonly template: string | undefined;
  /** The group that created it, which it may have left since. */
  readonly groupId: string | undefined;
}

export type CatalogOptions = CallOptions & { readonly project?: string | undefined };

/** What GCE offers to groups. `project` defaults to the configured one, and a zone or region to the local one. */
export interface GceCatalog {
  /** Kept for an hour. A custom type is read from its name. */
  machineType(zone: string, name: string, options?: CatalogOptions): Promise<MachineType>;
  machineTypes(zone?: string, options?: CatalogOptions): Promise<MachineType[]>;
  diskTypes(zone?: string, options?: CatalogOptions): Promise<string[]>;
  zones(region?: string, options?: CatalogOptions): Promise<string[]>;
  /** By zone, for every zone. */
  cpuPlatforms(options?: CatalogOptions): Promise<Record<string, string[]>>;
  /** After a failure, `reservations` holds those that were read before it. */
  reservations(options?: CatalogOptions): Promise<{ reservations: Reservation[]; failure: Error | undefined }>;
  /** By its URL or one of a group's `templates`, in whichever project and scope that names. */
  template(url: string, options?: CallOptions): Promise<InstanceTemplate>;
  /** A zone's VMs, each with the group that created it. `filter` is in Compute's syntax. */
  instances(
    zone: string,
    options?: CatalogOptions & { readonly filter?: string | undefined },
  ): Promise<GroupInstance[]>;
}
