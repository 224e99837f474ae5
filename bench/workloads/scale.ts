import { setTimeout as sleep } from "node:timers/promises";
import type { V1Lease } from "@kubernetes/client-node";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { median } from "../figures.ts";
import { addVms, inSandbox, RENEWAL_PERIOD_MS } from "../fleet.ts";
import { buildFullCluster, rateLimitErrors } from "../full-cluster.ts";
import { watchDeleted } from "../node-watch.ts";
import { WITH_NODE_TAGS } from "../services.ts";
import { LEADER_LEASE, startSubject, type Subject, type Usage } from "../subject.ts";
import type { Workload } from "../workload.ts";

interface Sample extends Usage {
  /** Both since the subject was started. */
  readonly seconds: number;
  readonly calls: number;
}

const NODES_PER_SERVICE = 25;
const OTHER_VMS_PER_NODE = 10;
const SAMPLE_MS = 1000;
/** Quiet is this many samples with no Compute call and little CPU. */
const QUIET_SAMPLES = 5;
const QUIET_CPU_PERCENT = 25;

/** Every controller starts in a large, settled cluster that shares its project and quotas with many other VMs. */
export const scale: Workload = {
  nodes: 5000,
  durationSeconds: 900,
  figures: {
    seconds: { label: "time until synced and quiet", unit: "s" },
    rateLimited: { label: "rate-limit errors", unit: "", target: 0 },
    losses: { label: "leadership losses", unit: "", target: 0 },
    earlyMiB: { label: "median RSS, first third", unit: "MiB" },
    lateMiB: { label: "median RSS, last third", unit: "MiB" },
    growthMiB: { label: "RSS growth", unit: "MiB" },
    cpu: { label: "CPU when settled", unit: "% of a core", target: 5 },
    calls: { label: "Compute calls", unit: "/min" },
    // Well under 100, the machine could not carry the load and the other figures mean little.
    renewed: { label: "Lease renewals made", unit: "%" },
  },
  measure: (run) =>
    inSandbox(WITH_NODE_TAGS, async (sandbox) => {
      const services = Math.ceil(run.nodes / NODES_PER_SERVICE);
      const cluster = await buildFullCluster(sandbox, run.subject, { nodes: run.nodes, services });
      addVms(sandbox, "other", run.nodes * OTHER_VMS_PER_NODE);
      const renewals = (): number => cluster.nodes.reduce((sum, { kubelet }) => sum + kubelet.renewals, 0);
      const deleted = await watchDeleted(sandbox);

      const renewalsBefore = renewals();
      const startedAt = performance.now();
      const subject = await startSubject(sandbox, cluster.subject);
      const { samples, ended } = await follow(sandbox, subject, startedAt, run.durationSeconds);
      deleted.expectOnly([]);

      const seconds = (performance.now() - startedAt) / 1000;
      const lease = await sandbox.admin.get<V1Lease>(LEADER_LEASE);
      const quiet = samples.find((sample, index) => isQuiet(sample, samples[index + QUIET_SAMPLES]));
      const rssIn = (third: number): number =>
        median(samples.filter((at) => Math.floor((3 * at.seconds) / seconds) === third).map(({ rssMiB }) => rssMiB));
      return {
        seconds: quiet?.seconds ?? NaN,
        rateLimited: rateLimitErrors(sandbox),
        // A leader that loses its Lease exits.
        losses: (lease?.spec?.leaseTransitions ?? 0) + Number(ended),
        earlyMiB: rssIn(0),
        lateMiB: rssIn(2),
        growthMiB: rssIn(2) - rssIn(0),
        cpu: cpuPercent(quiet, samples.at(-1)),
        calls: sandbox.gce.calls.length / (seconds / 60),
        renewed: (100 * (renewals() - renewalsBefore)) / ((run.nodes * seconds * 1000) / RENEWAL_PERIOD_MS),
      };
    }),
};

/** Samples until the time is up or the subject ends, and reports each minute. */
async function follow(
  { gce }: Sandbox,
  subject: Subject,
  startedAt: number,
  durationSeconds: number,
): Promise<{ samples: Sample[]; ended: boolean }> {
  const samples: Sample[] = [];
  let reported: Sample = { seconds: 0, calls: 0, cpuSeconds: 0, rssMiB: 0, peakRssMiB: 0 };
  for (;;) {
    const usage = await subject.usage();
    const sample = { ...usage, seconds: (performance.now() - startedAt) / 1000, calls: gce.calls.length };
    samples.push(sample);
    const minute = Math.floor(sample.seconds / 60);
    if (minute > Math.floor(reported.seconds / 60)) {
      const cpu = cpuPercent(reported, sample).toFixed(1);
      const calls = sample.calls - reported.calls;
      console.error(`  minute ${minute}: ${Math.round(sample.rssMiB)} MiB, ${cpu}% of a core, ${calls} Compute calls`);
      reported = sample;
    }
    if (sample.seconds >= durationSeconds) return { samples, ended: false };
    const lastOutput = await Promise.race([sleep(SAMPLE_MS), subject.ended]);
    if (typeof lastOutput === "string") {
      console.error(`  The subject ended. Its last output:\n${lastOutput}`);
      return { samples, ended: true };
    }
  }
}

function isQuiet(from: Sample, to: Sample | undefined): boolean {
  return from.calls === to?.calls && cpuPercent(from, to) < QUIET_CPU_PERCENT;
}

function cpuPercent(from: Sample | undefined, to: Sample | undefined): number {
  return from && to ? (100 * (to.cpuSeconds - from.cpuSeconds)) / (to.seconds - from.seconds) : NaN;
}
