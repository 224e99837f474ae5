import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Values } from "../figures.ts";
import { gcloudEnv, hasGcloud } from "../gcloud.ts";
import { type GroupFleet, withGroups } from "../group-fleet.ts";
import type { Run, Workload } from "../workload.ts";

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
  measure: (run) => withGroups(run.nodes, (fleet) => compare(fleet, run)),
};

async function compare({ gce, folder, count, env: fleetEnv }: GroupFleet, { subject, nodes }: Run): Promise<Values> {
  const env = { ...fleetEnv, ...gcloudEnv(gce, folder) };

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
