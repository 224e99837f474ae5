import { writeCloudConfig } from "../sandbox/cloud-config.ts";
import { type GceSimulator, startGceSimulator } from "../sandbox/gce/simulator.ts";
import { temporaryFolder } from "../sandbox/temporary-folder.ts";
import { LATENCY, VM_BYTES } from "./fleet.ts";

const GROUP_SIZE = 25;

export interface GroupFleet {
  readonly gce: GceSimulator;
  readonly folder: string;
  readonly cloudConfig: string;
  /** Of groups, each named `pool-NUMBER`. */
  readonly count: number;
  /** The subject's whole environment, so that no kubeconfig, key or Spotinst account of the user's is found. */
  readonly env: NodeJS.ProcessEnv;
}

/** A simulator whose VMs are in groups, with no cluster. */
export async function withGroups<T>(vms: number, work: (fleet: GroupFleet) => Promise<T>): Promise<T> {
  const gce = await startGceSimulator({ latency: LATENCY });
  const { path: folder, remove } = await temporaryFolder();
  try {
    const cloudConfig = await writeCloudConfig(folder, { "api-endpoint": gce.apiEndpoint, multizone: true });
    const env = { PATH: process.env.PATH, HOME: folder, GCE_CCM_CLOUD_CONFIG: cloudConfig, ...gce.env };
    return await work({ gce, folder, cloudConfig, env, count: addGroups(gce, vms) });
  } finally {
    await Promise.all([gce.close(), remove()]);
  }
}

/** Every tenth group is outdated. Returns their number. */
export function addGroups(gce: GceSimulator, vms: number): number {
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
