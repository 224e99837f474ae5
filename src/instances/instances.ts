import type { NodeAddress } from "../fleet/node-address.ts";

export type { NodeAddress };

/** A Node as the Instances interface needs it. The providerID, when set, wins over the name. */
export interface NodeIdentity {
  readonly name: string;
  readonly providerID?: string | undefined;
  /** The Node's zone label, which decides between VMs of one name. */
  readonly zone?: string | undefined;
}

export interface InstanceMetadata {
  readonly providerID: string;
  readonly instanceType: string;
  readonly nodeAddresses: NodeAddress[];
  readonly zone: string;
  readonly region: string;
}

export interface InstanceSummary extends InstanceMetadata {
  readonly name: string;
  /** A uint64 in decimal. It does not fit a `number`. */
  readonly id: string;
  readonly status: string;
}

export interface BatchLookup {
  /** In the order of the names asked for. */
  readonly found: InstanceSummary[];
  readonly missing: string[];
  /** Names that several VMs go by, with their providerIDs. */
  readonly ambiguous: { readonly name: string; readonly providerIDs: string[] }[];
}

export interface CallOptions {
  readonly signal?: AbortSignal | undefined;
}

/**
 * Answers about VMs. A name is a VM's name, its internal DNS name or its custom host name, anywhere
 * in the region. The metadata server answers for the VM that this runs on, and the API for others.
 *
 * A VM that does not exist is an `InstanceNotFoundError`. A lookup that fails is a `ComputeError`,
 * and never an answer.
 */
export interface Instances {
  nodeAddresses(name: string, options?: CallOptions): Promise<NodeAddress[]>;
  nodeAddressesByProviderID(providerID: string, options?: CallOptions): Promise<NodeAddress[]>;
  /** The value for a kubelet's `--node-ip`: the NIC's internal address in the preferred family. */
  nodeIP(name: string, options?: CallOptions & { readonly nic?: number | undefined }): Promise<string>;
  /** `PROJECT/ZONE/NAME`: a providerID without its scheme. */
  instanceID(name: string, options?: CallOptions): Promise<string>;
  instanceIDByProviderID(providerID: string, options?: CallOptions): Promise<string>;
  /** The VM's numeric id, in decimal. */
  externalID(name: string, options?: CallOptions): Promise<string>;
  externalIDByProviderID(providerID: string, options?: CallOptions): Promise<string>;
  instanceType(name: string, options?: CallOptions): Promise<string>;
  instanceTypeByProviderID(providerID: string, options?: CallOptions): Promise<string>;
  /** The host name unchanged. Without one, the name of the VM that this runs on. */
  currentNodeName(hostname?: string, options?: CallOptions): Promise<string>;
  /** The region's zones that hold a VM whose name starts with `node-instance-prefix`. */
  getAllZones(options?: CallOptions): Promise<string[]>;
  /** Each NIC's alias ranges, then the /112 of its IPv6 address. */
  aliasRanges(name: string, options?: CallOptions): Promise<string[]>;
  aliasRangesByProviderID(providerID: string, options?: CallOptions): Promise<string[]>;
  /** Many names in a few calls. */
  getInstancesByNames(names: readonly string[], options?: CallOptions): Promise<BatchLookup>;
  /** True for a stopped VM too. */
  instanceExists(node: NodeIdentity, options?: CallOptions): Promise<boolean>;
  instanceExistsByProviderID(providerID: string, options?: CallOptions): Promise<boolean>;
  /** Whether the VM is stopped or suspended. */
  instanceShutdown(node: NodeIdentity, options?: CallOptions): Promise<boolean>;
  instanceShutdownByProviderID(providerID: string, options?: CallOptions): Promise<boolean>;
  instanceMetadata(node: NodeIdentity, options?: CallOptions): Promise<InstanceMetadata>;
  /** Adds a public key to the project's metadata, for every VM of the project. False if it was there. */
  addSSHKeyToAllInstances(user: string, publicKey: string, options?: CallOptions): Promise<boolean>;
  close(): Promise<void>;
}

export class InstanceNotFoundError extends Error {
  override readonly name = "InstanceNotFoundError";
}

export class AmbiguousInstanceError extends Error {
  override readonly name = "AmbiguousInstanceError";
}
