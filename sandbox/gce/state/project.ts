import { CPU_PLATFORMS, stockZone } from "./catalog.ts";
import { Collection } from "./collection.ts";
import { newIpv6Prefix } from "./ip.ts";
import {
  LINK_BASE,
  type Metadata,
  metadataItems,
  metadataValues,
  newId,
  newMetadata,
  newResource,
  type Resource,
} from "./resource.ts";
import { fixedByFirstVm } from "./unmanaged-group.ts";

export interface ProjectSpec {
  /** May be domain-scoped, like `example.com:proj`. */
  id: string;
  number?: string;
  zones?: readonly string[];
  /** The custom-mode network that VMs join by default. */
  network?: string;
  /** Its subnetwork, made in every region. */
  subnetwork?: string;
  metadata?: Readonly<Record<string, string>>;
  /** The caller's exact IAM permissions. All, by default. */
  permissions?: readonly string[] | "all";
  /** Whether VMs' internal DNS names include their zone. They do by default. */
  dns?: "zonal" | "global";
}

export interface Region extends Resource {
  readonly status: "UP";
  readonly zones: readonly string[];
}

export interface Subnetwork extends Resource {
  readonly network: string;
  readonly region: string;
  readonly ipCidrRange: string;
  readonly purpose?: string;
  readonly stackType?: string;
  readonly ipv6AccessType?: "INTERNAL" | "EXTERNAL";
  /** The `/64`, of either access type. */
  readonly ipv6CidrRange?: string;
}

export interface Network extends Resource {
  readonly autoCreateSubnetworks?: boolean;
  /** Set on legacy networks only. */
  readonly IPv4Range?: string;
  readonly subnetworks?: readonly string[];
}

export interface SubnetworkSpec {
  name: string;
  region: string;
  ipCidrRange: string;
  network?: string;
  secondaryIpRanges?: readonly { rangeName: string; ipCidrRange: string }[];
  stackType?: string;
  /** Makes the subnetwork dual-stack, with a `/64` of its own. */
  ipv6AccessType?: "INTERNAL" | "EXTERNAL";
  /** `PRIVATE` by default. Others, such as `REGIONAL_MANAGED_PROXY`, cannot hold an address or a forwarding rule. */
  purpose?: string;
}

const DEFAULT_ZONES = ["us-central1-a", "us-central1-b", "us-central1-c", "europe-west1-b", "europe-west1-c"];

export function regionOf(zone: string): string {
  return zone.slice(0, zone.lastIndexOf("-"));
}

function ipv6Fields(accessType: SubnetworkSpec["ipv6AccessType"]): object {
  if (!accessType) return { stackType: "IPV4_ONLY" };
  const prefix = newIpv6Prefix(accessType);
  const field = accessType === "INTERNAL" ? "internalIpv6Prefix" : "externalIpv6Prefix";
  return { stackType: "IPV4_IPV6", ipv6CidrRange: prefix, [field]: prefix };
}

export class Project {
  readonly id: string;
  readonly number: string;
  /** The `id` of the project resource, which is neither of the above. */
  readonly computeId = newId();
  /** `projects/ID` */
  readonly path: string;
  readonly network: string;
  readonly subnetwork: string;
  readonly defaultZone: string;
  readonly dns: "zonal" | "global";
  readonly collections = new Map<string, Collection>();
  /** Limits on the number of resources, by quota name such as `ROUTES`. None by default. */
  readonly resourceQuotas = new Map<string, number>();
  commonInstanceMetadata: Metadata;
  #permissions: readonly string[] | "all";
  readonly #denied = new Set<string>();

  constructor(spec: ProjectSpec & { number: string }) {
    const { zones = DEFAULT_ZONES } = spec;
    if (zones[0] === undefined) throw new Error(`Project ${spec.id} needs at least one zone`);
    this.id = spec.id;
    this.number = spec.number;
    this.path = `projects/${spec.id}`;
    this.network = spec.network ?? "net";
    this.subnetwork = spec.subnetwork ?? "subnet";
    this.defaultZone = zones[0];
    this.dns = spec.dns ?? "zonal";
    this.commonInstanceMetadata = newMetadata(metadataItems(spec.metadata ?? {}));
    this.#permissions = spec.permissions ?? "all";
    this.addNetwork({ name: this.network, autoCreateSubnetworks: false });
    for (const zone of zones) this.addZone(zone);
  }

  /** The resources under a path such as `global/networks`; empty until something is put there. */
  collection<Item extends Resource = Resource>(path: string): Collection<Item> {
    const collection = this.collections.get(path) ?? this.#newCollection(path);
    this.collections.set(path, collection);
    return collection as Collection<Item>;
  }

  /** The resources of one kind, such as `addresses`, in every zone and region. */
  everywhere<Item extends Resource = Resource>(kind: string): Item[] {
    return [...this.collections].flatMap(([path, { items }]) => (path.endsWith(`/${kind}`) ? (items as Item[]) : []));
  }

  link(path: string): string {
    return `${LINK_BASE}${this.path}/${path}`;
  }

  /** A zone in a new region brings that region and its default subnetwork with it. */
  addZone(zone: string): void {
    if (this.collection("zones").get(zone)) return;
    const name = regionOf(zone);
    const regions = this.collection<Region>("regions");
    const known = regions.get(name);
    if (!known) {
      const ipCidrRange = `10.${128 + 4 * regions.items.length}.0.0/14`;
      this.addSubnetwork({ name: this.subnetwork, region: name, ipCidrRange });
    }
    const region = regions.put({
      ...(known ?? newResource("region", `${this.path}/regions/${name}`)),
      status: "UP",
      zones: [...(known?.zones ?? []), this.link(`zones/${zone}`)],
    });
    const resource = {
      ...newResource("zone", `${this.path}/zones/${zone}`),
      status: "UP",
      region: region.selfLink,
      availableCpuPlatforms: CPU_PLATFORMS,
    };
    this.collection("zones").put(resource);
    stockZone(this, zone);
  }

  /** Adds a network, or changes the one of that name. */
  addNetwork(spec: Pick<Network, "name" | "autoCreateSubnetworks" | "IPv4Range">): Network {
    const networks = this.collection<Network>("global/networks");
    const base = networks.get(spec.name) ?? newResource("network", `${networks.path}/${spec.name}`);
    return networks.put({ ...base, ...spec });
  }

  /** Adds a subnetwork, or replaces the one of that name. */
  addSubnetwork({ region, network = this.network, purpose = "PRIVATE", ...spec }: SubnetworkSpec): Subnetwork {
    const networks = this.collection<Network>("global/networks");
    const parent = networks.require(network);
    const subnetworks = this.collection<Subnetwork>(`regions/${region}/subnetworks`);
    const subnetwork = subnetworks.put({
      ...newResource("subnetwork", `${subnetworks.path}/${spec.name}`),
      ...ipv6Fields(spec.ipv6AccessType),
      ...structuredClone(spec),
      purpose,
      network: parent.selfLink,
      region: this.link(`regions/${region}`),
    });
    networks.put({ ...parent, subnetworks: [...new Set(parent.subnetworks).add(subnetwork.selfLink)] });
    return subnetwork;
  }

  getMetadata(): Record<string, string> {
    return metadataValues(this.commonInstanceMetadata);
  }

  /** Replaces every item and the fingerprint. An undefined value gives an item without one. */
  setMetadata(values: Readonly<Record<string, string | undefined>>): void {
    this.commonInstanceMetadata = newMetadata(metadataItems(values));
  }

  setPermissions(permissions: readonly string[] | "all"): void {
    this.#permissions = permissions;
  }

  /** Withholds one permission until the returned function is called. */
  deny(permission: string): () => void {
    this.#denied.add(permission);
    return () => void this.#denied.delete(permission);
  }

  allows(permission: string): boolean {
    if (this.#denied.has(permission)) return false;
    return this.#permissions === "all" || this.#permissions.includes(permission);
  }

  #newCollection(path: string): Collection {
    if (!path.endsWith("/instanceGroups")) return new Collection(`${this.path}/${path}`);
    return new Collection(`${this.path}/${path}`, (group) => fixedByFirstVm(this, group));
  }
}
