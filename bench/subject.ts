import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { NODES } from "../src/sandbox/kube/admin.ts";
import { NODE_CONTROLLER_FLAGS, spawnManager } from "../src/sandbox/manager.ts";
import type { Sandbox } from "../src/sandbox/sandbox.ts";
import { addVms, register, type Vm } from "./fleet.ts";
import { isInitialised } from "./node-watch.ts";

export interface SubjectOptions {
  readonly path: string;
  readonly flags: readonly string[];
}

export interface Subject {
  /** Waits for `work`, but fails if the subject ends or takes absurdly long. */
  during<T>(work: Promise<T>, expectedMs?: number): Promise<T>;
  /** Since it started. */
  usage(): Promise<{ cpuSeconds: number; peakRssMiB: number }>;
}

// Leader election is on by default. The sandbox moves the default port to a free one.
const FLAGS = [...NODE_CONTROLLER_FLAGS, "--secure-port=10258", "--bind-address=127.0.0.1"];
const PATIENCE_MS = 15 * 60_000;
// USER_HZ, in which /proc counts time whatever the kernel's own tick.
const TICKS_PER_SECOND = 100;

/** Starts the program under test. Any program shows that it is ready by initialising a Node. */
export async function startSubject(sandbox: Sandbox, options: SubjectOptions): Promise<Subject> {
  const { process: child } = await spawnManager(sandbox, {
    command: [options.path],
    flags: FLAGS,
    args: options.flags,
  });
  const subject: Subject = {
    during: (work, expectedMs = 0) =>
      new Promise((resolve, reject) => {
        const fail = (fate: string): void =>
          reject(new Error(`${options.path} ${fate}. Its last output:\n${child.lastOutput}`));
        setTimeout(fail, expectedMs + PATIENCE_MS, "did not finish the work").unref();
        void child.exited.then(() => fail("ended"));
        work.then(resolve, reject);
      }),
    async usage() {
      const stat = await readFile(`/proc/${child.pid}/stat`, "utf8");
      const status = await readFile(`/proc/${child.pid}/status`, "utf8");
      // Fields 14 and 15. The second, the name in brackets, may hold spaces.
      const [user, system] = stat.slice(stat.lastIndexOf(")")).split(" ").slice(12, 14);
      return {
        cpuSeconds: (Number(user) + Number(system)) / TICKS_PER_SECOND,
        peakRssMiB: Number(/^VmHWM:\s*(\d+)/m.exec(status)?.[1]) / 1024,
      };
    },
  };

  for (const probe of addVms(sandbox, "probe", 1)) await subject.during(join(sandbox, probe));
  return subject;
}

async function join(sandbox: Sandbox, vm: Vm): Promise<void> {
  await register(sandbox, vm);
  while (!isInitialised(await sandbox.admin.get(`${NODES}/${vm.name}`))) await sleep(100);
}
