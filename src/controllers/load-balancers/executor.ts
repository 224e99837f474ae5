import type { Cloud } from "../../gce/cloud.ts";
import { type ComputeError, isComputeError } from "../../gce/errors.ts";
import { lastSegment, parseResourcePath } from "../../gce/names.ts";
import { Semaphore } from "../../runtime/wait-line.ts";
import { callOf, resultOf } from "./calls.ts";
import type { Step } from "./plan/steps.ts";
import type { ResourceStore } from "./store.ts";

const OPERATIONS_AT_ONCE = 100;

export type StepResult =
  | { readonly kind: "done" }
  /** The resource changed after the step was planned, as when another Service got there first. */
  | { readonly kind: "overtaken" }
  /** A shared resource is still in use. */
  | { readonly kind: "kept" }
  /** Only the Shared VPC's administrator may do it. */
  | { readonly kind: "manual" }
  | { readonly kind: "ipLost"; readonly ip: string }
  | { readonly kind: "refused"; readonly members: readonly string[]; readonly error: ComputeError };

/** Carries out steps, one at a time on each resource and otherwise in parallel. */
export class Executor {
  private readonly locks = new Map<string, { turn: Semaphore; users: number }>();
  private readonly slots = new Semaphore(OPERATIONS_AT_ONCE);

  constructor(
    private readonly cloud: Cloud,
    private readonly store: ResourceStore,
  ) {}

  /** Call it in the same tick as the planning. `announce` runs just before the write. */
  async run(step: Step, announce: () => void, signal: AbortSignal): Promise<StepResult> {
    const { store } = this;
    const { path } = step;
    const planned = store.peek<object>(path);
    const lock = this.locks.get(path) ?? { turn: new Semaphore(1), users: 0 };
    this.locks.set(path, lock);
    lock.users++;
    try {
      return await lock.turn.run(signal, async (): Promise<StepResult> => {
        if (!store.knows(path)) await store.get(path, signal);
        if (store.peek(path) !== planned) return { kind: "overtaken" };
        announce();
        return this.slots.run(signal, () => this.write(step, planned, signal));
      });
    } finally {
      if (--lock.users === 0) this.locks.delete(path);
    }
  }

  private async write(step: Step, before: object | undefined, signal: AbortSignal): Promise<StepResult> {
    const { store } = this;
    const { path } = step;
    try {
      await this.cloud.compute.write(callOf(step), signal);
    } catch (error) {
      store.doubt(path);
      return this.recover(step, before, error, signal);
    }
    const result = resultOf(step, before);
    if (result !== "unknown") store.put(path, result);
    else {
      store.doubt(path);
      await store.get(path, signal);
    }
    return { kind: "done" };
  }

  private async recover(
    step: Step,
    before: object | undefined,
    error: unknown,
    signal: AbortSignal,
  ): Promise<StepResult> {
    if (
      !isComputeError(
        error,
        "notFound",
        "unresolved",
        "alreadyExists",
        "staleFingerprint",
        "invalid",
        "inUse",
        "denied",
      )
    ) {
      throw error;
    }
    const { project, collection } = parseResourcePath(step.path);
    await this.store.get(step.path, signal);
    if (this.store.peek(step.path) !== before) return { kind: "overtaken" };
    if (step.kind === "delete" && step.shared && error.kind === "inUse") return { kind: "kept" };
    // A disabled API and a narrow scope are 403s too, and no administrator's job.
    const forbidden =
      error.kind === "denied" && error.faults.some(({ code }) => /^(forbidden|PERMISSIONS_ERROR)$/.test(code));
    if (forbidden && collection === "firewalls" && project !== this.cloud.project) return { kind: "manual" };
    if (step.kind === "create" && step.lostIp && error.kind === "invalid") return { kind: "ipLost", ip: step.lostIp };
    if ("members" in step && error.kind !== "denied") {
      const named = new Set(
        error.faults.flatMap(({ message }) =>
          [...message.matchAll(/instances\/([-a-z0-9]+)/g)].map((match) => match[1]),
        ),
      );
      const members = step.members.filter((member) => named.has(lastSegment(member)));
      if (members.length > 0) return { kind: "refused", members, error };
    }
    throw error;
  }
}
