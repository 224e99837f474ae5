import { setTimeout as sleep } from "node:timers/promises";
import type { Kubelet } from "../../sandbox/kube/kubelet.ts";
import { addVms, IMAGES, inParallel, inSandbox, RENEWAL_PERIOD_MS, settled } from "../fleet.ts";
import { watchDeleted } from "../node-watch.ts";
import { startSubject } from "../subject.ts";
import type { Workload } from "../workload.ts";

/** The subject starts in a large cluster where nothing happens but heartbeats. */
export const steady: Workload = {
  nodes: 5000,
  durationSeconds: 300,
  figures: {
    calls: { label: "Compute calls", unit: "/min", upstream: 588, tuned: 1001, target: 30 },
    peakRssMiB: { label: "peak RSS", unit: "MiB", upstream: 227, tuned: 227, target: 120 },
    cpuSeconds: { label: "CPU", unit: "s" },
    // Well under 100, the machine could not carry the load and the other figures mean little.
    renewed: { label: "Lease renewals made", unit: "%" },
  },
  measure: (run) =>
    inSandbox({}, async (sandbox) => {
      const kubelets: Kubelet[] = [];
      await inParallel(addVms(sandbox, "node", run.nodes), async (vm) => {
        kubelets.push(await sandbox.startKubelet({ ...settled(sandbox, vm), images: IMAGES }));
      });
      const renewals = (): number => kubelets.reduce((sum, kubelet) => sum + kubelet.renewals, 0);
      const deleted = await watchDeleted(sandbox);

      const renewalsBefore = renewals();
      const startedAt = performance.now();
      const subject = await startSubject(sandbox, run.subject);
      const leftMs = Math.max(0, startedAt + run.durationSeconds * 1000 - performance.now());
      await subject.during(sleep(leftMs, undefined, { ref: false }), leftMs);

      const elapsedMs = performance.now() - startedAt;
      const renewalsDue = (run.nodes * elapsedMs) / RENEWAL_PERIOD_MS;
      deleted.expectOnly([]);
      return {
        calls: sandbox.gce.calls.length / (elapsedMs / 60_000),
        renewed: (100 * (renewals() - renewalsBefore)) / renewalsDue,
        ...(await subject.usage()),
      };
    }),
};
