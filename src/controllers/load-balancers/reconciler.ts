import { isDeepStrictEqual } from "node:util";
import type { Outcome } from "../../runtime/work-queue.ts";
import { describeStep } from "./calls.ts";
import { Pass, type PassParts } from "./pass.ts";
import { planLoadBalancer, planTeardown } from "./plan/plan.ts";
import { isMemberStep } from "./plan/steps.ts";
import type { ServiceWriter } from "./service-writer.ts";
import { Finalizer, type ServiceCache, type ServiceView } from "./services.ts";

/** Why a pass runs. Only for "nodes" are the resources not read again first. */
export type Cause = "service" | "drift" | "nodes";

/** The Service asks for something that it cannot have. */
export class InvalidServiceError extends Error {}

/** Builds and tears down load balancers, and keeps their Services' finalizers and status in step. */
export class Reconciler {
  constructor(
    private readonly parts: PassParts,
    private readonly services: ServiceCache,
    private readonly writer: ServiceWriter,
  ) {}

  /** Undefined when the Service changed under the pass, which has queued another. */
  async ensure(service: ServiceView, cause: Cause, signal: AbortSignal): Promise<Outcome | undefined> {
    const { observer, runtime } = this.parts;
    const { store } = observer;
    const { scheme, mixedProtocols } = observer.specOf(service);
    const startedAt = runtime.clock.now();
    const observation = await observer.observe(service, signal);
    const pass = new Pass(this.parts, service, observation, planLoadBalancer, signal);
    const onlyMembers = (): boolean => pass.plan().steps.every(isMemberStep);
    if (cause !== "nodes" || !observation.paths.every((path) => store.knows(path)) || !onlyMembers()) {
      await store.read(observation.paths, signal);
    }
    // A Service that nobody has touched has nothing for a list to leave out.
    const untouched = service.finalizers.length + service.statusIps.length === 0;
    if (!untouched && !onlyMembers()) await store.confirm(observation.paths, startedAt, signal);

    const first = pass.plan();
    if (first.handedOff) {
      return (await this.writer.addFinalizers(service, [Finalizer.cleanup], signal)) ? "done" : undefined;
    }
    for (const warning of first.warnings) pass.record(warning);
    if (mixedProtocols) {
      pass.record({
        type: "Warning",
        reason: "LoadBalancerMixedProtocolNotSupported",
        message: "One load balancer serves one protocol.",
      });
    }
    await this.writer.setPortsError(service, mixedProtocols, signal);
    const building = cause === "service" && first.steps.length > 0 && first.problem === undefined;
    if (building) pass.record({ type: "Normal", reason: "EnsuringLoadBalancer", message: "Ensuring load balancer" });

    const last = await pass
      .converge(async ({ problem, ip }) => {
        if (!this.isUnchanged(service)) return false;
        if (
          problem === undefined &&
          !(await this.writer.addFinalizers(service, [Finalizer.cleanup, Finalizer[scheme]], signal))
        ) {
          return false;
        }
        // Before our address is released, so that something always records the IP.
        if (ip !== undefined) await this.writer.setIp(service, ip, signal);
        return true;
      })
      .finally(() => this.report(pass, cause));
    if (last === undefined) return undefined;
    if (last.problem !== undefined) throw new InvalidServiceError(last.problem);
    if (last.ip !== undefined) await this.writer.setIp(service, last.ip, signal);
    await this.writer.removeFinalizers(service, [Finalizer[scheme === "internal" ? "external" : "internal"]], signal);
    if (building) pass.record({ type: "Normal", reason: "EnsuredLoadBalancer", message: "Ensured load balancer" });
    return pass.absent.size > 0 ? "retry" : "done";
  }

  /** The finalizers stay until a get of each resource shows that it is gone. */
  async tearDown(service: ServiceView, signal: AbortSignal): Promise<boolean> {
    const { observer, runtime, changes } = this.parts;
    const observation = await observer.observe(service, signal);
    const pass = new Pass(this.parts, service, observation, planTeardown, signal);
    await observer.store.read(observation.paths, signal);
    const { handedOff, steps } = pass.plan();
    if (steps.length > 0) {
      pass.record({ type: "Normal", reason: "DeletingLoadBalancer", message: "Deleting load balancer" });
    }
    const proceed = async (): Promise<boolean> =>
      this.services.get(service.uid) === undefined || this.isUnchanged(service);
    const clearingSince = runtime.clock.now();
    if (!(await pass.converge(proceed))) return false;
    if (!changes.dryRun) {
      await observer.store.confirm(observation.paths, clearingSince, signal);
      if (!(await pass.converge(proceed))) return false;
    }

    if (!handedOff && service.wishes.loadBalancerClass === undefined) {
      await this.writer.setIp(service, undefined, signal);
    }
    await this.writer.setPortsError(service, false, signal);
    await this.writer.removeFinalizers(service, Object.values(Finalizer), signal);
    pass.record({ type: "Normal", reason: "DeletedLoadBalancer", message: "Deleted load balancer" });
    return true;
  }

  private isUnchanged({ uid, deleting, wishes }: ServiceView): boolean {
    const latest = this.services.get(uid);
    return latest?.deleting === deleting && isDeepStrictEqual(latest.wishes, wishes);
  }

  private report(pass: Pass, cause: Cause): void {
    if (cause === "nodes" && pass.done.length > 0) {
      pass.record({ type: "Normal", reason: "UpdatedLoadBalancer", message: "Updated load balancer with new hosts" });
    }
    if (cause !== "drift") return;
    for (const step of pass.done) {
      pass.record({
        type: "Warning",
        reason: "LoadBalancerDriftRepaired",
        message: `${describeStep(step)}, because ${step.why}. To make changes by hand, annotate the Service with gce-ccm.io/paused=true.`,
      });
    }
  }
}
