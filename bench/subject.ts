import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { Label } from "../src/kube/well-known.ts";
import type { Child } from "../sandbox/child.ts";
import { NODES } from "../sandbox/kube/admin.ts";
import { NODE_CONTROLLER_FLAGS, spawnManager } from "../sandbox/manager.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { addLastingLease, addVms, register, type Vm } from "./fleet.ts";
import { isInitialised } from "./node-watch.ts";

export interface SubjectOptions {
  readonly path: string;
  readonly flags: readonly string[];
}

export interface Usage {
  readonly cpuSeconds: number;
  readonly rssMiB: number;
  readonly peakRssMiB: number;
}

export interface Subject {
  /** Gives its last output. */
  readonly ended: Promise<string>;
  /** Waits for `work`, but fails if the subject ends or takes absurdly long. */
  during<T>(work: Promise<T>, expectedMs?: number): Promise<T>;
  /** Since it started. */
  usage(): Promise<Usage>;
  stop(): Promise<unknown>;
}

export const LEADER_LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloud-controller-manager";
export const POD_NETWORK_FLAGS: readonly string[] = [
  "--allocate-node-cidrs=true",
  "--cidr-allocator-type=RangeAllocator",
  "--configure-cloud-routes=true",
  "--cluster-cidr=10.64.0.0/10",
];
// Leader election is on by default. The sandbox moves the default port to a free one.
const FLAGS = [...NODE_CONTROLLER_FLAGS, "--secure-port=10258", "--bind-address=127.0.0.1"];
const PATIENCE_MS = 15 * 60_000;
// USER_HZ, in which /proc counts time whatever the kernel's own tick.
const TICKS_PER_SECOND = 100;

/** Starts the program under test. Any program shows that it is ready by initialising a Node. */
export async function startSubject(sandbox: Sandbox, options: SubjectOptions, probeName = "probe"): Promise<Subject> {
  const { process: child } = await spawnManager(sandbox, {
    command: [options.path],
    flags: FLAGS,
    args: options.flags,
  });
  const subject: Subject = {
    ended: child.exited.then(() => child.lastOutput),
    during: (work, expectedMs) => whileRunning(child, work, expectedMs),
    stop: () => child.stop("SIGTERM"),
    async usage() {
      const stat = await readFile(`/proc/${child.pid}/stat`, "utf8");
      const status = await readFile(`/proc/${child.pid}/status`, "utf8");
      // Fields 14 and 15. The second, the name in brackets, may hold spaces.
      const [user, system] = stat.slice(stat.lastIndexOf(")")).split(" ").slice(12, 14);
      return {
        cpuSeconds: (Number(user) + Number(system)) / TICKS_PER_SECOND,
        rssMiB: Number(/^VmRSS:\s*(\d+)/m.exec(status)?.[1]) / 1024,
        peakRssMiB: Number(/^VmHWM:\s*(\d+)/m.exec(status)?.[1]) / 1024,
      };
    },
  };

  for (const probe of addVms(sandbox, probeName, 1)) await subject.during(join(sandbox, probe));
  return subject;
}

/** As `Subject.during`, for any process. */
export function whileRunning<T>(child: Child, work: Promise<T>, expectedMs = 0): Promise<T> {
  return new Promise((resolve, reject) => {
    const fail = (fate: string): void =>
      reject(new Error(`The subject ${fate}. Its last output:\n${child.lastOutput}`));
    setTimeout(fail, expectedMs + PATIENCE_MS, "did not finish the work").unref();
    void child.exited.then(() => fail("ended"));
    work.then(resolve, reject);
  });
}

async function join(sandbox: Sandbox, vm: Vm): Promise<void> {
  // Without a Lease, it would look like a Node whose kubelet died young, and its VM would be watched.
  await addLastingLease(sandbox, vm);
  // As a backend, it would cost a write to every load balancer.
  await register(sandbox, vm, { [Label.excludeFromLoadBalancers]: "true" });
  while (!isInitialised(await sandbox.admin.get(`${NODES}/${vm.name}`))) await sleep(100);
}
