import { execFile } from "node:child_process";

export interface CliOptions {
  /** Added to this process's environment; `undefined` unsets a variable. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string;
}

/** Runs the built command to its end. `code` is null if a signal ended it. */
export function runCli(args: readonly string[], { env, cwd, input }: CliOptions = {}) {
  return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(
      process.execPath,
      [process.env.GCE_CCM_TEST_COMMAND!, ...args],
      { env: { ...process.env, ...env }, cwd, timeout: 85_000, maxBuffer: 64 << 20 },
      (_error, stdout, stderr) => resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin!.on("error", () => {}).end(input); // The command may end without reading it.
  });
}
