import { isComputeError } from "../../gce/errors.ts";
import { lastSegment } from "../../gce/names.ts";
import type { EventText } from "../../kube/events.ts";
import { reportBug } from "../../runtime/bugs.ts";
import { waitAtMost } from "../../runtime/clock.ts";
import type { Lane } from "../../runtime/rate-limiter.ts";
import type { ControllerParts } from "../controller.ts";
import type { Admission } from "./admission.ts";
import { firewallCommand } from "./calls.ts";
import { unconfirmedPaths } from "./confirmation.ts";
import { Baseline } from "./drift.ts";
import { InsertFailedError, type Failure, failureOf, Superseded } from "./failure.ts";
import { pendingWrite } from "./journal.ts";
import type { ServiceObservation } from "./observer.ts";
import { holdsOf } from "./plan/addresses.ts";
import { PUT_BACK } from "./plan/holding.ts";
import { planLoadBalancer, planTeardown } from "./plan/plan.ts";
import { recipeOf } from "./plan/rule.ts";
import { isFirewallStep, isMemberStep, type Plan, type Situation, type Step } from "./plan/steps.ts";
import { DELETING, type ManualChange, notReady, PENDING, type Readiness, readinessOfFinished } from "./readiness.ts";
import type { ForwardingRule } from "./resources.ts";
import { roomNeeded } from "./room.ts";
import { isFinished, type ServiceUpdate, updateAfter, updateAfterTeardown, updateBefore } from "./service-updates.ts";
import type { ServiceWriter } from "./service-writer.ts";
import {
  isBegun,
  needsTeardown,
  type ServiceCache,
  serviceSubject,
  type ServiceView,
  wantsLoadBalancer,
} from "./services.ts";
import { hasSameSettings, type Cause, type Result, type ServiceState } from "./state.ts";
import { StepRunner, type StepRunnerParts } from "./step-runner.ts";

/** Far more than any edit takes, with room for others' changes to shared resources. */
const MAX_ROUNDS = 300;
/** A Service that waits for its turn says so only after this long, as a crowd's writes would delay the first ones. */
const SILENT_WAIT_MS = 5000;

export interface SyncParts extends StepRunnerParts, Pick<ControllerParts, "events"> {
  readonly services: ServiceCache;
  readonly serviceWriter: ServiceWriter;
  readonly admission: Admission;
  /** How many Services are between deleting a forwarding rule and making the next, and so need their quota back. */
  replacements(): number;
}

/** One pass over one Service. It plans, carries out the plan's first stage, and plans again until nothing is left. */
export class ServiceSync {
  private readonly runner: StepRunner;
  private readonly startedAt: number;
  private readonly lane: Lane;
  /** Once it is set, the plan only keeps what serves in service. */
  private failure: Failure | undefined;
  private hasRoom = false;
  /** The steps that the last plan left to the Shared VPC's administrator. */
  private manualSteps: readonly Step[] = [];

  constructor(
    private readonly parts: SyncParts,
    private readonly state: ServiceState,
    private readonly service: ServiceView,
    private readonly cause: Cause,
    private readonly signal: AbortSignal,
  ) {
    const { phase } = state;
    const failing = phase.name === "failing" && cause !== "edit";
    this.startedAt = parts.runtime.clock.now();
    if (cause === "edit") state.baseline = undefined;
    this.failure = failing && cause !== "retry" ? phase.failure : undefined;
    this.lane = service.statusIps.length > 0 || service.deleting ? "serving" : failing ? "retrying" : "building";
    this.runner = new StepRunner(parts, {
      service,
      state,
      lane: this.lane,
      signal,
      requireCurrent: () => this.requireCurrent(),
      record: (event) => this.record(event),
    });
  }

  /** The steps that were carried out. */
  get done(): readonly Step[] {
    return this.runner.done;
  }

  /** Builds or maintains the load balancer. */
  ensure(): Promise<Result> {
    return this.attempt(async (observation) => {
      const { spec, paths } = observation;
      const first = this.plan(observation, planLoadBalancer);
      if (first.handedOff) {
        const [warning] = this.warn(first);
        // A Service that has an IP is served by the other controller, whatever we cannot tell about that one.
        const isUnserved = warning && this.service.statusIps.length === 0;
        this.state.readiness = isUnserved ? notReady(warning.reason, warning.message) : undefined;
        await this.update({ ...updateBefore(first, spec, this.service), readiness: this.state.readiness ?? null });
        return { kind: "settled" };
      }
      await this.waitForTurn(first, paths.name);
      const { phase } = this.state;
      const hasNews =
        phase.name === "new"
          ? first.steps.length > 0 || this.state.wasClosed
          : this.cause === "edit" || phase.name !== "settled";
      if (hasNews && this.cause === "edit" && first.problem === undefined) {
        this.record({ type: "Normal", reason: "EnsuringLoadBalancer", message: "Ensuring load balancer" });
      }

      const last = await this.converge(observation, planLoadBalancer).finally(() => this.report(hasNews));
      this.warn(last);
      const { journal } = this.state;
      if (this.parts.observer.store.peek(paths.rule) && !journal.mayDelete(paths.rule)) {
        journal.previousRule = undefined;
      }
      // Once a rule is back, it is forgotten, or it would be put back again after someone deleted it on purpose.
      const present = new Set([...(this.situation(observation).endpoints?.rules.keys() ?? [])].map(lastSegment));
      journal.previousRules = journal.previousRules.filter(
        ({ name }) => !present.has(name ?? "") || journal.paths.length > 0,
      );
      if (this.failure?.kind === "denied" && spec.design === "endpoints") {
        this.state.endpointsDenied = this.failure.message;
      }
      const result = this.resultOf(last);
      this.state.readiness = this.readinessAfter(result);
      await this.update({ ...updateAfter(last, spec), journal: journal.text(), readiness: this.state.readiness });
      if (result.kind !== "settled") return result;
      // What an administrator has yet to do would later pass for drift.
      const resources = observation.resources.filter((path) => !this.manualSteps.some((step) => step.path === path));
      this.state.baseline = new Baseline(resources, this.parts.observer, this.startedAt);
      if (hasNews) this.record({ type: "Normal", reason: "EnsuredLoadBalancer", message: "Ensured load balancer" });
      return result;
    });
  }

  /** The finalizers stay until a get of each resource shows that it is gone, and none can still appear. */
  tearDown(): Promise<Result> {
    this.state.warnings = [];
    if (this.failure) return this.reportFailure(this.failed(this.failure));
    return this.attempt(async (observation) => {
      const { observer, runtime } = this.parts;
      const first = this.plan(observation, planTeardown);
      const latest = this.parts.services.get(this.service.uid);
      const released = this.state.phase.name === "tornDown" && !(latest && needsTeardown(latest));
      if (released && first.steps.length === 0) return { kind: "tornDown" };
      if (first.steps.length > 0) {
        this.record({ type: "Normal", reason: "DeletingLoadBalancer", message: "Deleting load balancer" });
        if (this.cause === "edit") await this.update({ readiness: this.service.readiness && DELETING });
      }
      const clearingSince = runtime.clock.now();
      await this.converge(observation, planTeardown);
      if (this.state.journal.mayCreate(runtime.clock.now())) return { kind: "waiting" };
      const unconfirmed = observation.resources.filter((path) => !observer.store.isConfirmed(path, clearingSince));
      await observer.store.confirm(unconfirmed, this.lane, this.signal);
      await this.converge(observation, planTeardown);

      this.state.journal.forgetRules();
      await this.update({ ...updateAfterTeardown(first, this.service), journal: null });
      this.state.readiness = undefined;
      this.record({ type: "Normal", reason: "DeletedLoadBalancer", message: "Deleted load balancer" });
      return { kind: "tornDown" };
    });
  }

  private async waitForTurn({ problem, steps }: Plan, loadBalancer: string): Promise<void> {
    const { admission, services, runtime } = this.parts;
    const { state, service, signal } = this;
    if (problem !== undefined || steps.length === 0 || isBegun(service)) return;
    const isWanted = (): boolean => services.get(service.uid) !== undefined && wantsLoadBalancer(state.latest);
    const turn = (state.turn ??= admission.turn(loadBalancer, steps, isWanted, signal));
    const hasCome = await waitAtMost(runtime.clock, SILENT_WAIT_MS, turn);
    if (!hasCome) await this.update({ readiness: (state.readiness = PENDING) });
    await turn;
    this.requireCurrent();
  }

  private async attempt(work: (observation: ServiceObservation) => Promise<Result>): Promise<Result> {
    let result: Result;
    try {
      result = await work(await this.observe());
    } catch (error) {
      this.signal.throwIfAborted();
      this.reportBug(error);
      result = error instanceof Superseded ? { kind: "superseded" } : this.failed(this.failure ?? failureOf(error));
    } finally {
      this.parts.observer.claims.delete(this.service.uid);
    }
    return this.reportFailure(result);
  }

  private resultOf(last: Plan): Result {
    if (this.failure) return this.failed(this.failure);
    if (last.problem) return { kind: "refused", problem: last.problem };
    return { kind: isFinished(last) ? "settled" : "waiting" };
  }

  private readinessAfter(result: Result): Readiness {
    if (result.kind === "settled") {
      const manual = this.manualSteps.map((step): ManualChange => ({
        command: firewallCommand(step),
        unreadable: this.parts.observer.store.isUnreadable(step.path),
      }));
      return readinessOfFinished(this.state.warnings, manual);
    }
    if (result.kind !== "failed" && result.kind !== "refused") return PENDING;
    const wanted = wantsLoadBalancer(this.service);
    const reason =
      this.parts.services.get(this.service.uid) === undefined
        ? "DeleteLoadBalancerFailed"
        : wanted && this.cause === "routine" && this.state.phase.name === "settled"
          ? "UpdateLoadBalancerFailed"
          : "SyncLoadBalancerFailed";
    const { message: why } = result.kind === "failed" ? result.failure : result.problem;
    const putBack = result.kind === "failed" && result.putBack ? " The old forwarding rule was put back." : "";
    return notReady(reason, `Error ${wanted ? "syncing" : "deleting"} load balancer: ${why}${putBack}`);
  }

  private async reportFailure(result: Result): Promise<Result> {
    if (result.kind !== "failed" && result.kind !== "refused") return result;
    const readiness = (this.state.readiness = this.readinessAfter(result));
    this.record({ type: "Warning", reason: readiness.reason, message: readiness.message });
    // The failure may be that of a write to the Service. Its retry then tries the condition again too.
    await this.update({ readiness }).catch(() => this.signal.throwIfAborted());
    return result;
  }

  private warn(plan: Plan): ServiceState["warnings"] {
    this.state.warnings = plan.warnings();
    for (const { type, reason, message } of this.state.warnings) this.record({ type, reason, message });
    return this.state.warnings;
  }

  private reportBug(error: unknown): void {
    reportBug(this.parts.runtime, error, { service: this.service.name, namespace: this.service.namespace });
  }

  private failed(failure: Failure): Result {
    return {
      kind: "failed",
      failure,
      putBack: this.done.some(({ kind, why }) => kind === "create" && why === PUT_BACK),
    };
  }

  private async observe(): Promise<ServiceObservation> {
    const { state, service, lane, signal, startedAt } = this;
    const { observer } = this.parts;
    const { journal } = state;
    const fresh = state.needsReading(this.cause);
    const isFirst = state.readAt === -Infinity;
    if (this.cause === "edit") state.endpointsDenied = undefined;
    const known = { journalPaths: journal.paths, endpointsDenied: state.endpointsDenied };
    const observation = await observer.observe(service, fresh, lane, signal, known);
    if (fresh) state.readAt = startedAt;
    if (fresh && state.phase.name !== "tornDown") state.published.clear();
    if (journal.previousRule?.name !== observation.paths.name) journal.previousRule = undefined;
    journal.previousRules = journal.previousRules.filter(({ name }) => name?.startsWith(observation.paths.name));

    const { rule } = observation.paths;
    const holds = [...holdsOf(this.situation(observation)).keys()];
    // A controller that keeps no journal was in mid-change, and may be deleting either the rule or the address.
    if (isFirst && service.journal === undefined && holds.length > 0 && observer.store.peek(rule)) {
      for (const path of [rule, ...holds]) {
        journal.add({ ...pendingWrite({ kind: "delete", path }, observer.store), assumed: true }, startedAt);
      }
    }
    const pending = journal.paths.filter(
      (path) => observation.resources.includes(path) && !observer.store.isConfirmed(path, startedAt),
    );
    await observer.store.confirm([...new Set(pending)], lane, signal);
    return observation;
  }

  private situation(observation: ServiceObservation): Situation {
    const { journal, phase } = this.state;
    const now = this.parts.runtime.clock.now();
    const ruleFailed =
      phase.name === "failing" && phase.failure.creating === "forwardingRules" && this.cause !== "edit";
    return observation.situation({
      previousRule: journal.previousRule,
      previousRules: journal.previousRules,
      firewallsAreManual: this.state.firewallsAreManual,
      failure: this.failure?.message,
      ruleFirst: ruleFailed && this.service.statusIps.length === 0,
      lostIp: this.runner.lostIp,
      mayCreate: journal.mayCreate(now),
      mayDelete: (path) => journal.mayDelete(path),
    });
  }

  /** From what exists now, without what cannot be done. */
  private plan(observation: ServiceObservation, planner: (situation: Situation) => Plan): Plan {
    const { observer, runtime } = this.parts;
    const { journal, published } = this.state;
    journal.settle(observation.resources, (path) => observer.store.peek(path), runtime.clock.now());
    const plan = planner(this.situation(observation));
    const isManual = (step: Step): boolean => isFirewallStep(step) && published.has(firewallCommand(step));
    this.manualSteps = published.size > 0 ? plan.steps.filter(isManual) : [];
    const isPossible = (step: Step): boolean => !this.runner.isSkipped(step) && !this.manualSteps.includes(step);
    // Members may leave only once their successors serve, and the step that failed may be what those are waiting for.
    const mayDrain = !plan.steps.some((step) => step.stage !== "drain" && this.runner.isSkipped(step));
    return { ...plan, steps: plan.steps.filter((step) => isPossible(step) && (mayDrain || step.stage !== "drain")) };
  }

  /** Returns the last plan, which has no steps. */
  private async converge(observation: ServiceObservation, planner: (situation: Situation) => Plan): Promise<Plan> {
    const building = planner === planLoadBalancer;
    for (let round = 0; round < MAX_ROUNDS; round++) {
      this.requireCurrent();
      const plan = this.plan(observation, planner);
      const stage = plan.steps.filter((step) => step.stage === plan.steps[0]?.stage);
      const closes = stage[0]?.stage === "close";
      try {
        // After any wait the plan is made again, as others may have changed a shared resource meanwhile.
        if (building && !closes && (await this.prepare(observation, plan, stage))) continue;
        if (stage.length === 0) return plan;
        const results = await Promise.allSettled(stage.map((step) => this.runner.run(step)));
        const errors = results.flatMap((result): unknown[] => (result.status === "rejected" ? [result.reason] : []));
        for (const error of errors) this.reportBug(error);
        if (errors.length > 0) throw errors[0];
      } catch (error) {
        if (error instanceof Superseded || this.signal.aborted) throw error;
        // A change that fails falls back to a plan that keeps the old load balancer in service. That plan has no
        // fallback of its own, nor has a teardown, and nothing at all may follow a failure to close.
        const hasFallback = building && plan.problem === undefined && !closes;
        if (!hasFallback) throw error;
        this.reportBug(error);
        this.failure = failureOf(error);
      }
    }
    throw new Error("its resources keep changing; check that no other controller manages them");
  }

  /** Does the next thing that must come before this stage's writes. False when there is none. */
  private async prepare(observation: ServiceObservation, plan: Plan, stage: readonly Step[]): Promise<boolean> {
    const { observer } = this.parts;
    const { uid } = this.service;
    if (plan.newRules) observer.claims.set(uid, plan.newRules);
    else observer.claims.delete(uid);

    const pass = { cause: this.cause, startedAt: this.startedAt, wasSettled: this.state.phase.name === "settled" };
    const situation = this.situation(observation);
    const unconfirmed = unconfirmedPaths(plan, situation, observation.resources, observer.store, pass);
    if (unconfirmed.length > 0) {
      await observer.store.confirm(unconfirmed, this.lane, this.signal);
      return true;
    }
    return (await this.checkQuota(plan, situation)) || this.writeAhead(observation, plan, stage);
  }

  /** Whether it had to ask Compute, which it does once in a pass. */
  private async checkQuota(plan: Plan, situation: Situation): Promise<boolean> {
    const replacements = { isReplacing: this.state.journal.isReplacing, count: () => this.parts.replacements() };
    const needs = this.hasRoom ? [] : roomNeeded(plan, situation, replacements);
    for (const [collection, more] of needs) {
      await this.parts.quotas.requireRoom(collection, more, this.signal).catch((error: unknown) => {
        if (isComputeError(error, "quota")) this.parts.quotas.refused(collection);
        throw new InsertFailedError(collection, error);
      });
    }
    this.hasRoom ||= needs.length > 0;
    return needs.length > 0;
  }

  /** Records on the Service what must outlast us: the finalizers, the IP before its address goes, and the journal. */
  private async writeAhead({ spec, paths }: ServiceObservation, plan: Plan, stage: readonly Step[]): Promise<boolean> {
    const { journal } = this.state;
    const rule = this.parts.observer.store.peek<ForwardingRule>(paths.rule);
    if (rule && stage.some(({ kind, path }) => kind === "delete" && path === paths.rule)) {
      journal.previousRule = recipeOf(paths.rule, rule);
    }
    const recipes = [...journal.previousRules, ...stage.flatMap(({ recipe }) => recipe ?? [])];
    journal.previousRules = [...new Map(recipes.map((recipe) => [recipe.name, recipe])).values()];
    // With every wanted rule in place, nothing is to be put back. An earlier leader may still be deleting one, though.
    if (
      isFinished(plan) &&
      !journal.paths.some((path) => path.includes("/forwardingRules/") && journal.mayDelete(path))
    ) {
      if (spec.design === "endpoints") journal.forgetRules();
      else journal.previousRules = [];
    }
    // All creations are recorded at once, which saves a write to the Service for each stage.
    const upcoming = plan.steps
      .filter((step) => step.kind === "create" || (stage.includes(step) && !isMemberStep(step) && !step.shared))
      .map((step) => pendingWrite(step, this.parts.observer.store));
    const recorded = journal.isRecordedIn(this.parts.services.get(this.service.uid)?.journal, upcoming);
    this.state.mayHaveResources ||= plan.problem === undefined;
    // A retry keeps the reason of the failure on show, and a change of members is too frequent to show.
    const isNews = this.cause === "edit" || this.state.readiness?.status === "True";
    const isPending = isNews && plan.problem === undefined && upcoming.length > 0;
    if (isPending) this.state.readiness = PENDING;
    return this.update({
      ...updateBefore(plan, spec, this.service),
      readiness: isPending ? PENDING : undefined,
      journal: recorded ? undefined : journal.text(upcoming),
    });
  }

  /** Whether anything was written. A Service that is gone must not be given a load balancer. */
  private async update(update: ServiceUpdate): Promise<boolean> {
    const result = await this.parts.serviceWriter.update(this.service, update, this.signal);
    if (result === "gone" && update.addFinalizers) throw new Superseded();
    return result === "written";
  }

  private requireCurrent(): void {
    const latest = this.parts.services.get(this.service.uid);
    if (latest ? !hasSameSettings(latest, this.service) : !this.service.deleting) throw new Superseded();
  }

  private report(hasNews: boolean): void {
    if (hasNews || this.done.length === 0 || this.runner.hasRepaired) return;
    this.record({ type: "Normal", reason: "UpdatedLoadBalancer", message: "Updated load balancer with new hosts" });
  }

  private record(event: EventText): void {
    this.parts.events.record(serviceSubject(this.service), event, this.signal);
  }
}
