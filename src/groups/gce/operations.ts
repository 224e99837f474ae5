import { randomUUID } from "node:crypto";
import { type Compute, type Operation, OPERATION_DEADLINE_MS } from "../../gce/compute.ts";
import { ComputeError, isComputeError } from "../../gce/errors.ts";
import { linkOf, projectPath, vmPath } from "../../gce/names.ts";
import { DeadlineError, withDeadline } from "../../runtime/abort.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Group } from "../groups.ts";
import type { Managers } from "./managers.ts";
import { type GroupRef, managerPath } from "./names.ts";

/** After an empty operation, no other is sent for this long, so settling and then changing a group costs only one. */
const CAUGHT_UP_FOR_MS = 2000;

/**
 * Waits for the operations in flight on a group, whoever started them. A group's size does not show
 * an operation until it takes effect, so a change that is computed from that size can undo or repeat it.
 */
export class GroupOperations {
  /** When the last empty operation on each group ended. A write of ours since then removes the entry. */
  private readonly caughtUpAt = new Map<string, number>();
  private readonly warnedOf = new Set<string>();

  constructor(
    private readonly compute: Compute,
    private readonly managers: Managers,
    private readonly runtime: Runtime,
    private readonly timeoutMs: number = OPERATION_DEADLINE_MS,
  ) {}

  /** Waits until no operation on the group is running, and returns the group as `read` then finds it. */
  async settle(ref: GroupRef, read: () => Promise<Group>, signal: AbortSignal): Promise<Group> {
    if (await this.waitForListed(ref, signal)) return read();
    const group = await read();
    const caughtUpAt = this.caughtUpAt.get(managerPath(ref)) ?? -Infinity;
    // Compute calls a group stable only while it is not being modified.
    if (group.stable || this.runtime.clock.now() - caughtUpAt < CAUGHT_UP_FOR_MS) return group;
    await this.waitForEmptyOperation(ref, group, signal);
    return read();
  }

  /** Call this before each write, because the write's operation can outlast a caller that stops waiting for it. */
  expectWrite(ref: GroupRef): void {
    this.caughtUpAt.delete(managerPath(ref));
  }

  /** Waits until Compute lists no unfinished operation on the group. False if the operations cannot be listed. */
  private waitForListed(ref: GroupRef, signal: AbortSignal): Promise<boolean> {
    const path = managerPath(ref);
    return withDeadline(this.timeoutMs, signal, async (deadline) => {
      for (;;) {
        const operations = await this.inFlight(ref, deadline);
        if (!operations?.length) return operations !== undefined;
        this.runtime.log.info({ group: ref.name, operations: operations.length }, "Waiting for earlier operations");
        for (const operation of operations) {
          await this.compute.wait(operation, path, deadline, this.timeoutMs).catch((error: unknown) => {
            // An operation that has failed is no longer in flight, and its failure is not ours to report.
            if (!(error instanceof ComputeError) || error.kind === "outcomeUnknown") throw error;
          });
        }
      }
    }).catch((error: unknown) => {
      signal.throwIfAborted();
      if (!(error instanceof DeadlineError) && !isComputeError(error, "outcomeUnknown")) throw error;
      const message = `an earlier operation on ${path} may still be running (${error.message}). Nothing was changed; try again once it has ended`;
      throw new ComputeError("notReady", message, { cause: error });
    });
  }

  private async inFlight(ref: GroupRef, signal: AbortSignal): Promise<Operation[] | undefined> {
    const { project, scope, location, name } = ref;
    const filter = `(targetLink eq ".*/instanceGroupManagers/${name}") (status ne DONE)`;
    try {
      const path = projectPath(project, scope, location, "operations");
      return await this.compute.list<Operation>(path, { filter, fields: "selfLink,status" }, signal);
    } catch (error) {
      if (!isComputeError(error, "denied", "invalid", "unresolved")) throw error;
      const permission = `compute.${scope === "zones" ? "zone" : "region"}Operations.list`;
      if (!this.warnedOf.has(`${project} ${permission}`)) {
        this.runtime.log.warn(
          { project, error: error.message },
          `Operations cannot be listed, so a group that is not stable gets an empty operation before each change, to outlast any in flight. Grant ${permission}`,
        );
      }
      this.warnedOf.add(`${project} ${permission}`);
      return undefined;
    }
  }

  /**
   * The fallback for when operations cannot be listed. It asks to delete a VM that does not exist, which Compute skips,
   * and waits for that empty operation. This relies on a group's operations ending in order, which Google does not
   * promise, so listing is tried first. Waiting for `isStable` would not do: it stays false during a stockout.
   */
  private async waitForEmptyOperation(ref: GroupRef, { zones }: Group, signal: AbortSignal): Promise<void> {
    const nobody = vmPath({ project: ref.project, zone: zones[0] ?? "", name: `gce-ccm-no-op-${randomUUID()}` });
    const body = { instances: [linkOf(nobody)], skipInstancesOnValidationError: true };
    await this.managers.post(ref, "deleteInstances", body, signal);
    this.caughtUpAt.set(managerPath(ref), this.runtime.clock.now());
  }
}
