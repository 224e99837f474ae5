import { systemClock } from "../src/runtime/clock.ts";
import type { GceSimulator, Vm, VmStatus } from "./gce/simulator.ts";
import type { Kubelet } from "./kube/kubelet.ts";

interface Follower {
  readonly kubelet: Kubelet;
  running: boolean;
  /** Counted, so that a boot which the VM did not outlast starts no kubelet on the next one. */
  boots: number;
}

/** The caller starts the kubelet, unless `boot` asks for that to happen once the VM runs. */
export type Follow = (vm: Vm, kubelet: Kubelet, options?: { boot: boolean }) => void;

const RUNNING: readonly VmStatus[] = ["RUNNING", "PENDING_STOP"];
const RETRY_MS = 500;

/**
 * Gives the function that ties a kubelet to a VM's name: it falls silent when that VM stops or
 * vanishes, and starts again when the VM, or a replacement, runs.
 */
export function vmFollowers(gce: GceSimulator, signal: AbortSignal): Follow {
  const followers = new Map<string, Follower[]>();

  async function boot(follower: Follower, wasSuspended: boolean): Promise<void> {
    const { kubelet } = follower;
    const boots = ++follower.boots;
    if (!wasSuspended && kubelet.bootMs > 0) await systemClock.sleep(kubelet.bootMs, signal);
    while (follower.running && follower.boots === boots) {
      try {
        // A suspended VM keeps its processes, so its kubelet does not register again.
        return await (wasSuspended ? kubelet.resume() : kubelet.start());
      } catch {
        await systemClock.sleep(RETRY_MS, signal);
      }
    }
  }

  function update(follower: Follower, running: boolean, wasSuspended = false): void {
    if (follower.running === running) return;
    follower.running = running;
    if (!running) void follower.kubelet.silence();
    // It rejects only when the sandbox closes.
    else boot(follower, wasSuspended).catch(() => {});
  }

  gce.onVmChange(({ type, vm, previous }) => {
    const running = type !== "deleted" && RUNNING.includes(vm.status);
    for (const follower of followers.get(vm.providerId) ?? []) {
      update(follower, running, previous?.status === "SUSPENDED");
    }
  });

  return ({ providerId, status }, kubelet, options) => {
    const follower = { kubelet, running: !options?.boot, boots: 0 };
    followers.set(providerId, [...(followers.get(providerId) ?? []), follower]);
    if (options?.boot) update(follower, RUNNING.includes(status));
  };
}
