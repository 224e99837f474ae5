import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Child } from "../../sandbox/child.ts";
import { freePort } from "../../sandbox/free-port.ts";
import { AutoscalerClient } from "../autoscaler-client.ts";
import { median, percentile, type Values } from "../figures.ts";
import { type GroupFleet, withGroups } from "../group-fleet.ts";
import type { Run, Workload } from "../workload.ts";

const WARM_UP_LOOPS = 2;
const TIMED_LOOPS = 5;
const DEFAULTS = { scaleDownUtilizationThreshold: 0.5, scaleDownUnneededDuration: { seconds: 600 } };

interface Loop {
  readonly seconds: number;
  readonly withoutNodes: number;
  readonly refresh: number;
  /** Of every call but Refresh. */
  readonly readsMs: readonly number[];
  readonly groups: number;
  readonly members: number;
  readonly managedNodes: number;
}

/** The calls of an idle Cluster Autoscaler, beside the same calls to a server that does no work. */
export const autoscaler: Workload = {
  nodes: 5000,
  figures: {
    ready: { label: "time to be ready", unit: "s" },
    read: { label: "cached read, 99th percentile", unit: "ms", target: 2 },
    floorRead: { label: "floor: read, 99th percentile", unit: "ms" },
    seconds: { label: "idle loop", unit: "s", target: 1 },
    floorSeconds: { label: "floor: idle loop", unit: "s" },
    withoutNodes: { label: "idle loop without NodeGroupForNode", unit: "s" },
    floorWithoutNodes: { label: "floor: loop without NodeGroupForNode", unit: "s" },
    refresh: { label: "Refresh alone", unit: "s" },
    calls: { label: "Compute calls per idle loop", unit: "" },
  },
  measure: (run) => withGroups(run.nodes, (fleet) => compare(fleet, run)),
};

async function compare({ gce, folder, cloudConfig, count, env }: GroupFleet, { subject, nodes }: Run): Promise<Values> {
  const port = await freePort();
  const args = [
    "autoscaler",
    `--listen=127.0.0.1:${port}`,
    `--cloud-config=${cloudConfig}`,
    "--node-group-auto-discovery=mig:namePrefix=pool-,max=100",
    `--secure-port=${await freePort()}`,
    "--bind-address=127.0.0.1",
    ...subject.flags,
  ];
  const answers = join(folder, "answers.json");
  const providerIds: string[] = [];
  const ours = await serving(subject.path, args, env, port, async (client, ready) => {
    for (const { id } of await groupsOf(client)) providerIds.push(...(await membersOf(client, id)));
    await loops(client, providerIds, WARM_UP_LOOPS);
    const callsBefore = gce.calls.length;
    const timed = await loops(client, providerIds, TIMED_LOOPS);
    const calls = (gce.calls.length - callsBefore) / TIMED_LOOPS;
    for (const { groups, members, managedNodes } of timed) {
      if (groups !== count || members !== nodes || managedNodes !== nodes) {
        throw new Error(
          `A loop saw ${groups} of ${count} groups, and of ${nodes} VMs, ${members} as members and ${managedNodes} as managed Nodes.`,
        );
      }
    }
    const encoded = [...client.lastAnswers].map(([method, bytes]) => [method, bytes.toString("base64")]);
    await writeFile(answers, JSON.stringify(encoded));
    return { ...summary(timed), ready, calls };
  });

  const floorArgs = [...process.execArgv, join(import.meta.dirname, "../autoscaler-floor.ts"), String(port), answers];
  const floor = await serving(process.execPath, floorArgs, env, port, async (client) => {
    await loops(client, providerIds, WARM_UP_LOOPS);
    return summary(await loops(client, providerIds, TIMED_LOOPS));
  });
  return { ...ours, floorRead: floor.read, floorSeconds: floor.seconds, floorWithoutNodes: floor.withoutNodes };
}

async function serving<T>(
  program: string,
  args: readonly string[],
  env: NodeJS.ProcessEnv,
  port: number,
  work: (client: AutoscalerClient, readySeconds: number) => Promise<T>,
): Promise<T> {
  const startedAt = performance.now();
  let readySeconds = 0;
  const onLine = (line: string): void => {
    if (line.includes("Serving the autoscaler")) readySeconds = secondsSince(startedAt);
  };
  const child = new Child(program, args, { env, onLine });
  await child.ready(() => readySeconds > 0);
  const client = new AutoscalerClient(port);
  try {
    return await work(client, readySeconds);
  } finally {
    client.close();
    await child.stop();
  }
}

async function loops(client: AutoscalerClient, providerIds: readonly string[], count: number): Promise<Loop[]> {
  const results: Loop[] = [];
  while (results.length < count) results.push(await idleLoop(client, providerIds));
  return results;
}

/** One call after another. The autoscaler forgets each Node's group at every Refresh. */
async function idleLoop(client: AutoscalerClient, providerIds: readonly string[]): Promise<Loop> {
  const readsMs: number[] = [];
  async function read<T>(call: () => Promise<T>): Promise<T> {
    const sentAt = performance.now();
    const answer = await call();
    readsMs.push(performance.now() - sentAt);
    return answer;
  }

  const startedAt = performance.now();
  await client.call("Refresh");
  const refresh = secondsSince(startedAt);
  const groups = await read(() => groupsOf(client));
  let members = 0;
  for (const { id } of groups) {
    await read(() => client.call("NodeGroupTargetSize", { id }));
    members += (await read(() => membersOf(client, id))).length;
    await read(() => client.call("NodeGroupTemplateNodeInfo", { id }));
    await read(() => client.call("NodeGroupGetOptions", { id, defaults: DEFAULTS }));
  }
  const withoutNodes = secondsSince(startedAt);
  let managedNodes = 0;
  for (const providerID of providerIds) {
    const node = { providerID, name: providerID.split("/").at(-1) };
    const { nodeGroup } = await read(() => client.call<{ nodeGroup?: { id: string } }>("NodeGroupForNode", { node }));
    if (nodeGroup?.id) managedNodes++;
  }
  const seconds = secondsSince(startedAt);
  return { seconds, withoutNodes, refresh, readsMs, groups: groups.length, members, managedNodes };
}

async function groupsOf(client: AutoscalerClient): Promise<{ id: string }[]> {
  return (await client.call<{ nodeGroups: { id: string }[] }>("NodeGroups")).nodeGroups;
}

async function membersOf(client: AutoscalerClient, id: string): Promise<string[]> {
  const { instances } = await client.call<{ instances: { id: string }[] }>("NodeGroupNodes", { id });
  return instances.map((instance) => instance.id);
}

function summary(timed: readonly Loop[]): Record<"read" | "seconds" | "withoutNodes" | "refresh", number> {
  const reads = timed.flatMap(({ readsMs }) => readsMs);
  return {
    read: percentile(reads, 99),
    seconds: median(timed.map(({ seconds }) => seconds)),
    withoutNodes: median(timed.map(({ withoutNodes }) => withoutNodes)),
    refresh: median(timed.map(({ refresh }) => refresh)),
  };
}

function secondsSince(startedAt: number): number {
  return (performance.now() - startedAt) / 1000;
}
