import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { Child } from "../../sandbox/child.ts";
import { processesNaming } from "../support/processes.ts";

const source = (file) => JSON.stringify(new URL(`../../sandbox/${file}`, import.meta.url));

test.concurrent.for(["SIGINT", "SIGTERM", "SIGKILL", "SIGUSR2"] as const)(
  "a parent that dies of %s leaves neither its child nor its temporary folder",
  async (signal, { expect }) => {
    const mark = randomUUID();
    const script = `
      import { Child } from ${source("child.ts")};
      import { temporaryFolder } from ${source("temporary-folder.ts")};
      process.on("SIGUSR2", () => { throw new Error("uncaught"); });
      new Child("/bin/sh", ["-c", "sleep 600; :", process.env.MARK]);
      console.log((await temporaryFolder()).path);`;
    const parent = new Child(process.execPath, ["--import=tsx", "--input-type=module", "-e", script], {
      env: { ...process.env, MARK: mark },
    });
    await parent.ready(() => existsSync(parent.lastOutput));
    const folder = parent.lastOutput;
    expect(processesNaming(mark)).not.toEqual([]);

    await parent.stop(signal);

    await expect.poll(() => processesNaming(mark)).toEqual([]);
    await expect.poll(() => existsSync(folder)).toBe(false);
  },
);

test("a program that ends before it is ready is reported with its output", async () => {
  const child = new Child("/bin/sh", ["-c", "echo no such flag >&2; exit 3"]);
  await expect(child.ready(() => false)).rejects.toThrow(/exit code 3.*\nno such flag/);
});

test("arguments reach the program as they are", async () => {
  const child = new Child("printf", ["%s\n", "$(id) *", "a 'b'"]);
  await child.exited;
  expect(child.lastOutput).toBe("$(id) *\na 'b'");
});

test("an awaited line is noticed although many more follow at once", async () => {
  const child = new Child("sh", ["-c", "echo begun; seq 100; exec sleep 60"]);
  await child.printed("begun");
  await child.stop();
  expect(child.lastOutput).not.toContain("begun");
});
