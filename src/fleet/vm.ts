import type { protos } from "@google-cloud/compute";
import { lastSegment, pathOfUrl, type VmRef } from "../gce/names.ts";

type ApiInstance = protos.google.cloud.compute.v1.IInstance;
type ApiNic = protos.google.cloud.compute.v1.INetworkInterface;

export interface AliasRange {
  readonly cidr: string;
  /** Undefined for the subnetwork's primary range. */
  readonly rangeName: string | undefined;
}

export interface Nic {
  readonly name: string;
  /** Paths that start with `projects/`. The metadata server gives neither, and a legacy network has no subnetwork. */
  readonly network?: string | undefined;
  readonly subnetwork?: string | undefined;
  readonly internalIpv4: string | undefined;
  readonly externalIpv4s: readonly string[];
  readonly ipv6: string | undefined;
  readonly aliasRanges: readonly AliasRange[];
}

export interface Vm extends VmRef {
  /** A uint64. It tells a VM from another of the same name. */
  readonly id: string;
  readonly status: string;
  readonly machineType: string;
  /** Only when it is a custom one. */
  readonly hostname: string | undefined;
  readonly provisioningModel: "spot" | "preemptible" | undefined;
  /** When it was created or last started, whichever is later, on Compute's clock. */
  readonly startedAtEpochMs?: number | undefined;
  /** Whether it has been suspended since it last booted. Resuming counts as a start, though no process restarts. */
  readonly wasSuspended?: boolean;
  readonly tags: readonly string[];
  /** nic0 first. */
  readonly nics: readonly Nic[];
}

/** A whole VM can be 100 kB, most of it metadata that may hold secrets. */
export const VM_FIELDS: string =
  "id,name,status,machineType,hostname,tags/items,scheduling(preemptible,provisioningModel)," +
  "creationTimestamp,lastStartTimestamp,lastStopTimestamp,lastSuspendedTimestamp," +
  "networkInterfaces(name,network,subnetwork,networkIP,ipv6Address,ipv6AccessType,accessConfigs/natIP,ipv6AccessConfigs/externalIpv6,aliasIpRanges)";

const NONE: readonly never[] = [];
const UNBOOTED = new Set(["PENDING", "PROVISIONING", "STAGING"]);
const STOPPED = new Set(["STOPPED", "TERMINATED", "SUSPENDED"]);

/** This is also true during every restart, so only a changed id shows that the VM is a new one. */
export function isUnbooted(vm: Vm): boolean {
  return UNBOOTED.has(vm.status);
}

export function isStopped(vm: Vm): boolean {
  return STOPPED.has(vm.status);
}

/** What a kubelet on this VM may call itself, besides its internal DNS name. */
export function namesOf({ name, hostname }: Vm): string[] {
  return hostname === undefined ? [name] : [...new Set([name, hostname, hostname.split(".")[0] ?? name])];
}

/** Undefined for a reply that is not a whole VM, which must never pass for a changed one. */
export function parseVm(project: string, zone: string, reply: unknown): Vm | undefined {
  try {
    const vm = projectVm(project, zone, reply);
    return vm?.nics.every(holdsOnlyText) ? vm : undefined;
  } catch (error) {
    // A field of the wrong type, at any depth.
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}

function holdsOnlyText(nic: Nic): boolean {
  const { name, network = "", subnetwork = "", internalIpv4 = "", ipv6 = "", externalIpv4s, aliasRanges } = nic;
  return [
    name,
    network,
    subnetwork,
    internalIpv4,
    ipv6,
    ...externalIpv4s,
    ...aliasRanges.map(({ cidr }) => cidr),
  ].every((value) => typeof value === "string");
}

function projectVm(project: string, zone: string, reply: unknown): Vm | undefined {
  const { id, name, status, machineType, hostname, scheduling, tags, networkInterfaces } = (reply ?? {}) as ApiInstance;
  if (typeof id !== "string" || !/^\d+$/.test(id) || !Array.isArray(networkInterfaces ?? NONE)) return undefined;
  if (typeof name !== "string" || typeof status !== "string" || typeof machineType !== "string") return undefined;
  return {
    project,
    zone,
    name,
    id,
    status,
    machineType: lastSegment(machineType),
    hostname: hostname?.toLowerCase() || undefined,
    provisioningModel: provisioningModelOf(scheduling),
    ...startOf(reply as ApiInstance),
    tags: tags?.items ?? NONE,
    nics: (networkInterfaces ?? NONE).map(parseNic).sort(byNicName),
  };
}

function startOf(vm: ApiInstance): Pick<Vm, "startedAtEpochMs" | "wasSuspended"> {
  const timeOf = (timestamp: string | null | undefined): number => Date.parse(timestamp ?? "") || 0;
  return {
    // No kubelet has run on a VM that has never started, however late the last sign of life reached us.
    startedAtEpochMs:
      !vm.lastStartTimestamp && UNBOOTED.has(vm.status ?? "")
        ? undefined
        : Math.max(timeOf(vm.creationTimestamp), timeOf(vm.lastStartTimestamp)) || undefined,
    wasSuspended:
      timeOf(vm.lastSuspendedTimestamp) > 0 && timeOf(vm.lastSuspendedTimestamp) >= timeOf(vm.lastStopTimestamp),
  };
}

export function provisioningModelOf(scheduling: ApiInstance["scheduling"]): Vm["provisioningModel"] {
  if (scheduling?.provisioningModel === "SPOT") return "spot";
  return scheduling?.preemptible ? "preemptible" : undefined;
}

function parseNic(nic: ApiNic, index: number): Nic {
  const external = nic.ipv6AccessType === "INTERNAL" ? undefined : nic.ipv6AccessConfigs?.at(-1);
  return {
    name: nic.name ?? `nic${index}`,
    network: nic.network ? pathOfUrl(nic.network) : undefined,
    subnetwork: nic.subnetwork ? pathOfUrl(nic.subnetwork) : undefined,
    internalIpv4: nic.networkIP || undefined,
    externalIpv4s: nic.accessConfigs?.flatMap(({ natIP }) => natIP || []) ?? NONE,
    ipv6: nic.ipv6Address || external?.externalIpv6 || undefined,
    aliasRanges:
      nic.aliasIpRanges?.flatMap(({ ipCidrRange, subnetworkRangeName }) =>
        ipCidrRange ? { cidr: ipCidrRange, rangeName: subnetworkRangeName || undefined } : [],
      ) ?? NONE,
  };
}

/** Names are `nic2`, or `nic0.7` for a dynamic one; the API promises no order. */
function byNicName(a: Nic, b: Nic): number {
  const rank = ({ name }: Nic): number => {
    const [parent = 0, vlan = 0] = name.slice("nic".length).split(".").map(Number);
    return vlan === 0 ? parent : (parent + 1) * 1000 + vlan;
  };
  return rank(a) - rank(b);
}
