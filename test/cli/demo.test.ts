import { execFile } from "node:child_process";
import { mkdirSync, readdirSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { Child } from "../../sandbox/child.ts";
import { runCli } from "../support/cli.ts";
import { eventually } from "../support/eventually.ts";
import { processesNaming } from "../support/processes.ts";
import { scratch } from "../support/scratch.ts";

/** Every program of a sandbox names its folder, which lies in TMPDIR, in its arguments. */
async function expectNothingLeftIn(temporary) {
  expect(readdirSync(temporary)).toEqual([]);
  await eventually(() => expect(processesNaming(temporary)).toEqual([]));
}

test.concurrent("the demo shows Nodes joining, stopping and vanishing, and leaves nothing", async () => {
  const TMPDIR = scratch();
  const { code, stdout, stderr } = await runCli(["demo"], { env: { TMPDIR } });

  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  const [, registered, initialised, final] = stdout.split(/^NODE .*$/m);
  expect(registered).toMatch(/^worker-3 +RUNNING +<none> +<none> +<none> +uninitialized$/m);
  expect(initialised).toMatch(/^worker-3 +RUNNING +10\.\S+ +\S+ +gce:\S+\/worker-3 +<none>$/m);
  expect(final).toMatch(/^worker-1 +RUNNING .* <none>$/m);
  expect(final).toMatch(/^worker-2 +TERMINATED .* shutdown$/m);
  expect(final).not.toContain("worker-3");
  expect(final).toMatch(/^TCP \S+:53 +worker-1,worker-4\nUDP \S+:53 +worker-1,worker-4\nTCP \S+:22 +<none>$/m);
  await expectNothingLeftIn(TMPDIR);
});

test.concurrent(
  "with --keep its exports serve kubectl and every command that it suggests, until it is interrupted",
  async () => {
    const TMPDIR = `${scratch()}/it's a $folder`;
    mkdirSync(TMPDIR);
    const lines: string[] = [];
    const demo = new Child(process.execPath, [process.env.GCE_CCM_TEST_COMMAND!, "demo", "--keep"], {
      env: { ...process.env, TMPDIR },
      onLine: (line) => lines.push(line),
    });
    await demo.ready(() => demo.lastOutput.includes("Ctrl-C"));
    expect(processesNaming(TMPDIR)).not.toEqual([]);

    const suggested = lines.filter((line) => /^ {2}(gce-ccm|kubectl) /.test(line));
    expect(suggested).toHaveLength(22);
    const script = [
      ...lines.filter((line) => line.startsWith("export ")),
      'grep -c api-endpoint "$GCE_CCM_CLOUD_CONFIG"',
      "kubectl get nodes -o name | grep worker",
      "kubectl get pods -o name",
      ...suggested.map((line) => `${line} >&2`),
      "kubectl get pods -o name",
      "gce-ccm groups rolling-update web",
    ];
    const { stdout } = await promisify(execFile)("/bin/sh", ["-ec", script.join("\n")], {
      env: { PATH: process.env.PATH, HOME: scratch() },
    });
    expect(stdout).toBe(
      "1\nnode/worker-1\nnode/worker-2\nnode/worker-4\npod/shop-1\npod/shop-2\nEvery member is current.\n",
    );

    expect(await demo.stop("SIGINT")).toEqual({ code: 0, signal: null });
    await expectNothingLeftIn(TMPDIR);
  },
  180_000,
);
