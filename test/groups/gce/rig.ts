import { connectGroups } from "../../../src/groups/connect.ts";
import { systemClock } from "../../../src/runtime/clock.ts";
import { startRig } from "../../gce/rig.ts";

export const ZONE = "us-central1-a";
export const SCOPES = [
  { kind: "zonal", place: { zone: ZONE }, path: `zones/${ZONE}`, location: ZONE },
  {
    kind: "regional",
    place: { region: "us-central1", updatePolicy: { instanceRedistributionType: "NONE" } },
    path: "regions/us-central1",
    location: "us-central1",
  },
];
export const calling = (verb: string) => (call: { method: string }) => call.method.endsWith(`.${verb}`);
export const namesOf = (items: readonly { name: string }[]) => items.map(({ name }) => name).sort();

/** The GCE provider on a simulator that has the template `v1`. `skip` moves the caches' clock. */
export async function startGroups({
  operationTimeoutMs = 20_000,
  ...options
}: Parameters<typeof startRig>[0] & { operationTimeoutMs?: number } = {}) {
  let skipped = 0;
  const clock = {
    ...systemClock,
    now: () => systemClock.now() + skipped,
    sleep: (ms: number, signal: AbortSignal) => systemClock.sleep(ms / 100, signal),
  };
  const { gce, connection, logs } = await startRig({ clock, ...options });
  /** Each connection remembers nothing of the others, as in a new process. */
  const connect = async () => (await connectGroups(connection, { provider: "gce", operationTimeoutMs }, {})).groups;
  const groups = await connect();
  gce.groups.addTemplate({ name: "v1" });
  const add = (name: string, size: number, more: object = {}) => {
    gce.groups.addGroup({ name, template: "v1", size, ...more });
    return groups.get(name);
  };
  return { gce, groups, add, connect, logs, skip: (ms: number) => void (skipped += ms) };
}
