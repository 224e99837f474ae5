import fc from "fast-check";
import { expect, test } from "vitest";
import { parseCommandLine } from "../../src/config/command-line.ts";
import { FLAG_GROUPS } from "../../src/config/flags.ts";
import { flagsHelp } from "../../src/config/help.ts";

function parse(argv) {
  const findings = { faults: [], warnings: [] };
  return { ...parseCommandLine(typeof argv === "string" ? argv.split(" ") : argv, findings), ...findings };
}

const DECLARED = FLAG_GROUPS.flatMap(({ flags }) => Object.entries(flags));

test("the defaults are typed, and flags without one are undefined", () => {
  expect(parse([]).flags).toMatchObject({
    controllers: ["*"],
    leaderElect: true,
    securePort: 10258,
    nodeMonitorPeriodMs: 5000,
    gceApiQps: 15,
    gceApiBurst: 500,
    gceApiTimeoutMs: 10_000,
    tlsCipherSuites: [],
    kubeApiQps: undefined,
    kubeApiBurst: undefined,
    nodeStatusUpdateFrequencyMs: undefined,
    deleteUnmatchedNodesAfterMs: undefined,
  });
});

test("every declared default is a valid value", () => {
  expect(DECLARED.filter(([, flag]) => "default" in flag && flag.type.parse(flag.default) === undefined)).toEqual([]);
});

test.each([
  ...["--v=2", "--v 2", "-v=2", "-v 2", "-v2", "--v=9 -v2"].map((line) => [line, { v: 2 }]),
  ["-h", { help: true }],
  ["--version=raw", { version: true }],
  ["--cluster-name --help", { clusterName: "--help", help: false }],
  ["--kubeconfig=a=b_c", { kubeconfig: "a=b_c" }],
  ["--kubeconfig=a --kubeconfig=", { kubeconfig: undefined }],
  ["--cloud_provider=gce", { cloudProvider: "gce" }],
  ["--leader-elect=F --allocate-node-cidrs", { leaderElect: false, allocateNodeCidrs: true }],
  ["--secure-port=0x10 --gce-api-burst=1_000 --v=010", { securePort: 16, gceApiBurst: 1000, v: 8 }],
  ["--node-monitor-period 1m30s --kube-api-qps=0.5", { nodeMonitorPeriodMs: 90_000, kubeApiQps: 0.5 }],
  ['--controllers=a,"b,c" --controllers -d', { controllers: ["a", "b,c", "-d"] }],
  ["--controllers=", { controllers: [] }],
  ["--master=10.0.0.2:6443", { master: "https://10.0.0.2:6443" }],
  ["--webhook-secure-port 0 --port=0 --profiling --feature-gates=A=true --logging-format=json", {}],
  ["--enable-l4-deny-firewall=false --enable-l4-lb-annotations=false --tls-curve-preferences=", {}],
])("%s is accepted in silence", (line, flags) => {
  expect(parse(line)).toMatchObject({ flags, faults: [], warnings: [], positionals: [] });
});

test("a switch takes no next argument, empty arguments vanish, and -- ends the flags", () => {
  expect(parse(["--leader-elect", "false", "", "-", "--", "--v=2"])).toMatchObject({
    flags: { leaderElect: true, v: 0 },
    positionals: ["false", "-", "--v=2"],
  });
});

test.each([
  ["--cloud-provder gce", /Unknown flag "--cloud-provder". Did you mean --cloud-provider\?/],
  ["-cloud-provider=gce", /Did you mean --cloud-provider\?/],
  ["-version", /Did you mean --version\?/],
  ["--frobnicate", /--help lists the flags/],
  ["--constructor", /Unknown flag/],
  [["--cluster-name shop"], /Write --cluster-name=VALUE/],
  ["--kubeconfig", /--kubeconfig has no value/],
  ["--leader-elect=yes", /cannot be "yes". Give true or false/],
  ["--leader-elect=", /Give true or false/],
  ["--secure-port=65536", /from 0 to 65535/],
  ["--secure-port=08", /whole number/],
  ["--node-monitor-period=5", /with a unit/],
  ["--node-monitor-period=0", /from 1ms/],
  ["--node-status-update-frequency=1000h", /to 576h/],
  ["--delete-unmatched-nodes-after=0s", /from 1ms/],
  ["--gce-api-qps=0", /above 0/],
  ["--bind-address=localhost", /an IP address/],
  ["--logging-format=xml", /text or json/],
  ["--leader-elect-resource-lock=endpoints", /Give leases/],
  ['--controllers=a"b', /comma-separated/],
  ["--enable-l4-deny-firewall", /not supported.*Remove the flag/],
  ["--enable-rbs-default-l4-netlb", /not supported.*both would then build.*Remove the flag/],
  ["--cloud-provider-gce-lb-src-cidrs=10.0.0.0/8", /not supported.*health check ranges.*Remove the flag/],
  ["--enable-leader-migration", /not supported/],
])("%s is one fault", (line, fault) => {
  expect(parse(line)).toMatchObject({ faults: [expect.stringMatching(fault)], positionals: [] });
});

test.each([
  "--enable-l4-lb-annotations",
  "--enable-l4-ilb-fine-grained-lock",
  "--enable-l4-deny-firewall-rollback-cleanup",
  "--requestheader-allowed-names=proxy",
])("%s is ignored with a warning", (line) => {
  expect(parse(line)).toMatchObject({
    faults: [],
    warnings: [expect.stringContaining(`${line.split("=")[0]} is ignored`)],
  });
});

test.each(
  [
    "--master=https://me:hunter2@example.com",
    "--master=me:hunter2?@example.com",
    "--master=https://example.com?a=b@c&token=hunter2",
    "--v https://example.com?token=hunter2",
    "--token-body=hunter2",
    "--token-body hunter2",
    ["--token-body hunter2"],
  ].map((line) => [line]),
)("the secret in %s is not repeated", (line) => {
  const { faults, positionals } = parse(line);
  expect(faults).toHaveLength(1);
  expect([...faults, ...positionals].join()).not.toContain("hunter2");
});

test("a value means the same after = as in the next argument", () => {
  const names = DECLARED.filter(([, flag]) => flag.type.label !== "").map(([name]) => name.replace("*", "x"));
  const value = fc.oneof(fc.string(), fc.constantFrom("1", "5s", "--", "-h", "::1"));
  fc.assert(
    fc.property(fc.constantFrom(...names), value, (name, text) => {
      expect(parse([`--${name}`, text])).toEqual(parse([`--${name}=${text}`]));
    }),
  );
});

test("the help names every flag, within 100 columns", () => {
  const help = flagsHelp();
  const words = help.split(/[\s,]+/);
  for (const [name] of DECLARED) expect(words).toContain(`--${name}`);
  expect(help).toContain("--node-monitor-period DURATION (default 5s)");
  expect(help.split("\n").filter((line) => line.length > 100)).toEqual([]);
});
