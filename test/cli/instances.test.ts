import { afterAll, expect, test } from "vitest";
import { startGceSimulator } from "../../sandbox/gce/simulator.ts";
import { fileWith, KEY } from "../gce/rig.ts";
import { runCli } from "../support/cli.ts";

const gce = await startGceSimulator({
  self: { networkInterfaces: [{ networkIP: "10.0.0.1" }, { networkIP: "10.1.0.1" }] },
});
afterAll(gce.close);
const { providerId } = gce.addVm({
  name: "web",
  zone: "us-central1-b",
  id: "18446744073709551615",
  machineType: "e2-small",
  networkInterfaces: [{ networkIP: "10.0.0.2", aliasIpRanges: [{ ipCidrRange: "10.64.3.0/24" }] }],
});
const run = (...args: string[]) => runCli(["instances", ...args], { env: gce.env });

test.concurrent.each([
  ["addresses web", "TYPE         ADDRESS\nInternalIP   10.0.0.2"],
  ["addresses -o node-ip", "10.0.0.1"],
  ["addresses -o node-ip --nic 1", "10.1.0.1"],
  [`id ${providerId}`, "rig-project/us-central1-b/web"],
  ["external-id web -o json", '"18446744073709551615"'],
  ["type web", "e2-small"],
  ["alias-ranges web", "RANGE\n10.64.3.0/24"],
  ["exists nowhere", "false"],
  ["shutdown web -o json", "false"],
  ["node-name", "control-plane"],
  ["zones", "ZONE\nus-central1-a\nus-central1-b"],
])("instances %s prints just its answer", async (line, answer) => {
  expect(await run(...line.split(" "))).toEqual({ code: 0, stdout: `${answer}\n`, stderr: "" });
});

test.concurrent.each([
  ["addresses -o node-ip --nic 2", "its interfaces are nic0, nic1"],
  ["addresses -o node-ip --nic x", "--nic must be a whole number"],
  ["addresses --nic 1", "--nic goes with -o node-ip"],
  ["type -o yaml", "table, json"],
  ["type nowhere", "no VM goes by the name nowhere"],
  ["exists aws:///a/b", "gce://PROJECT/ZONE/NAME"],
  ["add-ssh-key ops no-such.pub --yes", "no-such.pub"],
])("instances %s fails and says why", async (line, reason) => {
  expect(await run(...line.split(" "))).toEqual({ code: 1, stdout: "", stderr: expect.stringContaining(reason) });
});

test("metadata is a table of what a Node gets", async () => {
  const row = (await run("metadata", "web")).stdout.split("\n")[1];
  expect(row?.split(/ +/)).toEqual([providerId, "e2-small", "us-central1-b", "us-central1", "10.0.0.2"]);
});

test("get shows what it found, and fails for what it did not", async () => {
  const { code, stdout } = await run("get", "web", "nowhere");
  expect(code).toBe(1);
  expect(stdout).toMatch(/^NAME .*\nweb +RUNNING .*\nnowhere +not found\n$/);
});

test("output larger than a pipe's buffer arrives whole", async () => {
  const names = Array.from({ length: 800 }, (_, index) => gce.addVm({ name: `n-${index}` }).name);
  const { stdout } = await run("get", "-o", "json", ...names);
  expect(stdout.length).toBeGreaterThan(256 * 1024);
  expect(JSON.parse(stdout).found).toHaveLength(800);
});

test("an SSH key is added only with --yes, and a private one is never shown", async () => {
  const file = fileWith(`${KEY}\r\n`);
  expect(await run("add-ssh-key", "ops", file)).toMatchObject({ code: 1, stderr: expect.stringContaining("--yes") });
  const refused = await run("add-ssh-key", "ops", fileWith("-----BEGIN KEY-----\nhush\n"), "--yes");
  expect(refused.stderr).toContain("public key");
  expect(refused.stderr).not.toContain("hush");
  expect(gce.countCalls({ write: true })).toBe(0);
  expect((await run("add-ssh-key", "ops", file, "--yes")).stdout).toBe("The key was added.\n");
  const piped = await runCli(["instances", "add-ssh-key", "ops", "-", "--yes"], { env: gce.env, input: KEY });
  expect(piped.stdout).toBe("The key was already there.\n");
  expect(gce.project.getMetadata()).toEqual({ "ssh-keys": `ops:${KEY} ops@ops` });
});

test("with no name, a gce.conf for another project never gives a namesake's address", async () => {
  gce.addProject({ id: "other-project" });
  gce.addVm({ name: "control-plane", project: "other-project" });
  const config = fileWith("[global]\nproject-id = other-project\n");
  const { code, stdout, stderr } = await run("addresses", "-o", "node-ip", `--cloud-config=${config}`);
  expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
  expect(stderr).toContain("this VM is in project rig-project");
});
