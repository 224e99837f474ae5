import type { InstanceTemplate, MachineType } from "../../gce/catalog-types.ts";
import { InvalidInputError } from "../../../runtime/errors.ts";
import { isQualifiedName } from "./declared.ts";
import { parseQuantity } from "./quantity.ts";
import { pairsOf, type Variables } from "./variables.ts";

const MIB = 1024 ** 2;
const GIB = 1024 ** 3;
const MAX_PODS = 110;
const LOCAL_SSD_BYTES = 375 * GIB;
const RESOURCE_LABEL_PREFIX = "clusterautoscaler-nodetemplate-resources.";

/** KiB that the file system takes of 1 to 8 local SSDs, then of up to 16, then of more. */
const LOCAL_SSD_OVERHEAD: Readonly<Record<System["distribution"], readonly number[]>> = {
  cos: [7289472, 13725224, 20031312, 26332924, 32634536, 38946604, 45254008, 51556096, 52837800, 78686620],
  ubuntu: [7219840, 13651496, 19953488, 26255100, 32556712, 38860588, 45163896, 51465984, 52747688, 78601704],
  windows: [],
};

export interface System {
  readonly os: "linux" | "windows";
  readonly arch: "amd64" | "arm64";
  readonly distribution: "cos" | "ubuntu" | "windows";
}

export type Resources = Map<string, number>;

export function systemOf(template: InstanceTemplate, machine: MachineType, variables: Variables): System {
  const os = variables.word("os") || "linux";
  if (os !== "linux" && os !== "windows") {
    throw new InvalidInputError(`template ${template.name}: os must be linux or windows`);
  }
  // kOps writes amd64 whatever the machine.
  const arm = machine.architecture?.match(/^(ARM64|X86_64)$/)
    ? machine.architecture === "ARM64"
    : variables.word("arch") === "arm64";
  const ubuntu = /^ubuntu(_containerd)?$/.test(variables.word("os_distribution") ?? "");
  return { os, arch: arm ? "arm64" : "amd64", distribution: os === "windows" ? os : ubuntu ? "ubuntu" : "cos" };
}

/** What the kubelet will report. The constants are Cluster Autoscaler's, so that both predict alike. */
export function capacityOf(
  template: InstanceTemplate,
  machine: MachineType,
  system: System,
  variables: Variables,
  labels: ReadonlyMap<string, string>,
): Resources {
  const memory = machine.memoryMiB * MIB;
  const capacity: Resources = new Map([
    ["cpu", machine.cpus],
    ["memory", memory - kernelMemory(memory, system)],
    ["pods", MAX_PODS],
  ]);
  const storage = storageOf(template, system, variables);
  if (storage !== undefined) capacity.set("ephemeral-storage", storage);
  const accelerators = template.accelerators.length > 0 ? template.accelerators : machine.accelerators;
  const gpus = accelerators.reduce((sum, { type, count }) => sum + (type.startsWith("nvidia-") ? count : 0), 0);
  if (accelerators.length > 0) capacity.set("nvidia.com/gpu", gpus);

  const fromLabels = [...labels].flatMap(([key, value]) =>
    key.startsWith(RESOURCE_LABEL_PREFIX) ? [[key.slice(RESOURCE_LABEL_PREFIX.length), value] as const] : [],
  );
  for (const [name, text] of [...pairsOf(variables.get("extended_resources")), ...fromLabels]) {
    const quantity = parseQuantity(text);
    if (quantity !== undefined && isQualifiedName(name)) capacity.set(name, quantity);
  }
  return capacity;
}

export function allocatableOf(capacity: Resources, variables: Variables, kubeProxyCpus: number): Resources {
  const fromArguments = /--kube-reserved=(\S+)/.exec(variables.fromKubeEnv("KUBELET_TEST_ARGS") ?? "")?.[1];
  const reserved = pairsOf(variables.get("kube_reserved") ?? fromArguments);
  const eviction = pairsOf(variables.get("evictionHard"));
  const storagePercent = Number(/^(\d{1,2}(\.\d+)?|100)%$/.exec(eviction.get("nodefs.available") ?? "")?.[1] ?? 10);
  const heldBack = {
    cpu: kubeProxyCpus,
    memory: parseQuantity(eviction.get("memory.available")) ?? 100 * MIB,
    "ephemeral-storage": Math.floor(((capacity.get("ephemeral-storage") ?? 0) * storagePercent) / 100),
  };
  const allocatable = new Map(capacity);
  for (const [name, amount] of Object.entries(heldBack)) {
    const total = capacity.get(name);
    if (total !== undefined) {
      allocatable.set(name, Math.max(0, total - amount - (parseQuantity(reserved.get(name)) ?? 0)));
    }
  }
  return allocatable;
}

function localSsdCount({ disks }: InstanceTemplate): number {
  return disks.filter(({ kind, type }) => kind === "SCRATCH" && type === "local-ssd").length;
}

function blocksBootDisk(variables: Variables): boolean {
  return variables.word("BLOCK_EPH_STORAGE_BOOT_DISK") === "true";
}

function kernelMemory(memory: number, { distribution, arch }: System): number {
  if (distribution === "windows") return 0;
  const reserved =
    Math.floor(memory / 64) +
    (16 + (memory > 3 * GIB ? 64 : 0) + (memory <= 8 * GIB ? 8 : 0) + (distribution === "ubuntu" ? 4 : 0)) * MIB +
    Math.floor(Math.min(0.00175 * memory, 248 * MIB));
  return distribution === "cos" && arch === "arm64" ? Math.round(0.9971 * reserved) : reserved;
}

function storageOf(template: InstanceTemplate, system: System, variables: Variables): number | undefined {
  const ssds = Number(/^\d+$/.exec(variables.get("ephemeral_storage_local_ssd_count") ?? "")?.[0] ?? 0);
  if (ssds > localSsdCount(template)) {
    throw new InvalidInputError(
      `template ${template.name} puts ephemeral storage on ${ssds} local SSDs, but attaches ${localSsdCount(template)}`,
    );
  }
  if (ssds > 0) {
    return (
      ssds * LOCAL_SSD_BYTES -
      1024 * (LOCAL_SSD_OVERHEAD[system.distribution][ssds <= 8 ? ssds - 1 : ssds <= 16 ? 8 : 9] ?? 0)
    );
  }
  const sizeGiB = template.disks.find(({ boot }) => boot)?.sizeGiB;
  return sizeGiB === undefined || blocksBootDisk(variables)
    ? undefined
    : Math.max(0, sizeGiB * GIB - bootDiskOverhead(sizeGiB * GIB, system));
}

function bootDiskOverhead(disk: number, { distribution, arch }: System): number {
  const { ceil } = Math;
  if (distribution === "windows") return ceil(0.1133 * GIB) + ceil(0.01 * GIB);
  const margin = Math.min(100 * MIB, ceil(0.001 * disk));
  if (distribution === "ubuntu") return ceil(0.03083 * disk) + ceil(0.171 * GIB) + margin;
  return ceil(0.015635 * disk) + ceil(4.148 * GIB) + margin + (arch === "arm64" ? 64 * MIB : 0);
}
