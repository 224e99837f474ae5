import { setTimeout as sleep } from "node:timers/promises";
import type { V1Service } from "@kubernetes/client-node";
import { NODES } from "../../sandbox/kube/admin.ts";
import { nodeManifest } from "../../sandbox/kube/node-manifest.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { addVm, addVms, inParallel, inSandbox, quiet, register, settled } from "../fleet.ts";
import { type NodeWatch, watchInitialised } from "../node-watch.ts";
import { createService, whenServed, WITH_NODE_TAGS } from "../services.ts";
import { startSubject } from "../subject.ts";
import type { Workload } from "../workload.ts";

const FAILING_PER_NODE = 10;
/** For the first attempts to spend the burst of the call budget. */
const HEAD_START_MS = 3000;
const CONTROLLERS = "--controllers=cloud-node-controller,cloud-node-lifecycle-controller,service-lb-controller";
const HEALTHY = "healthy";

/** 200 Services fail on quota. A Node joins and a healthy Service is narrowed, at once and again a minute later. */
export const failing: Workload = {
  nodes: 20,
  durationSeconds: 60,
  figures: {
    firstNode: { label: "time to initialised, during first attempts", unit: "s", target: 1 },
    firstNarrowing: { label: "time to narrowed, during first attempts", unit: "s", target: 3 },
    laterNode: { label: "time to initialised, a minute later", unit: "s", target: 1 },
    laterNarrowing: { label: "time to narrowed, a minute later", unit: "s", target: 3 },
    firstCalls: { label: "Compute calls, first minute", unit: "/min" },
    laterCalls: { label: "Compute calls, second minute", unit: "/min" },
  },
  measure: ({ subject: { path, flags }, nodes, durationSeconds }) =>
    inSandbox(WITH_NODE_TAGS, async (sandbox) => {
      const { gce, admin } = sandbox;
      const vms = addVms(sandbox, "node", nodes);
      // The firewall rules' target, without which no packet gets in.
      for (const vm of vms) gce.updateVm(vm, { tags: ["node"] });
      await inParallel(vms, (vm) => admin.create(NODES, nodeManifest(settled(sandbox, vm))));
      const served = whenServed(sandbox, 1);
      const subject = await startSubject(sandbox, { path, flags: [CONTROLLERS, ...flags] });
      const initialised = await watchInitialised(sandbox);
      await createService(sandbox, HEALTHY);
      await subject.during(served);
      await subject.during(quiet(sandbox));

      gce.project.resourceQuotas.set("FORWARDING_RULES", 1);
      const durationMs = durationSeconds * 1000;
      const startedAt = Date.now();
      const until = (ms: number): Promise<void> =>
        subject.during(sleep(Math.max(0, startedAt + ms - Date.now()), undefined, { ref: false }), ms);
      const callsAMinute = (fromMs: number): number =>
        gce.countCalls(({ time }) => time >= startedAt + fromMs && time < startedAt + fromMs + durationMs) /
        (durationMs / 60_000);
      const probe = (node: string, range: string, dropped: string): Promise<[number, number]> =>
        subject.during(Promise.all([timeJoining(sandbox, initialised, node), timeNarrowing(sandbox, range, dropped)]));

      const names = Array.from({ length: nodes * FAILING_PER_NODE }, (_, index) => `failing-${index}`);
      await inParallel(names, (name) => createService(sandbox, name));
      await until(HEAD_START_MS);
      const [firstNode, firstNarrowing] = await probe("first", "198.51.100.0/24", "192.0.2.1");
      await until(HEAD_START_MS + durationMs);
      const [laterNode, laterNarrowing] = await probe("later", "198.51.100.0/25", "198.51.100.200");
      await until(2 * durationMs);
      const calls = { firstCalls: callsAMinute(0), laterCalls: callsAMinute(durationMs) };
      return { firstNode, firstNarrowing, laterNode, laterNarrowing, ...calls };
    }),
};

async function timeJoining(sandbox: Sandbox, initialised: NodeWatch, name: string): Promise<number> {
  const vm = addVm(sandbox, name, sandbox.gce.zones[0]);
  const startedAt = performance.now();
  await register(sandbox, vm);
  return ((await initialised.all([vm])) - startedAt) / 1000;
}

/** Until a packet from the source that is `dropped` no longer reaches a VM. */
async function timeNarrowing({ gce, admin }: Sandbox, range: string, dropped: string): Promise<number> {
  const path = `/api/v1/namespaces/default/services/${HEALTHY}`;
  const ip = (await admin.get<V1Service>(path))?.status?.loadBalancer?.ingress?.[0]?.ip ?? "";
  const isOpen = (): boolean => gce.reach({ source: dropped, ip, protocol: "TCP", port: 80 }).length > 0;
  if (!isOpen()) throw new Error("The healthy Service does not serve.");
  const startedAt = performance.now();
  await admin.merge(path, { spec: { loadBalancerSourceRanges: [range] } });
  while (isOpen()) await sleep(10, undefined, { ref: false });
  return (performance.now() - startedAt) / 1000;
}
