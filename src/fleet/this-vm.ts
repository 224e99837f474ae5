import { MetadataError, readMetadata, readMetadataText } from "../gce/metadata.ts";
import { lastSegment, type VmRef } from "../gce/names.ts";
import { dnsNameOfProject, parseNodeName } from "./match.ts";
import type { Nic } from "./vm.ts";

/** The VM that this process runs on, as the metadata server describes it. */
export interface ThisVm extends VmRef {
  readonly projectNumber: string;
  readonly id: string;
  readonly machineType: string;
  readonly hostname: string | undefined;
  readonly nics: readonly Nic[];
}

interface MetadataNic {
  ip?: string;
  ipv6s?: string | string[];
  accessConfigs?: { externalIp?: string }[];
  ipAliases?: string[];
}

/** The host name can be customised, so only `instance/name` names the VM. */
export function readThisVmName(signal: AbortSignal): Promise<string> {
  return readMetadataText("instance/name", signal);
}

/** Reads each key singly, since a recursive read would include the VM's attributes, which can hold secrets. */
export async function readThisVm(signal: AbortSignal): Promise<ThisVm> {
  const [project, name, zonePath, id, machineType, hostname, nics] = await Promise.all([
    readMetadataText("project/project-id", signal),
    readThisVmName(signal),
    readMetadataText("instance/zone", signal),
    readMetadataText("instance/id", signal),
    readMetadataText("instance/machine-type", signal),
    readMetadata<string>("instance/hostname", signal),
    readMetadata<MetadataNic[]>("instance/network-interfaces/", signal, { recursive: "true" }),
  ]);
  const [, projectNumber, zone] = /^projects\/([^/]+)\/zones\/([^/]+)$/.exec(zonePath) ?? [];
  const wellFormed = /^\d+$/.test(id) && machineType.split("/").length === 4 && Array.isArray(nics);
  if (!projectNumber || !zone || !wellFormed) throw new MetadataError("the metadata server's replies are malformed");
  return {
    project,
    projectNumber,
    zone,
    name,
    id,
    machineType: lastSegment(machineType),
    hostname: String(hostname ?? "").trim() || undefined,
    nics: nics.map(parseNic),
  };
}

export function goesBy(vm: ThisVm, name: string): boolean {
  if (name === vm.name || name === vm.hostname) return true;
  const { form, firstLabel, zone = vm.zone, dnsProject } = parseNodeName(name);
  return (
    form === "internal" && firstLabel === vm.name && zone === vm.zone && dnsProject === dnsNameOfProject(vm.project)
  );
}

function parseNic(nic: MetadataNic, index: number): Nic {
  return {
    name: `nic${index}`,
    internalIpv4: nic.ip || undefined,
    externalIpv4s: nic.accessConfigs?.flatMap(({ externalIp }) => externalIp || []) ?? [],
    ipv6: [nic.ipv6s ?? []].flat().join(" ").trim().split(/\s+/)[0] || undefined,
    aliasRanges: nic.ipAliases?.map((cidr) => ({ cidr, rangeName: undefined })) ?? [],
  };
}
