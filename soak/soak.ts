import { setTimeout as sleep } from "node:timers/promises";
import { NEVER_ABORTED, withScope } from "../src/runtime/abort.ts";
import { type Sandbox, startSandbox } from "../sandbox/sandbox.ts";
import { ambush, stagedAmbush } from "./ambush.ts";
import { Bystanders } from "./bystanders.ts";
import { Checker, type Rule } from "./checker.ts";
import { type Gaps, gapsOf } from "./convergence.ts";
import { Dice } from "./dice.ts";
import { cloudFault, quotaFault } from "./faults.ts";
import { Machines } from "./machines.ts";
import { Neighbour } from "./neighbour.ts";
import { addSubnets, SERVICE_RANGES } from "./network.ts";
import { Packets } from "./packets.ts";
import { Replicas } from "./replicas.ts";
import { readinessOf, Services } from "./services.ts";
import { Trial, type TrialParts } from "./trial.ts";

const LATENCY = { getMs: 10, listMs: 15, writeMs: 20, operationMs: 100 };
const TICK_MS = 250;
const FIRST_VMS = 6;
/** Longer than every period that the replicas run with. */
const QUIET_MS = 4500;
/** Without faults, a condition that is wrong for this long is not merely late. */
const SETTLED_MS = 20_000;
const AMBUSH_TICKS = 20;

export interface SoakOptions {
  readonly seed: number;
  /** The built command. */
  readonly program: string;
  readonly faultSeconds: number;
  readonly convergeSeconds: number;
  /** A rule that is meant to fail. The run is cut short once it has. */
  readonly break?: Rule;
}

export interface SoakResult {
  readonly violations: Checker["violations"];
  readonly convergedAfterSeconds: number;
  /** What was done, and what the replicas logged. */
  readonly log: readonly string[];
}

/** One cluster under one seed's faults, then left alone to converge, then put on trial. */
export async function soak(options: SoakOptions): Promise<SoakResult> {
  const sandbox = await startSandbox({
    apiServerArgs: [`--service-cluster-ip-range=${SERVICE_RANGES}`],
  });
  return withScope(NEVER_ABORTED, (signal) => new Run(sandbox, options).play(signal)).finally(sandbox.close);
}

class Run implements TrialParts {
  readonly note = (text: string): void => void this.log.push(`${new Date().toISOString().slice(11, 23)} ${text}`);
  readonly machines: Machines;
  readonly services: Services;
  readonly replicas: Replicas;
  readonly checker: Checker;
  readonly packets: Packets;
  private readonly log: string[] = [];
  private readonly bystanders: Bystanders;
  private readonly neighbour: Neighbour;

  constructor(
    readonly sandbox: Sandbox,
    private readonly options: SoakOptions,
  ) {
    const { note } = this;
    this.machines = new Machines(sandbox, this.dice("machines"), note);
    this.services = new Services(sandbox.admin, this.dice("services"), note);
    this.bystanders = new Bystanders(sandbox);
    this.neighbour = new Neighbour(sandbox);
    this.replicas = new Replicas(sandbox, options.program, note);
    this.checker = new Checker(sandbox, this.machines, this.services, note);
    this.packets = new Packets(sandbox.gce, this.services, this.neighbour, this.checker);
    sandbox.gce.onVmChange(({ type, vm }) => note(`VM ${vm.name} ${type}: ${vm.id} ${vm.status}`));
    sandbox.gce.afterWrite(({ method, targetLink }) => note(`applied: ${method} ${targetLink.split("/").at(-1)}`));
  }

  async play(signal: AbortSignal): Promise<SoakResult> {
    const { sandbox, machines, services, bystanders, neighbour, replicas, checker } = this;
    addSubnets(sandbox.gce);
    await neighbour.build(this.options.program, this.dice("neighbour"));
    checker.start(signal);
    neighbour.watch(checker);
    this.packets.watch();
    await Promise.all([
      bystanders.create(),
      services.create(),
      ...Array.from({ length: FIRST_VMS }, () => machines.join()),
    ]);
    replicas.start(signal);
    await this.untilServing();
    sandbox.gce.setLatency(LATENCY);
    await stagedAmbush(this, this.dice("staged ambush"), () => this.untilServing());
    await this.storm();

    const calmAt = performance.now();
    let gaps = await this.gapsAfter(this.options.convergeSeconds);
    const convergedAfterSeconds = (performance.now() - calmAt) / 1000;
    if (this.isCutShort) return { violations: checker.violations, convergedAfterSeconds, log: this.log };
    if (gaps.length === 0 && !(await this.goesQuiet())) checker.report("notQuiet", "writes go on");
    if (gaps.length === 0) gaps = (await this.gaps()).all;
    for (const gap of gaps) checker.report(gap.endsWith("has no Node") ? "wrongDeletion" : "notConverged", gap);
    if (gaps.length === 0) await new Trial(this, this.dice("trial")).play();
    for (const thing of await bystanders.touched()) checker.report("foreignTouched", thing);
    for (const output of [...replicas.crashes, ...sandbox.gce.rejected]) checker.report("crash", output);
    return { violations: checker.violations, convergedAfterSeconds, log: this.log };
  }

  private get isCutShort(): boolean {
    return this.checker.violations.some(({ rule }) => rule === this.options.break);
  }

  /** Most rules are about a load balancer that serves, and in a bad storm none would get that far. */
  private async untilServing(): Promise<void> {
    const giveUpAt = performance.now() + this.options.convergeSeconds * 1000;
    while (!this.services.all.every((subject) => this.packets.isAsAsked(subject)) && !this.isCutShort) {
      if (performance.now() > giveUpAt) return this.checker.report("notConverged", "The first Services do not serve");
      await sleep(TICK_MS);
    }
  }

  private async storm(): Promise<void> {
    const { sandbox, machines, services, replicas, bystanders, note } = this;
    const [dice, faults, ambushes] = [this.dice("schedule"), this.dice("faults"), this.dice("ambushes")];
    const ticks = (this.options.faultSeconds * 1000) / TICK_MS;
    const [restartTick, compactTick, pauseTick] = [
      dice.between(0, ticks * 1.5),
      dice.between(0, ticks),
      dice.between(0, ticks),
    ];
    const underWay: Promise<unknown>[] = [];
    note("The faults begin");
    for (let tick = 0; tick < ticks && !this.isCutShort; tick++) {
      await sleep(TICK_MS);
      if (dice.chance(45)) underWay.push(machines.change());
      if (dice.chance(45)) underWay.push(services.change());
      if (dice.chance(12)) underWay.push(cloudFault(sandbox, faults, note));
      if (dice.chance(3)) underWay.push(quotaFault(sandbox, faults, note));
      if (dice.chance(2)) underWay.push(replicas.upsetLeader(dice.pick(["SIGKILL", "SIGTERM", "SIGSTOP"])));
      if (tick % AMBUSH_TICKS === 0 && tick + AMBUSH_TICKS <= ticks) underWay.push(ambush(this, ambushes));
      if (tick === pauseTick) underWay.push(bystanders.pauseMisnamed());
      if (tick === compactTick) underWay.push(sandbox.controlPlane.compactEtcd());
      if (tick === restartTick) {
        underWay.push(Promise.resolve(note("API server: restart")).then(sandbox.controlPlane.restartApiServer));
      }
    }
    await Promise.all(underWay);
    await services.mend();
    note("The faults have stopped");
  }

  private gaps(): Promise<Gaps> {
    const { sandbox, machines, bystanders, neighbour } = this;
    return gapsOf(sandbox, machines, (resource) => bystanders.resources.has(resource) || neighbour.owns(resource));
  }

  private async gapsAfter(seconds: number): Promise<readonly string[]> {
    let calledWellSince = new Map<string, number>();
    await this.editThosePutBack();
    for (const giveUpAt = performance.now() + seconds * 1000; ; await sleep(500)) {
      const [{ all, calledWell }, now] = [await this.gaps(), performance.now()];
      calledWellSince = new Map(calledWell.map((name) => [name, calledWellSince.get(name) ?? now]));
      for (const [name, since] of calledWellSince) {
        if (now - since > SETTLED_MS) this.checker.report("conditionLies", `${name} is Ready, and serves amiss`);
      }
      if (all.length === 0 || now > giveUpAt || this.isCutShort) return all;
    }
  }

  /** After a quota made it put a rule back, the controller waits for minutes unless the Service is edited. */
  private async editThosePutBack(): Promise<void> {
    for (const subject of this.services.all) {
      if (/Quota.*put back/.test(readinessOf(await subject.read())?.message ?? "")) await subject.ask(subject.wish);
    }
  }

  /** The last of the work, such as the removal of a finalizer, may still follow convergence. */
  private async goesQuiet(): Promise<boolean> {
    const activity = (): number => this.checker.changes + this.sandbox.gce.countCalls({ write: true });
    for (let attempt = 0; attempt < 4; attempt++) {
      const before = activity();
      await sleep(QUIET_MS);
      if (activity() === before) return true;
    }
    return false;
  }

  private dice(purpose: string): Dice {
    return new Dice(`${this.options.seed} ${purpose}`);
  }
}
