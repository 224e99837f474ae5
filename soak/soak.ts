import { setTimeout as sleep } from "node:timers/promises";
import { NEVER_ABORTED, withScope } from "../src/runtime/abort.ts";
import { type Sandbox, startSandbox } from "../sandbox/sandbox.ts";
import { Bystanders } from "./bystanders.ts";
import { Checker } from "./checker.ts";
import { gapsOf } from "./convergence.ts";
import { Dice } from "./dice.ts";
import { cloudFault } from "./faults.ts";
import { Machines } from "./machines.ts";
import { addSubnets, SERVICE_RANGES } from "./network.ts";
import { watchPackets } from "./packets.ts";
import { Replicas } from "./replicas.ts";
import { changeService, createServices } from "./services.ts";

const LATENCY = { getMs: 10, listMs: 15, writeMs: 20, operationMs: 100 };
const TICK_MS = 250;
const FIRST_VMS = 6;
/** Longer than every period that the replicas run with. */
const QUIET_MS = 4500;

export interface SoakOptions {
  readonly seed: number;
  /** The built command. */
  readonly program: string;
  readonly faultSeconds: number;
  readonly convergeSeconds: number;
}

export interface SoakResult {
  readonly violations: Checker["violations"];
  readonly convergedAfterSeconds: number;
  /** What was done, and what the replicas logged. */
  readonly log: readonly string[];
}

/** One cluster under one seed's faults, then left alone to converge. */
export async function soak(options: SoakOptions): Promise<SoakResult> {
  const sandbox = await startSandbox({
    gce: { latency: LATENCY },
    apiServerArgs: [`--service-cluster-ip-range=${SERVICE_RANGES}`],
  });
  return withScope(NEVER_ABORTED, (signal) => new Run(sandbox, options).play(signal)).finally(sandbox.close);
}

class Run {
  private readonly log: string[] = [];
  private readonly machines: Machines;
  private readonly bystanders: Bystanders;
  private readonly replicas: Replicas;
  private readonly checker: Checker;

  constructor(
    private readonly sandbox: Sandbox,
    private readonly options: SoakOptions,
  ) {
    this.machines = new Machines(sandbox, this.dice("machines"));
    this.bystanders = new Bystanders(sandbox);
    this.replicas = new Replicas(sandbox, options.program, this.note);
    this.checker = new Checker(sandbox, this.machines);
    sandbox.gce.onVmChange(({ type, vm }) => this.note(`VM ${vm.name} ${type}: ${vm.id} ${vm.status}`));
  }

  async play(signal: AbortSignal): Promise<SoakResult> {
    const { sandbox, machines, bystanders, replicas, checker } = this;
    addSubnets(sandbox.gce);
    checker.start(signal);
    watchPackets(sandbox.gce, checker);
    await Promise.all([
      bystanders.create(),
      createServices(sandbox, this.dice("start")),
      ...Array.from({ length: FIRST_VMS }, () => machines.join()),
    ]);
    replicas.start(signal);
    await this.storm();

    const calmAt = performance.now();
    let gaps = await this.gapsAfter(this.options.convergeSeconds);
    const convergedAfterSeconds = (performance.now() - calmAt) / 1000;
    if (gaps.length === 0 && !(await this.goesQuiet())) checker.report("notQuiet", "writes go on");
    if (gaps.length === 0) gaps = await gapsOf(sandbox, machines, bystanders);
    for (const gap of gaps) checker.report(gap.endsWith("has no Node") ? "wrongDeletion" : "notConverged", gap);
    for (const thing of await bystanders.touched()) checker.report("foreignTouched", thing);
    for (const output of [...replicas.crashes, ...sandbox.gce.rejected]) checker.report("crash", output);
    return { violations: checker.violations, convergedAfterSeconds, log: this.log };
  }

  private async storm(): Promise<void> {
    const { sandbox, machines, replicas, bystanders, note } = this;
    const [dice, faults, services] = [this.dice("schedule"), this.dice("faults"), this.dice("services")];
    const ticks = (this.options.faultSeconds * 1000) / TICK_MS;
    const [restartTick, compactTick, pauseTick] = [
      dice.between(0, ticks * 1.5),
      dice.between(0, ticks),
      dice.between(0, ticks),
    ];
    const underWay: Promise<unknown>[] = [];
    for (let tick = 0; tick < ticks; tick++) {
      await sleep(TICK_MS);
      if (dice.chance(45)) underWay.push(machines.change());
      if (dice.chance(30)) underWay.push(changeService(sandbox, services));
      if (dice.chance(12)) underWay.push(cloudFault(sandbox, faults, note));
      if (dice.chance(3)) underWay.push(replicas.upsetLeader(dice.pick(["SIGKILL", "SIGKILL", "SIGTERM", "SIGSTOP"])));
      if (tick === pauseTick) underWay.push(bystanders.pauseMisnamed());
      if (tick === compactTick) underWay.push(sandbox.controlPlane.compactEtcd());
      if (tick === restartTick) {
        underWay.push(Promise.resolve(note("API server: restart")).then(sandbox.controlPlane.restartApiServer));
      }
    }
    await Promise.all(underWay);
    note("The faults have stopped");
  }

  private async gapsAfter(seconds: number): Promise<string[]> {
    for (const giveUpAt = performance.now() + seconds * 1000; ; await sleep(500)) {
      const gaps = await gapsOf(this.sandbox, this.machines, this.bystanders);
      if (gaps.length === 0 || performance.now() > giveUpAt) return gaps;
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

  private readonly note = (text: string): void =>
    void this.log.push(`${new Date().toISOString().slice(11, 23)} ${text}`);
}
