import { NODES } from "../../sandbox/kube/admin.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { addVms, inParallel, inSandbox, register, settled, type Vm } from "../fleet.ts";
import { watchInitialised } from "../node-watch.ts";
import { startSubject } from "../subject.ts";
import type { Workload } from "../workload.ts";

/** Nodes join 32 at a time. The floor and the subject each get a new cluster. */
export const burst: Workload = {
  nodes: 1000,
  figures: {
    floor: { label: "floor", unit: "s", upstream: 4.7, tuned: 4.7 },
    seconds: { label: "time to the last", unit: "s", upstream: 319, tuned: 7.4 },
    ratio: { label: "time / floor", unit: "x", upstream: 319 / 4.7, tuned: 7.4 / 4.7, target: 1.25 },
    calls: { label: "Compute calls", unit: "", upstream: 3223, tuned: 2999, target: 100 },
    cpuSeconds: { label: "CPU, with start-up", unit: "s", tuned: 3.2, target: 3.2 },
  },
  async measure(run) {
    const floor = await inSandbox({}, async (sandbox) => {
      // The subject's cluster is warmed by one Node too.
      for (const probe of addVms(sandbox, "probe", 1)) await joinUnaided(sandbox, probe);
      return timeJoins(sandbox, addVms(sandbox, "node", run.nodes), joinUnaided);
    });
    return inSandbox({}, async (sandbox) => {
      const subject = await startSubject(sandbox, run.subject);
      const vms = addVms(sandbox, "node", run.nodes);
      const callsBefore = sandbox.gce.calls.length;
      const seconds = await subject.during(timeJoins(sandbox, vms, register));
      const calls = sandbox.gce.calls.length - callsBefore;
      return { floor, seconds, ratio: seconds / floor, calls, ...(await subject.usage()) };
    });
  },
};

async function timeJoins(
  sandbox: Sandbox,
  vms: readonly Vm[],
  join: (sandbox: Sandbox, vm: Vm) => Promise<unknown>,
): Promise<number> {
  const initialised = await watchInitialised(sandbox);
  const startedAt = performance.now();
  await inParallel(vms, (vm) => join(sandbox, vm));
  return ((await initialised.all(vms)) - startedAt) / 1000;
}

/** The least that any controller must do: the registration and two writes, with no lookup. */
async function joinUnaided(sandbox: Sandbox, vm: Vm): Promise<void> {
  const { addresses, labels, annotations, providerID } = settled(sandbox, vm);
  const path = `${NODES}/${vm.name}`;
  await register(sandbox, vm);
  await sandbox.admin.merge(`${path}/status`, { status: { addresses } });
  await sandbox.admin.merge(path, { metadata: { labels, annotations }, spec: { providerID, taints: null } });
}
