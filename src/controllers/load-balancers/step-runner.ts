import { isComputeError } from "../../gce/errors.ts";
import { parseResourcePath } from "../../gce/names.ts";
import type { EventText } from "../../kube/events.ts";
import { logChange } from "../../runtime/changes.ts";
import type { Lane } from "../../runtime/rate-limiter.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { describeStep, firewallCommand } from "./calls.ts";
import type { ComputeWriter } from "./compute-writer.ts";
import { failureOf, InsertFailedError, isBusy, Superseded } from "./failure.ts";
import { pendingWrite } from "./journal.ts";
import type { LoadBalancerMetrics } from "./metrics.ts";
import type { Observer } from "./observer.ts";
import { isFirewallStep, isMemberStep, type Step } from "./plan/steps.ts";
import type { Quotas } from "./quotas.ts";
import { MANUAL_CHANGE } from "./readiness.ts";
import { stepChange } from "./service-updates.ts";
import type { ServiceView } from "./services.ts";
import type { ServiceState } from "./state.ts";

export interface StepRunnerParts {
  readonly observer: Observer;
  readonly computeWriter: ComputeWriter;
  readonly quotas: Quotas;
  readonly metrics: LoadBalancerMetrics;
  readonly runtime: Runtime;
}

/** The pass that the steps belong to. */
export interface Pass {
  readonly service: ServiceView;
  readonly state: ServiceState;
  readonly lane: Lane;
  readonly signal: AbortSignal;
  /** Throws `Superseded` if the Service has changed since the pass began. */
  requireCurrent(): void;
  record(event: EventText): void;
}

/** Carries out the steps of one pass, and remembers what came of each. */
export class StepRunner {
  readonly done: Step[] = [];
  /** An IP from the Service's status that Compute would not give back. */
  lostIp: string | undefined;
  /** Whether some step has undone someone else's change. */
  hasRepaired = false;
  private readonly skipped = new Set<string>();

  constructor(
    private readonly parts: StepRunnerParts,
    private readonly pass: Pass,
  ) {}

  /** Whether the step has failed or been refused in this pass, which does not try it again. */
  isSkipped(step: Step): boolean {
    return this.skipped.has(signatureOf(step));
  }

  async run(step: Step): Promise<void> {
    const { computeWriter, observer, quotas, runtime } = this.parts;
    const { service, state, signal } = this.pass;
    const { collection } = parseResourcePath(step.path);
    const write = pendingWrite(step, observer.store);
    const isRepair = state.baseline?.isRepair(step);
    const beforeSending = (): void => {
      if (!isMemberStep(step)) this.pass.requireCurrent();
      logChange(runtime.log, stepChange(service, step));
    };
    const lane = step.stage === "close" ? "closing" : this.pass.lane;
    const result = await computeWriter.run(step, { lane, beforeSending }, signal).catch((error: unknown) => {
      if (error instanceof Superseded) throw error;
      this.skipped.add(signatureOf(step));
      if (!isMemberStep(step) && (isComputeError(error, "outcomeUnknown") || isBusy(failureOf(error)))) {
        state.journal.add(write, runtime.clock.now());
      } else if (step.kind === "create" && isComputeError(error, "quota")) {
        state.journal.drop(write);
        quotas.refused(collection);
      }
      throw step.kind === "create" ? new InsertFailedError(collection, error) : error;
    });
    switch (result) {
      case "planAgain":
        return;
      case "skipped":
        return void this.skipped.add(signatureOf(step));
      case "manual":
        return this.publish(step);
      case "ipLost":
        this.lostIp = step.kind === "create" ? step.lostIp : undefined;
        return this.pass.record({
          type: "Warning",
          reason: "LoadBalancerIPLost",
          message: `The forwarding rule was deleted and ${this.lostIp} cannot be had back, so the Service gets a new IP. A reserved address prevents this.`,
        });
      case "done":
        if (step.kind === "create") quotas.created(collection);
        if (isFirewallStep(step)) state.firewallsAreManual = false;
        this.done.push(step);
        if (isRepair) this.reportRepair(step);
        if (!isMemberStep(step) && this.done.filter((each) => signatureOf(each) === signatureOf(step)).length > 2) {
          throw new Error(
            `${describeStep(step)} does not last (${step.why}); check that no other controller manages it`,
          );
        }
    }
  }

  private publish(step: Step): void {
    const { state } = this.pass;
    const command = firewallCommand(step);
    const unseen = step.kind === "create" && this.parts.observer.store.isUnreadable(step.path);
    state.published.add(command);
    state.firewallsAreManual = true;
    this.pass.record({
      type: "Normal",
      reason: MANUAL_CHANGE,
      message: `Firewall change required by security admin: \`${command}\`${unseen ? ". The rule cannot be read; if it exists, update it to these values." : ""}`,
    });
  }

  private reportRepair(step: Step): void {
    this.hasRepaired = true;
    this.parts.metrics.countRepair();
    this.pass.record({
      type: "Warning",
      reason: "LoadBalancerDriftRepaired",
      message: `${describeStep(step)}, because ${step.why}. To make changes by hand, annotate the Service with gce-ccm.io/paused=true.`,
    });
  }
}

function signatureOf({ kind, path, why }: Step): string {
  return `${kind} ${path} ${why}`;
}
