import type { ResourceStore } from "./collection.ts";
import { newResource } from "./resource.ts";

export const CPU_PLATFORMS = ["Ampere Altra", "Intel Broadwell", "Intel Cascade Lake", "Intel Ice Lake", "AMD Milan"];

/** Name, vCPUs, memory in GiB, and what else sets it apart. */
const MACHINE_TYPES: readonly [string, number, number, object?][] = [
  [
    "a2-highgpu-1g",
    12,
    85,
    { accelerators: [{ guestAcceleratorType: "nvidia-tesla-a100", guestAcceleratorCount: 1 }] },
  ],
  ["e2-medium", 2, 4, { isSharedCpu: true }],
  ["e2-standard-2", 2, 8],
  ["e2-standard-4", 4, 16],
  ["e2-standard-8", 8, 32],
  ["g2-standard-4", 4, 16, { accelerators: [{ guestAcceleratorType: "nvidia-l4", guestAcceleratorCount: 1 }] }],
  ["n1-standard-1", 1, 3.75],
  ["n1-standard-2", 2, 7.5],
  ["n1-standard-4", 4, 15],
  ["n2-highmem-4", 4, 32],
  ["n2-standard-2", 2, 8],
  ["n2-standard-4", 4, 16],
  ["n2-standard-8", 8, 32],
  ["t2a-standard-4", 4, 16, { architecture: "ARM64" }],
];

const DISK_TYPES = [
  ["local-ssd", "Local SSD", "375GB-375GB", "375"],
  ["pd-balanced", "Balanced Persistent Disk", "10GB-65536GB", "100"],
  ["pd-ssd", "SSD Persistent Disk", "10GB-65536GB", "100"],
  ["pd-standard", "Standard Persistent Disk", "10GB-65536GB", "500"],
] as const;

/** Gives a new zone its machine types and disk types. */
export function stockZone(project: ResourceStore, zone: string): void {
  function add(kind: string, name: string, fields: object): void {
    const collection = project.collection(`zones/${zone}/${kind}s`);
    collection.put({ ...newResource(kind, `${collection.path}/${name}`), ...fields });
  }
  for (const [name, guestCpus, gib, rest] of MACHINE_TYPES) {
    add("machineType", name, {
      description: `${guestCpus} vCPUs, ${gib} GB RAM`,
      // Unlike other resources, a machine type has its zone's name rather than its URL.
      zone,
      guestCpus,
      memoryMb: gib * 1024,
      maximumPersistentDisks: 128,
      maximumPersistentDisksSizeGb: "263168",
      isSharedCpu: false,
      ...rest,
    });
  }
  for (const [name, description, validDiskSize, defaultDiskSizeGb] of DISK_TYPES) {
    add("diskType", name, { description, validDiskSize, defaultDiskSizeGb, zone: project.link(`zones/${zone}`) });
  }
}
