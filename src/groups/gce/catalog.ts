import type { protos } from "@google-cloud/compute";
import { LRUCache } from "lru-cache";
import type { Cloud } from "../../gce/cloud.ts";
import { isResourceName, lastSegment, parseResourcePath, pathOfUrl, projectPath } from "../../gce/names.ts";
import { type CallOptions } from "../../instances/instances.ts";
import { InvalidInputError } from "../../runtime/errors.ts";
import { provisioningModelOf } from "../../fleet/vm.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import type { Clock } from "../../runtime/clock.ts";
import { Expiring } from "../../runtime/expiring.ts";
import type {
  CatalogOptions,
  GceCatalog,
  GroupInstance,
  InstanceTemplate,
  MachineType,
  Reservation,
} from "./catalog-types.ts";
import { type GeneratedClients, PAGE_BY_PAGE } from "./clients.ts";
import { type ApiInstance, INSTANCE_FIELDS, parseInstance } from "./parse.ts";

type ApiTemplate = protos.google.cloud.compute.v1.IInstanceTemplate;

const VALID_MS = 60 * 60_000;
const MAX_CACHED = 5000;

export class Catalog implements GceCatalog {
  private readonly cache = new LRUCache<string, Expiring<unknown>>({ max: MAX_CACHED });

  constructor(
    private readonly cloud: Expiring<Cloud>,
    private readonly clients: GeneratedClients,
    private readonly clock: Clock,
  ) {}

  async machineType(zone: string, name: string, options?: CatalogOptions): Promise<MachineType> {
    const custom = customMachineType(zone, name);
    if (custom && isResourceName(zone)) return custom;
    const { project, signal } = await this.place(options, zone, name);
    return this.cached(`${project}/${zone}/${name}`, signal, async () => {
      const [type] = await this.clients.call("MachineTypesClient", NEVER_ABORTED, (client) =>
        client.get({ project, zone, machineType: name }),
      );
      return parseMachineType(zone, type);
    });
  }

  async machineTypes(wanted?: string, options?: CatalogOptions): Promise<MachineType[]> {
    const { project, cloud, signal } = await this.place(options, wanted);
    const zone = wanted ?? cloud.zone;
    const types = await this.clients.collect("MachineTypesClient", signal, (client) =>
      client.listAsync({ project, zone }, PAGE_BY_PAGE),
    );
    return types.map((type) => parseMachineType(zone, type));
  }

  async diskTypes(zone?: string, options?: CatalogOptions): Promise<string[]> {
    const { project, cloud, signal } = await this.place(options, zone);
    const types = await this.clients.collect("DiskTypesClient", signal, (client) =>
      client.listAsync({ project, zone: zone ?? cloud.zone }, PAGE_BY_PAGE),
    );
    return types.flatMap(({ name }) => name ?? []);
  }

  async zones(region?: string, options?: CatalogOptions): Promise<string[]> {
    const { project, cloud, signal } = await this.place(options, region);
    const [{ zones }] = await this.clients.call("RegionsClient", signal, (client) =>
      client.get({ project, region: region ?? cloud.region }),
    );
    return (zones ?? []).map(lastSegment).sort();
  }

  async cpuPlatforms(options?: CatalogOptions): Promise<Record<string, string[]>> {
    const { project, signal } = await this.place(options);
    const zones = await this.clients.collect("ZonesClient", signal, (client) =>
      client.listAsync({ project }, PAGE_BY_PAGE),
    );
    return Object.fromEntries(zones.map(({ name, availableCpuPlatforms }) => [name, availableCpuPlatforms ?? []]));
  }

  async reservations(options?: CatalogOptions): Promise<{ reservations: Reservation[]; failure: Error | undefined }> {
    const { project, signal } = await this.place(options);
    const reservations: Reservation[] = [];
    const reading = this.clients.call("ReservationsClient", signal, async (client) => {
      for await (const [, scope] of client.aggregatedListAsync({ project }, PAGE_BY_PAGE)) {
        reservations.push(...(scope.reservations ?? []).map(parseReservation));
      }
    });
    const failure = await reading.then(
      () => undefined,
      (error: unknown) => error as Error,
    );
    signal.throwIfAborted();
    return { reservations, failure };
  }

  template(url: string, { signal = NEVER_ABORTED }: CallOptions = {}): Promise<InstanceTemplate> {
    // A template cannot be edited, so it is safe to cache.
    return this.cached(pathOfUrl(url), signal, async () =>
      parseTemplate(pathOfUrl(url), await this.rawTemplate(url, NEVER_ABORTED)),
    );
  }

  async rawTemplate(url: string, signal: AbortSignal): Promise<ApiTemplate> {
    const { project, region, collection, name: instanceTemplate = "" } = parseResourcePath(url);
    if (collection !== "instanceTemplates") {
      throw new InvalidInputError(`${JSON.stringify(url)} is not the URL of an instance template`);
    }
    await this.place({ project, signal }, region, instanceTemplate);
    return region
      ? this.clients.raw("RegionInstanceTemplatesClient", signal, (client) =>
          client.get({ project, region, instanceTemplate }),
        )
      : this.clients.raw("InstanceTemplatesClient", signal, (client) => client.get({ project, instanceTemplate }));
  }

  /** This bypasses the generated clients, because they drop field masks. */
  async instances(
    zone: string,
    options: CatalogOptions & { filter?: string | undefined } = {},
  ): Promise<GroupInstance[]> {
    const { project, cloud, signal } = await this.place(options, zone);
    const instances: GroupInstance[] = [];
    const pages = cloud.compute.pages<ApiInstance>(
      projectPath(project, "zones", zone, "instances"),
      { filter: options.filter, fields: INSTANCE_FIELDS },
      signal,
    );
    for await (const { items } of pages) instances.push(...items.flatMap((item) => parseInstance(item) ?? []));
    return instances;
  }

  /** The generated clients put names into URLs as they are, so each is checked here. */
  private async place(
    { project, signal = NEVER_ABORTED }: CatalogOptions = {},
    ...names: (string | undefined)[]
  ): Promise<{ project: string; cloud: Cloud; signal: AbortSignal }> {
    const bad = [
      ...names.filter((name) => name !== undefined && !isResourceName(name)),
      ...(project === undefined || /^[a-z0-9][-a-z0-9.:]*$/.test(project) ? [] : [project]),
    ];
    if (bad.length > 0) {
      throw new InvalidInputError(
        `${JSON.stringify(bad[0])} is not a valid name: use lower-case letters, digits and hyphens`,
      );
    }
    const cloud = await this.cloud.get(signal);
    return { project: project ?? cloud.project, cloud, signal };
  }

  private cached<T>(key: string, signal: AbortSignal, load: () => Promise<T>): Promise<T> {
    const entry =
      this.cache.get(key) ?? new Expiring(this.clock, async () => ({ value: await load(), validForMs: VALID_MS }));
    this.cache.set(key, entry);
    return entry.get(signal) as Promise<T>;
  }
}

export function customMachineType(zone: string, name: string): MachineType | undefined {
  const [, cpus, memory] = /^(?:[a-z0-9]+-)?custom-(\d+|micro|small|medium)-(\d+)(?:-|$)/.exec(name) ?? [];
  if (cpus === undefined) return undefined;
  // The shared-core types show two CPUs to the guest.
  return { name, zone, cpus: Number(cpus) || 2, memoryMiB: Number(memory), architecture: undefined, accelerators: [] };
}

function parseMachineType(zone: string, type: protos.google.cloud.compute.v1.IMachineType): MachineType {
  return {
    name: type.name ?? "",
    zone,
    cpus: type.guestCpus ?? 0,
    memoryMiB: type.memoryMb ?? 0,
    architecture: type.architecture || undefined,
    accelerators: (type.accelerators ?? []).map((each) => ({
      type: each.guestAcceleratorType ?? "",
      count: each.guestAcceleratorCount ?? 0,
    })),
  };
}

function parseTemplate(path: string, { properties }: ApiTemplate): InstanceTemplate {
  return {
    name: lastSegment(path),
    path,
    machineType: lastSegment(properties?.machineType ?? ""),
    provisioningModel: provisioningModelOf(properties?.scheduling),
    disks: (properties?.disks ?? []).map(({ boot, type, initializeParams: parameters }) => ({
      boot: boot === true,
      kind: type ?? "PERSISTENT",
      type: lastSegment(parameters?.diskType ?? "") || undefined,
      sizeGiB: Number(parameters?.diskSizeGb) || undefined,
      image: parameters?.sourceImage ?? undefined,
    })),
    accelerators: (properties?.guestAccelerators ?? []).map((each) => ({
      type: lastSegment(each.acceleratorType ?? ""),
      count: each.acceleratorCount ?? 0,
    })),
    metadata: Object.fromEntries((properties?.metadata?.items ?? []).map(({ key, value }) => [key, value ?? ""])),
  };
}

function parseReservation({
  name,
  zone,
  status,
  specificReservation: slots,
  specificReservationRequired,
}: protos.google.cloud.compute.v1.IReservation): Reservation {
  return {
    name: name ?? "",
    zone: lastSegment(zone ?? ""),
    status: status ?? "",
    machineType: slots?.instanceProperties?.machineType ?? undefined,
    count: Number(slots?.count ?? 0),
    inUse: Number(slots?.inUseCount ?? 0),
    specific: specificReservationRequired === true,
  };
}
