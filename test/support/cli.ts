import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { NEVER_ABORTED } from "../../src/runtime/abort.ts";
import { systemClock, waitAtMost } from "../../src/runtime/clock.ts";
import { Semaphore } from "../../src/runtime/wait-line.ts";
import { command } from "./command.ts";

export interface CliOptions {
  /** Added to this process's environment; `undefined` unsets a variable. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string;
}

/** Twenty commands that start together on two cores starve each other, and the simulator, past their time-outs. */
const starting = new Semaphore(2);
/** A command that runs longer than this is waiting for something, perhaps for another command. */
const START_MS = 2000;

/** Runs the built command to its end. `code` is null if a signal ended it. */
export function runCli(args: readonly string[], options: CliOptions = {}) {
  return new Promise<Awaited<ReturnType<typeof run>>>((resolve) => {
    void starting.run(NEVER_ABORTED, () => {
      const ended = run(args, options);
      resolve(ended);
      return waitAtMost(systemClock, START_MS, ended);
    });
  });
}

function run(args: readonly string[], { env, cwd, input }: CliOptions) {
  return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(
      process.execPath,
      [...command().slice(1), ...args],
      { env: { ...process.env, ...env }, cwd, timeout: 85_000, maxBuffer: 64 << 20 },
      (_error, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin!.on("error", () => {}).end(input); // The command may end without reading it.
  });
}

export type Breakage = "closed" | "full";

/** Starts the built command with output that cannot be written: its reader has left, or its disk is full. */
export function startBrokenCli(
  args: readonly string[],
  broken: { stdout?: Breakage; stderr?: Breakage },
  { env, cwd }: CliOptions = {},
) {
  const full = openSync("/dev/full", "w");
  const child = spawn(process.execPath, [process.env.GCE_CCM_TEST_COMMAND!, ...args], {
    env: { ...process.env, ...env },
    cwd,
    timeout: 85_000,
    stdio: ["ignore", broken.stdout === "full" ? full : "pipe", broken.stderr === "full" ? full : "pipe"],
  });
  closeSync(full);
  let stderr = "";
  child.stdout?.resume();
  child.stderr?.on("data", (data) => (stderr += data));
  for (const name of ["stdout", "stderr"] as const) if (broken[name] === "closed") child[name]!.destroy();
  return { child, ended: once(child, "close").then(([code]) => ({ code, stderr })) };
}
