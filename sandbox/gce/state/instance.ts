import type { Metadata, Resource } from "./resource.ts";

export type VmStatus =
  | "PENDING"
  | "PROVISIONING"
  | "STAGING"
  | "RUNNING"
  | "PENDING_STOP"
  | "STOPPING"
  | "STOPPED"
  | "TERMINATED"
  | "SUSPENDING"
  | "SUSPENDED"
  | "REPAIRING"
  | "DEPROVISIONING";

export interface AccessConfig {
  readonly kind?: string;
  readonly type?: string;
  readonly name?: string;
  readonly natIP?: string;
  readonly externalIpv6?: string;
  readonly externalIpv6PrefixLength?: number;
}

export interface AliasRange {
  readonly ipCidrRange: string;
  readonly subnetworkRangeName?: string;
}

export interface NetworkInterface {
  readonly kind?: string;
  readonly name?: string;
  readonly network?: string;
  readonly subnetwork?: string;
  readonly networkIP?: string;
  readonly stackType?: "IPV4_ONLY" | "IPV4_IPV6" | "IPV6_ONLY";
  readonly accessConfigs?: readonly AccessConfig[];
  readonly ipv6AccessType?: "INTERNAL" | "EXTERNAL";
  readonly ipv6Address?: string;
  readonly internalIpv6PrefixLength?: number;
  readonly ipv6AccessConfigs?: readonly AccessConfig[];
  readonly aliasIpRanges?: readonly AliasRange[];
  readonly aliasIpv6Ranges?: readonly AliasRange[];
  readonly parentNicName?: string;
  readonly vlan?: number;
}

export interface Scheduling {
  readonly automaticRestart?: boolean;
  readonly onHostMaintenance?: string;
  readonly preemptible?: boolean;
  readonly provisioningModel?: string;
  readonly instanceTerminationAction?: string;
}

/** A VM as the API returns it. */
export interface Instance extends Resource {
  readonly zone: string;
  readonly machineType: string;
  readonly status: VmStatus;
  readonly cpuPlatform: string;
  /** Resuming sets it too. */
  readonly lastStartTimestamp?: string | undefined;
  readonly lastStopTimestamp?: string | undefined;
  readonly lastSuspendedTimestamp?: string | undefined;
  readonly hostname?: string;
  readonly networkInterfaces?: readonly NetworkInterface[];
  readonly scheduling: Scheduling;
  readonly tags: { readonly items?: readonly string[]; readonly fingerprint: string };
  readonly labels?: Readonly<Record<string, string>>;
  readonly metadata: Metadata;
}

/** Each field given replaces the VM's own. */
export interface VmChanges {
  /** A short name, such as `e2-standard-4`. */
  machineType?: string;
  /** Changes nothing else, where `stopVm` and `startVm` also move the external IP. */
  status?: VmStatus;
  /**
   * In the API's shape. Name, network, subnetwork and `networkIP` (unless `IPV6_ONLY`) are filled
   * in where the key is absent. The default is one NIC with an ephemeral external IP.
   * A `subnetwork` alone, as the link of one in any project, also decides the network and the IP.
   * With `stackType: "IPV4_IPV6"`, a NIC in a dual-stack subnetwork also gets an IPv6 range.
   */
  networkInterfaces?: readonly NetworkInterface[];
  /** Makes the VM seem to have been created and started this long ago. */
  ageMs?: number;
  scheduling?: Scheduling;
  tags?: readonly string[];
  labels?: Readonly<Record<string, string>>;
  metadata?: Readonly<Record<string, string>>;
}

export interface VmSpec extends VmChanges {
  name: string;
  zone?: string;
  project?: string;
  id?: string;
  /** A custom host name. */
  hostname?: string;
  /** The size of an extra metadata item, which stands for a real node's start-up scripts. */
  paddingBytes?: number;
  /** Whether the external IPs survive a stop. */
  staticExternalIp?: boolean;
}

/** A VM at one moment. Later changes do not show in it. */
export interface Vm {
  readonly project: string;
  readonly zone: string;
  readonly name: string;
  readonly id: string;
  readonly status: VmStatus;
  readonly machineType: string;
  readonly providerId: string;
  /** The custom host name, or else the internal DNS name. */
  readonly hostname: string;
  /** nic0's IPv4 addresses. */
  readonly internalIp: string | undefined;
  readonly externalIp: string | undefined;
  readonly instance: Instance;
}

/** A name alone must be unique in the main project. A `Vm` is a reference too. */
export type VmRef = string | { name: string; zone?: string; project?: string };

export interface VmChange {
  /** Recreation is a `deleted` and then an `added`. */
  type: "added" | "updated" | "deleted";
  vm: Vm;
  previous?: Vm;
}
