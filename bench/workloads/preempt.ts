import { setTimeout as sleep } from "node:timers/promises";
import type { V1Node } from "@kubernetes/client-node";
import { NODES } from "../../sandbox/kube/admin.ts";
import { Kubelet } from "../../sandbox/kube/kubelet.ts";
import { addVm, aliasRangeOf, IMAGES, inSandbox, quiet, type Vm } from "../fleet.ts";
import { buildFullCluster, rateLimitErrors } from "../full-cluster.ts";
import { watchDeleted, watchInitialisedAs } from "../node-watch.ts";
import { groupsHold, poolsHold, WITH_NODE_TAGS } from "../services.ts";
import { startSubject } from "../subject.ts";
import type { Workload } from "../workload.ts";

const PREEMPTED_SHARE = 0.4;
const SERVICES = 5;
/** Assumed, as is the time from RUNNING until the kubelet starts. */
const RETURN_SPREAD_MS = 30_000;
const BOOT_MS = 30_000;
const POLL_MS = 250;

/** Many VMs are deleted at once, and come back one by one under their names, with new alias ranges. */
export const preempt: Workload = {
  nodes: 2000,
  figures: {
    seconds: { label: "time until all are fresh Nodes and backends", unit: "s", target: 120 },
    rateLimited: { label: "rate-limit errors", unit: "", target: 0 },
    calls: { label: "Compute calls", unit: "" },
  },
  measure: (run) =>
    inSandbox(WITH_NODE_TAGS, async (sandbox) => {
      const { gce, admin } = sandbox;
      const cluster = await buildFullCluster(sandbox, run.subject, {
        nodes: run.nodes,
        services: SERVICES,
        aliasRanges: true,
      });
      const victims = cluster.nodes.slice(0, Math.ceil(run.nodes * PREEMPTED_SHARE));
      const newIds = new Map<string, string>();
      const [deleted, initialised] = await Promise.all([watchDeleted(sandbox), watchInitialisedAs(sandbox, newIds)]);
      const subject = await startSubject(sandbox, cluster.subject);
      await subject.during(quiet(sandbox));

      async function comeBack({ name, zone }: Vm, index: number, afterMs: number): Promise<Vm> {
        await sleep(afterMs);
        const range = aliasRangeOf(run.nodes + index);
        const vm = addVm(sandbox, name, zone, range);
        newIds.set(name, vm.id);
        await sleep(BOOT_MS);
        await new Kubelet(admin, { name, images: IMAGES }).join();
        await initialised.all([vm]);
        const { spec } = (await admin.get<V1Node>(`${NODES}/${name}`)) ?? {};
        if (!deleted.has(vm) || spec?.podCIDR !== range || spec.taints?.length) {
          throw new Error(`The Node ${name} did not join afresh: ${JSON.stringify(spec)}`);
        }
        return vm;
      }
      async function recover(): Promise<void> {
        const stepMs = RETURN_SPREAD_MS / victims.length;
        const vms = await Promise.all(victims.map(({ vm }, index) => comeBack(vm, index, index * stepMs)));
        const all = [...vms, ...cluster.nodes.slice(victims.length).map(({ vm }) => vm)];
        while (!poolsHold(sandbox, cluster.external, all) || !groupsHold(sandbox, all)) {
          await sleep(POLL_MS, undefined, { ref: false });
        }
      }

      await Promise.all(victims.map(({ kubelet }) => kubelet.silence()));
      const callsBefore = gce.calls.length;
      const startedAt = performance.now();
      for (const { vm } of victims) gce.deleteVm(vm);
      await subject.during(recover());
      deleted.expectOnly(victims.map(({ vm }) => vm));
      return {
        seconds: (performance.now() - startedAt) / 1000,
        rateLimited: rateLimitErrors(sandbox),
        calls: gce.calls.length - callsBefore,
      };
    }),
};
