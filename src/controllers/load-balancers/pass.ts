import { isComputeError } from "../../gce/errors.ts";
import { lastSegment, parseResourcePath } from "../../gce/names.ts";
import type { EventText } from "../../kube/events.ts";
import type { ControllerParts } from "../controller.ts";
import type { Backends } from "./backends.ts";
import { describeStep, firewallCommand } from "./calls.ts";
import type { Executor, StepResult } from "./executor.ts";
import type { Observation, Observer } from "./observer.ts";
import type { Plan } from "./plan/plan.ts";
import { isMemberStep, type Situation, type Step } from "./plan/steps.ts";
import { serviceSubject, type ServiceView } from "./services.ts";

/** Far more than any edit takes, with room for others' changes to shared resources. */
const MAX_ROUNDS = 100;
const RETRY_KEPT_MS = 60 * 60_000;

export interface PassParts extends Pick<ControllerParts, "changes" | "events" | "runtime"> {
  readonly observer: Observer;
  readonly executor: Executor;
  /** Shared resources that were in use when we last tried to delete them, and when that was. */
  readonly kept: Map<string, number>;
}

/** One attempt to bring one Service's resources to its plan, a stage at a time. */
export class Pass {
  /** The steps that were carried out. */
  readonly done: Step[] = [];
  /** Members whose VMs Compute could not find. A later pass tries them again. */
  readonly absent = new Set<string>();
  private readonly givenUp = new Set<string>();
  private readonly keptNow = new Set<string>();
  private lostIp: string | undefined;

  constructor(
    private readonly parts: PassParts,
    private readonly service: ServiceView,
    private readonly observation: Observation,
    private readonly planner: (situation: Situation) => Plan,
    private readonly signal: AbortSignal,
  ) {}

  /** From what exists now, without what cannot be done. */
  plan(): Plan {
    const situation = this.observation.situation(this.lostIp);
    const wantedByOthers = (path: string): boolean => this.isKept(path) || situation.wantedByOthers(path);
    const isUnusable = (path: string, member: string): boolean =>
      this.absent.has(member) || situation.isUnusable(path, member);
    const plan = this.planner({ ...situation, wantedByOthers, isUnusable });
    return { ...plan, steps: plan.steps.filter((step) => !this.givenUp.has(signatureOf(step))) };
  }

  /** `before` sees each plan first, and can end the pass by returning false. Undefined when it did. */
  async converge(before: (plan: Plan) => Promise<boolean>): Promise<Plan | undefined> {
    let last: Plan | undefined;
    try {
      return (last = await this.runStages(before));
    } finally {
      // Cut short, it may have let go of a shared resource, and the next pass would not know that.
      if (last === undefined) this.parts.kept.clear();
    }
  }

  record(event: EventText): void {
    this.parts.events.record(serviceSubject(this.service), event, this.signal);
  }

  private async runStages(before: (plan: Plan) => Promise<boolean>): Promise<Plan | undefined> {
    const { changes } = this.parts;
    const object = `service/${this.service.namespace}/${this.service.name}`;
    const announce = (step: Step): boolean =>
      changes.proceed({ object, action: describeStep(step), details: { why: step.why } });
    for (let round = 0; round < MAX_ROUNDS; round++) {
      if (!(await before(this.plan()))) return undefined;
      // Planned again, as others may have changed a shared resource during that wait.
      const plan = this.plan();
      if (changes.dryRun) plan.steps.forEach(announce);
      if (plan.steps.length === 0 || changes.dryRun) return plan;
      const stage = plan.steps.filter((step) => step.stage === plan.steps[0]?.stage);
      const { backends } = this.parts.observer;
      const results = await Promise.allSettled(
        stage.map(async (step) =>
          this.note(step, await this.parts.executor.run(step, () => announce(step), this.signal), backends),
        ),
      );
      const failure = results.find((result) => result.status === "rejected");
      if (failure) throw failure.reason;
    }
    throw new Error("its resources keep changing; check that no other controller manages them");
  }

  private async note(step: Step, result: StepResult, planned: Backends): Promise<void> {
    const { observer, kept, runtime } = this.parts;
    switch (result.kind) {
      case "overtaken":
        return;
      case "done":
        if (
          !isMemberStep(step) &&
          this.done.filter((earlier) => signatureOf(earlier) === signatureOf(step)).length > 1
        ) {
          throw new Error(
            `${describeStep(step)} does not last (${step.why}); check that no other controller manages it`,
          );
        }
        // What kept a shared resource in use may have been this, which a list had left out.
        if (step.kind === "delete" && !step.shared) this.keptNow.clear();
        return void this.done.push(step);
      case "kept":
        kept.set(step.path, runtime.clock.now());
        return void this.keptNow.add(step.path);
      case "ipLost":
        this.lostIp = result.ip;
        return this.record({
          type: "Warning",
          reason: "LoadBalancerIPLost",
          message: `The forwarding rule was deleted and ${result.ip} cannot be had back, so the Service gets a new IP. A reserved address prevents this.`,
        });
      case "manual":
        this.givenUp.add(signatureOf(step));
        return this.record({
          type: "Normal",
          reason: "LoadBalancerManualChange",
          message: `Firewall change required by security admin: \`${firewallCommand(step)}\``,
        });
      case "refused": {
        if (step.kind === "removeMembers") return void this.givenUp.add(signatureOf(step));
        if (step.kind === "addMembers" && isComputeError(result.error, "notFound", "unresolved")) {
          // Compute names only the first, and after a wave of preemptions there are hundreds.
          const absent = await observer.absentOf(step.members, this.signal);
          for (const member of [...result.members, ...absent]) this.absent.add(member);
          return;
        }
        for (const member of result.members) observer.markUnusable(step.path, member, planned);
        const message = `${result.members.slice(0, 10).map(lastSegment).join(", ")} cannot be in ${parseResourcePath(step.path).collection}, and will get no traffic: ${result.error.message}`;
        return this.record({ type: "Warning", reason: "UnusableBackend", message });
      }
    }
  }

  /** What others keep in use is not tried on every pass, unless this one has just let go of something. */
  private isKept(path: string): boolean {
    const ageMs = this.parts.runtime.clock.now() - (this.parts.kept.get(path) ?? -Infinity);
    return this.keptNow.has(path) || (ageMs < RETRY_KEPT_MS && this.done.every(isMemberStep) && !this.service.deleting);
  }
}

function signatureOf({ kind, path, why }: Step): string {
  return `${kind} ${path} ${why}`;
}
