import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { writeCloudConfig } from "../../src/sandbox/cloud-config.ts";
import { type GceSimulator, startGceSimulator } from "../../src/sandbox/gce/simulator.ts";
import type { Values } from "../figures.ts";
import { LATENCY, VM_BYTES } from "../fleet.ts";
import { gcloudEnv, hasGcloud } from "../gcloud.ts";
import type { Run, Workload } from "../workload.ts";

const GROUP_SIZE = 25;

/** `groups list`, beside gcloud reading the groups and, to learn which members are outdated, the VMs. */
export const groups: Workload = {
  nodes: 5000,
  figures: {
    seconds: { label: "time to list", unit: "s", target: 3 },
    calls: { label: "Compute calls", unit: "" },
    gcloud: { label: "gcloud: groups and VMs", unit: "s", optional: true },
    gcloudGroups: { label: "gcloud: groups alone", unit: "s", optional: true },
    ratio: { label: "time against gcloud's groups and VMs", unit: "x", target: 0.5, optional: true },
  },
  async measure(run) {
    const gce = await startGceSimulator({ latency: LATENCY });
    const folder = await mkdtemp(join(tmpdir(), "gce-ccm-bench-"));
    try {
      return await compare(gce, folder, run);
    } finally {
      await Promise.all([gce.close(), rm(folder, { recursive: true })]);
    }
  },
};

async function compare(gce: GceSimulator, folder: string, { subject, nodes }: Run): Promise<Values> {
  const count = addGroups(gce, nodes);
  const cloudConfig = await writeCloudConfig(folder, { "api-endpoint": gce.apiEndpoint, multizone: true });
  // Nothing else is inherited, so that no kubeconfig, key or Spotinst account of the user's is found.
  const env = { PATH: process.env.PATH, HOME: folder, GCE_CCM_CLOUD_CONFIG: cloudConfig, ...gcloudEnv(gce, folder) };

  async function time(program: string, args: string, rows: number): Promise<number> {
    const startedAt = performance.now();
    const { stdout } = await promisify(execFile)(program, args.split(" "), { env, maxBuffer: 2 ** 28 });
    const seconds = (performance.now() - startedAt) / 1000;
    const listed = stdout.match(/^pool-\d+/gm)?.length ?? 0;
    if (listed !== rows) throw new Error(`${program} ${args} listed ${listed} rows instead of ${rows}.`);
    return seconds;
  }

  const seconds = await time(subject.path, "groups list", count);
  const ours = { seconds, calls: gce.calls.length };
  if (!hasGcloud()) return ours;
  // Its first run makes its configuration folder.
  await time("gcloud", "compute zones list", 0);
  const gcloudGroups = await time("gcloud", "compute instance-groups managed list", count);
  const format = "--format=value(name,status,metadata.items.created-by,metadata.items.instance-template)";
  const gcloud = gcloudGroups + (await time("gcloud", `compute instances list ${format}`, nodes));
  return { ...ours, gcloud, gcloudGroups, ratio: seconds / gcloud };
}

/** Every tenth group is outdated. Returns their number. */
function addGroups(gce: GceSimulator, vms: number): number {
  const value = "x".repeat(VM_BYTES - JSON.stringify(gce.self.instance).length);
  const properties = { metadata: { items: [{ key: "startup-script", value }] } };
  for (const name of ["v1", "v2"]) gce.groups.addTemplate({ name, properties });
  const { zones } = gce;
  const count = Math.ceil(vms / GROUP_SIZE);
  for (let index = 0; index < count; index++) {
    const name = `pool-${String(index).padStart(4, "0")}`;
    const size = Math.min(GROUP_SIZE, vms - index * GROUP_SIZE);
    gce.groups.addGroup({ name, zone: zones[index % zones.length], template: "v1", size });
    if (index % 10 === 0) gce.groups.setTemplate(name, "v2");
  }
  return count;
}
