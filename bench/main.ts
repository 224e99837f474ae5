import { availableParallelism, cpus } from "node:os";
import { join, resolve } from "node:path";
import { Argument, Command, InvalidArgumentError } from "commander";
import { table } from "../src/cli/output.ts";
import { messageOf } from "../src/runtime/text.ts";
import { figureRow, HEADER, median, type Values } from "./figures.ts";
import type { Workload } from "./workload.ts";
import { autoscaler } from "./workloads/autoscaler.ts";
import { balancers } from "./workloads/balancers.ts";
import { burst } from "./workloads/burst.ts";
import { commands } from "./workloads/commands.ts";
import { edit } from "./workloads/edit.ts";
import { endpoints } from "./workloads/endpoints.ts";
import { failing } from "./workloads/failing.ts";
import { follow } from "./workloads/follow.ts";
import { groups } from "./workloads/groups.ts";
import { handover } from "./workloads/handover.ts";
import { preempt } from "./workloads/preempt.ts";
import { reclaim } from "./workloads/reclaim.ts";
import { routes } from "./workloads/routes.ts";
import { scale } from "./workloads/scale.ts";
import { single } from "./workloads/single.ts";
import { steady } from "./workloads/steady.ts";
import { vanish } from "./workloads/vanish.ts";

const WORKLOADS: Readonly<Record<string, Workload>> = {
  single,
  burst,
  vanish,
  reclaim,
  steady,
  handover,
  routes,
  balancers,
  failing,
  edit,
  follow,
  endpoints,
  scale,
  preempt,
  groups,
  autoscaler,
  commands,
};

interface Options {
  readonly subject: string;
  readonly flag?: string[];
  readonly runs: number;
  readonly nodes?: number;
  readonly duration?: number;
}

async function benchmark(names: string[], options: Options): Promise<void> {
  console.log(`${availableParallelism()} cores, ${cpus()[0]?.model}, Node ${process.version}`);
  const rows: string[][] = [];
  for (const [name, workload] of Object.entries(WORKLOADS)) {
    if (names.length > 0 && !names.includes(name)) continue;
    try {
      rows.push(...(await measure(name, workload, options)));
    } catch (error) {
      console.error(`${name} failed: ${messageOf(error)}`);
      process.exitCode = 1;
    }
  }
  console.log(`\n${table(HEADER, rows)}`);
  if (rows.some((row) => row.at(-1) === "missed")) process.exitCode = 1;
}

async function measure(name: string, workload: Workload, options: Options): Promise<string[][]> {
  // npm runs scripts in the package's folder, and keeps the caller's in INIT_CWD.
  const path = resolve(process.env.INIT_CWD ?? ".", options.subject);
  const subject = { path, flags: options.flag ?? [] };
  const { nodes = workload.nodes, duration: durationSeconds = workload.durationSeconds } = options;
  const standard = nodes === workload.nodes && durationSeconds === (workload.durationSeconds ?? durationSeconds);

  const runs: Values[] = [];
  for (let run = 1; run <= options.runs; run++) {
    console.error(`${name}: run ${run} of ${options.runs}, ${nodes} Nodes`);
    runs.push(await workload.measure({ subject, nodes, durationSeconds: durationSeconds ?? 0 }));
  }
  const figures = Object.entries(workload.figures).filter(
    ([key, { optional }]) => !optional || runs.every((values) => key in values),
  );
  return figures.map(([key, figure]) => [
    name,
    ...figureRow(figure, median(runs.map((values) => values[key] ?? NaN)), standard),
  ]);
}

function count(text: string): number {
  if (!/^[1-9]\d{0,4}$/.test(text)) throw new InvalidArgumentError("Give 1 to 99999.");
  return Number(text);
}

await new Command("npm run bench --")
  .description("Measures a cloud controller manager in the sandbox. Needs Linux.")
  .addArgument(new Argument("[workload...]", "default: all").choices(Object.keys(WORKLOADS)))
  .option("--subject <path>", "the program", join(import.meta.dirname, "../dist/main.js"))
  .option("--flag <flag>", "a flag for it; repeatable", (flag, all: string[] = []) => [...all, flag])
  .option("--runs <count>", "report the median of this many runs", count, 1)
  .option("--nodes <count>", "instead of each workload's own size", count)
  .option("--duration <seconds>", "instead of steady's 300, failing's 60 and scale's 900", count)
  .action(benchmark)
  .parseAsync();
