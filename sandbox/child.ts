import { spawn } from "node:child_process";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

export interface ChildOptions {
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
  /** Gets each line of standard output and standard error. */
  readonly onLine?: (line: string) => void;
}

// The kernel closes descriptor 3 however this process dies, SIGKILL included. A subshell waits for
// that and kills the child's own process group. `exec` keeps the pid, so signals reach the program.
const TETHER = '{ read -r _ <&3; kill -s KILL -- "-$$"; } >/dev/null 2>&1 & exec "$@" 3<&-';
const LINES_KEPT = 20;
const READY_TIMEOUT_MS = 120_000;
const READY_POLL_MS = 50;

/** A running program that cannot outlive this process. */
export class Child {
  readonly pid: number | undefined;
  /** Settles once the program has ended and all its output is read. */
  readonly exited: Promise<Exit>;
  readonly signal: (signal: NodeJS.Signals) => void;
  /** Undefined while it runs. */
  exit: Exit | undefined;
  readonly #name: string;
  readonly #lines: string[] = [];
  /** The texts that `printed` is still waiting for. */
  readonly #awaited = new Set<string>();

  constructor(program: string, args: readonly string[], { onLine, ...options }: ChildOptions = {}) {
    const child = spawn("/bin/sh", ["-c", TETHER, "sh", program, ...args], {
      ...options,
      detached: true,
      stdio: ["ignore", "pipe", "pipe", "pipe"],
    });
    this.#name = basename(program);
    this.pid = child.pid;
    this.signal = (signal) => void child.kill(signal);
    const record = (line: string): void => {
      if (this.#lines.push(line) > LINES_KEPT) this.#lines.shift();
      for (const text of this.#awaited) if (line.includes(text)) this.#awaited.delete(text);
      onLine?.(line);
    };
    for (const input of [child.stdout, child.stderr] as Readable[]) {
      createInterface({ input }).on("line", record);
    }
    child.on("error", (error) => record(error.message));
    child.once("exit", () => child.stdio[3]?.destroy());
    this.exited = new Promise((resolve) => {
      child.once("close", (code, signal) => resolve((this.exit = { code, signal })));
    });
  }

  get lastOutput(): string {
    return this.#lines.join("\n");
  }

  stop(signal: NodeJS.Signals = "SIGKILL"): Promise<Exit> {
    this.signal(signal);
    return this.exited;
  }

  /** Waits for the next line with this text. Polling `lastOutput` could miss it, as later lines push it out. */
  printed(text: string): Promise<void> {
    this.#awaited.add(text);
    return this.ready(() => !this.#awaited.has(text));
  }

  /** Polls until `isReady` says yes; a throw means no. Fails with the output if it never does. */
  async ready(isReady: () => boolean | Promise<boolean>): Promise<void> {
    const deadline = performance.now() + READY_TIMEOUT_MS;
    let cause: unknown;
    while (!this.exit && performance.now() < deadline) {
      try {
        if (await isReady()) return;
      } catch (error) {
        cause = error;
      }
      await sleep(READY_POLL_MS);
    }
    const fate = this.exit
      ? `ended (${this.exit.signal ?? `exit code ${this.exit.code}`}) before it was ready`
      : `was not ready within ${READY_TIMEOUT_MS / 1000} s`;
    await this.stop();
    throw new Error(`${this.#name} ${fate}. Its last output:\n${this.lastOutput}`, { cause });
  }
}
