import { execFile } from "node:child_process";
import { mkdirSync, readdirSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { Child } from "../../sandbox/child.ts";
import { runCli } from "../support/cli.ts";
import { readPage } from "../docs/pages.ts";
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
  expect(initialised).toMatch(/^worker-3 +RUNNING +10\.\S+ +\S+ +gce:\/\/demo-project\/\S+\/worker-3 +<none>$/m);
  expect(final).toMatch(/^worker-1 +RUNNING .* <none>$/m);
  expect(final).toMatch(/^worker-2 +TERMINATED .* shutdown$/m);
  expect(final).not.toContain("worker-3");
  // The README quotes this output, whose times and IP vary.
  const linesOf = (text: string) =>
    text
      .replace(/\d+(\.\d+)+/g, "N")
      .replace(/ +/g, " ")
      .split("\n");
  const quoted = readPage("README.md").blocks.find(({ language }) => language === "text")!;
  expect(linesOf(stdout)).toEqual(expect.arrayContaining(linesOf(quoted.text)));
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
    await demo.printed("Ctrl-C");
    expect(processesNaming(TMPDIR)).not.toEqual([]);

    const exports = lines.filter((line) => line.startsWith("export "));
    const shell = (...script: string[]) =>
      promisify(execFile)("/bin/sh", ["-ec", [...exports, ...script].join("\n")], {
        env: { PATH: process.env.PATH, HOME: scratch() },
      });
    const suggested = lines.filter((line) => /^ {2}(gce-ccm|kubectl|demo-vm) /.test(line));
    expect(suggested).toHaveLength(26);
    const nodes = async () => {
      const { items } = JSON.parse((await shell("kubectl get nodes -o json")).stdout);
      return Object.fromEntries<any>(items.map((node) => [node.metadata.name, node]));
    };

    const { stdout: atFirst } = await shell(
      'grep -c api-endpoint "$GCE_CCM_CLOUD_CONFIG"',
      "kubectl get nodes -o name | grep worker",
      "kubectl get pods -o name",
    );
    expect(atFirst).toBe("1\nnode/worker-1\nnode/worker-2\nnode/worker-4\npod/shop-1\npod/shop-2\n");
    const preempted = (await nodes())["batch-002"].metadata;
    expect(preempted.labels["gce-ccm.io/provisioning-model"]).toBe("spot");

    for (const [args, advice] of [
      ["", "Usage: demo-vm"],
      ["reboot worker-1", "Usage: demo-vm"],
      ["delete worker-1 worker-2", "Usage: demo-vm"],
      ["stop worker-9", "worker-1, worker-2, worker-4"],
      ["preempt worker-1", "not a Spot VM"],
    ]) {
      await expect(shell(`demo-vm ${args}`)).rejects.toMatchObject({
        code: 1,
        stderr: expect.stringContaining(advice!),
      });
    }

    // The last commands delete the Spot VMs' group, so the outcome of a preemption is judged before them.
    const deletions = suggested.findIndex((line) => line.includes("delete-instances"));
    await shell(...suggested.slice(0, deletions));
    await eventually(async () => {
      const now = await nodes();
      expect(now["worker-1"].spec.taints).toMatchObject([{ key: "node.cloudprovider.kubernetes.io/shutdown" }]);
      expect(now["worker-2"].spec.taints).toBeUndefined();
      expect(now["worker-4"]).toBeUndefined();
      expect(now["batch-002"].metadata.uid).not.toBe(preempted.uid);
    });
    await shell(...suggested.slice(deletions));
    const { stdout: atLast } = await shell("kubectl get pods -o name", "gce-ccm groups rolling-update web");
    expect(atLast).toBe("Every member is current.\n");

    expect(await demo.stop("SIGINT")).toEqual({ code: 0, signal: null });
    await expectNothingLeftIn(TMPDIR);
  },
  180_000,
);
