import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, startBrokenCli } from "../support/cli.ts";
import { scratch } from "../support/scratch.ts";

test("--help lists the subcommands and the flags", async () => {
  const { code, stdout } = await runCli(["--help"]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/instances[^]*demo[^]*--cloud-config/);
});

test("--version prints the package's version", async () => {
  expect((await runCli(["--version"])).stdout).toMatch(/^gce-ccm \d+\.\d+\.\d+\n$/);
});

test("faults of the flags and of the file are reported together, with file and line", async () => {
  const file = join(scratch(), "gce.conf");
  writeFileSync(file, "[global]\nmultizone = perhaps\napi-endpoint = http://example.com/compute/v1/\n");
  const { code, stderr } = await runCli(["--cloud-provider=aws", `--cloud-config=${file}`, "--node-monitor-period=5"]);
  expect(code).toBe(1);
  expect(stderr.trim().split("\n")).toEqual([
    expect.stringContaining("--node-monitor-period"),
    expect.stringContaining("--cloud-provider"),
    expect.stringContaining(`${file}:2`),
    expect.stringContaining(`${file}:3`),
  ]);
});

test("an unknown subcommand is refused with the nearest one", async () => {
  const { code, stderr } = await runCli(["instance"]);
  expect(code).toBe(1);
  expect(stderr).toContain("instances");
});

test("outside a Pod, it never falls back to the user's own kubeconfig", async () => {
  const env = { KUBECONFIG: join(scratch(), "config"), KUBERNETES_SERVICE_HOST: undefined };
  const { code, stderr } = await runCli(["--cloud-provider=gce"], { env });
  expect(code).toBe(1);
  expect(stderr).toContain("pass --kubeconfig");
});

test.concurrent.for(["--version", "groups --help"])("%s fails if it could not be written", async (line) => {
  expect(await startBrokenCli(line.split(" "), { stdout: "full" }).ended).toEqual({
    code: 1,
    stderr: expect.stringMatching(/^gce-ccm: standard output.*ENOSPC.*\n$/),
  });
});

test.concurrent.for(["cloud-controller-manager --version", "/go-runner /cloud-controller-manager groups --help"])(
  "%s is run as if the program were not named",
  async (line) => expect(await runCli(line.split(" "))).toMatchObject({ code: 0, stderr: "" }),
);
