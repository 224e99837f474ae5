import type { Instance, NetworkInterface, VmChanges, VmSpec, VmStatus } from "./instance.ts";
import { ipv6RangeIn } from "./ip.ts";
import { resourceAt } from "./links.ts";
import { type Project, regionOf, type Subnetwork } from "./project.ts";
import type { Projects } from "./projects.ts";
import {
  type MetadataItem,
  metadataItems,
  newFingerprint,
  newMetadata,
  newResource,
  timestamp,
  unlessEmpty,
} from "./resource.ts";

const PADDING_KEY = "simulated-padding";
const HALTED: readonly VmStatus[] = ["TERMINATED", "STOPPED", "SUSPENDED"];
const NO_TAGS = { fingerprint: newFingerprint() };
const STANDARD_SCHEDULING = {
  automaticRestart: true,
  onHostMaintenance: "MIGRATE",
  preemptible: false,
  provisioningModel: "STANDARD",
};

function timestampsAfter(instance: Instance, status: VmStatus, ageMs: number | undefined): Partial<Instance> {
  if (ageMs !== undefined) return { creationTimestamp: timestamp(ageMs), lastStartTimestamp: timestamp(ageMs) };
  if (status === "RUNNING") {
    const wasUp = instance.lastStartTimestamp && ["RUNNING", "PENDING_STOP", "REPAIRING"].includes(instance.status);
    return wasUp ? {} : { lastStartTimestamp: timestamp() };
  }
  if (status === instance.status || !HALTED.includes(status)) return {};
  return status === "SUSPENDED" ? { lastSuspendedTimestamp: timestamp() } : { lastStopTimestamp: timestamp() };
}

/** Makes the API's JSON for VMs, and hands out their addresses. */
export class InstanceBuilder {
  /** Shared between VMs, so that padding costs no memory however many there are. */
  readonly #paddedMetadata = new Map<number, Instance["metadata"]>();
  /** How many addresses each chosen subnetwork has handed out. The default ones share `#internalIps`. */
  readonly #ipsBySubnetwork = new Map<string, number>();
  readonly #projects: Projects;
  #internalIps = 0;
  #externalIps = 0;
  #ipv6Ranges = 0;

  constructor(projects: Projects) {
    this.#projects = projects;
  }

  create(project: Project, zone: string, spec: VmSpec): Instance {
    const { status = "RUNNING", machineType = "e2-standard-4" } = spec;
    const base = newResource("instance", `${project.path}/zones/${zone}/instances/${spec.name}`);
    const blank: Instance = {
      ...base,
      id: spec.id ?? base.id,
      zone: project.link(`zones/${zone}`),
      machineType,
      status,
      cpuPlatform: "",
      hostname: spec.hostname,
      networkInterfaces: undefined,
      scheduling: STANDARD_SCHEDULING,
      tags: NO_TAGS,
      labels: undefined,
      metadata: this.#metadataWithPadding(spec.paddingBytes ?? 0),
    };
    const networkInterfaces = spec.networkInterfaces ?? [
      { accessConfigs: [HALTED.includes(status) ? {} : { natIP: this.#externalIp() }] },
    ];
    return this.change(project, zone, blank, { ...spec, machineType, networkInterfaces });
  }

  change(project: Project, zone: string, instance: Instance, changes: VmChanges): Instance {
    const { status = instance.status, machineType, networkInterfaces, scheduling, tags, labels, metadata } = changes;
    const padding = instance.metadata.items?.filter(({ key }) => key === PADDING_KEY) ?? [];
    return {
      ...instance,
      status,
      ...timestampsAfter(instance, status, changes.ageMs),
      cpuPlatform: HALTED.includes(status) ? "Unknown CPU Platform" : "Intel Broadwell",
      ...(machineType && { machineType: `${instance.zone}/machineTypes/${machineType}` }),
      ...(networkInterfaces && {
        networkInterfaces: unlessEmpty(networkInterfaces.map((nic, index) => this.#nic(project, zone, nic, index))),
      }),
      ...(scheduling && { scheduling: { ...scheduling } }),
      ...(tags && { tags: { items: unlessEmpty([...tags]), fingerprint: newFingerprint() } }),
      ...(labels && { labels: Object.keys(labels).length > 0 ? { ...labels } : undefined }),
      ...(metadata && { metadata: newMetadata([...metadataItems(metadata), ...padding]) }),
    };
  }

  /** The NICs with their ephemeral external IPs released, or new ones assigned, to suit `status`. */
  nicsFor(instance: Instance, status: VmStatus): NetworkInterface[] | undefined {
    return instance.networkInterfaces?.map((nic) => ({
      ...nic,
      accessConfigs: nic.accessConfigs?.map(({ natIP, ...config }) =>
        HALTED.includes(status) ? config : { ...config, natIP: natIP ?? this.#externalIp() },
      ),
    }));
  }

  #nic(project: Project, zone: string, given: NetworkInterface, index: number): NetworkInterface {
    const subnetwork =
      resourceAt<Subnetwork>(this.#projects, given.subnetwork) ??
      project.collection<Subnetwork>(`regions/${regionOf(zone)}/subnetworks`).require(project.subnetwork);
    const needsIp = !("networkIP" in given) && given.stackType !== "IPV6_ONLY";
    return {
      kind: "compute#networkInterface",
      name: `nic${index}`,
      network: subnetwork.network,
      subnetwork: subnetwork.selfLink,
      networkIP: needsIp ? this.#internalIp(subnetwork) : undefined,
      stackType: "IPV4_ONLY",
      ...this.#ipv6Fields(subnetwork, given),
      ...given,
      accessConfigs: unlessEmpty(
        given.accessConfigs?.map((config) => ({
          kind: "compute#accessConfig",
          type: "ONE_TO_ONE_NAT",
          name: "external-nat",
          ...config,
        })),
      ),
    };
  }

  #ipv6Fields({ ipv6AccessType, ipv6CidrRange }: Subnetwork, given: NetworkInterface): NetworkInterface {
    const { stackType = "IPV4_ONLY", ipv6Address, ipv6AccessConfigs } = given;
    if (!ipv6CidrRange || stackType === "IPV4_ONLY" || ipv6Address || ipv6AccessConfigs) return {};
    const address = ipv6RangeIn(ipv6CidrRange, ++this.#ipv6Ranges);
    if (ipv6AccessType === "INTERNAL") return { ipv6AccessType, ipv6Address: address, internalIpv6PrefixLength: 96 };
    const config = { type: "DIRECT_IPV6", name: "external-ipv6", externalIpv6: address, externalIpv6PrefixLength: 96 };
    return { ipv6AccessType, ipv6AccessConfigs: [config] };
  }

  #metadataWithPadding(bytes: number): Instance["metadata"] {
    let metadata = this.#paddedMetadata.get(bytes);
    if (!metadata) {
      const padding: MetadataItem[] = bytes > 0 ? [{ key: PADDING_KEY, value: "x".repeat(bytes) }] : [];
      this.#paddedMetadata.set(bytes, (metadata = newMetadata(padding)));
    }
    return metadata;
  }

  #internalIp({ name, selfLink, ipCidrRange }: Subnetwork): string {
    // Every project's default subnetworks have the same ranges, so one counter keeps their VMs' addresses distinct.
    if ([...this.#projects.all].some(({ subnetwork }) => subnetwork === name)) {
      return addressAt(ipCidrRange, 2 + this.#internalIps++);
    }
    const used = this.#ipsBySubnetwork.get(selfLink) ?? 0;
    this.#ipsBySubnetwork.set(selfLink, used + 1);
    return addressAt(ipCidrRange, 2 + used);
  }

  /** From a range reserved for benchmarks: large, and nobody's real address. */
  #externalIp(): string {
    return addressAt("198.18.0.0/15", 1 + this.#externalIps++);
  }
}

function addressAt(cidr: string, offset: number): string {
  const [first = "", prefixLength] = cidr.split("/");
  if (offset >= 2 ** (32 - Number(prefixLength))) throw new Error(`${cidr} has no free address`);
  const address = first.split(".").reduce((sum, part) => sum * 256 + Number(part), 0) + offset;
  return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");
}
