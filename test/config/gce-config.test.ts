import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { loadGceConfig, redactedGceConfig } from "../../src/config/gce-config.ts";
import { configFile, example, faultsOf } from "./files.ts";

const DEFAULTS = {
  multizone: false,
  regional: false,
  nodeTags: [],
  alphaFeatures: [],
  firewallRulesManagement: "Enabled",
  apiEndpoint: "https://compute.googleapis.com/compute/v1/",
};
const EXAMPLES = {
  kops: { nodeTags: ["shop-example-com-k8s-io-role-node"], multizone: true },
  "kube-up": {
    tokenUrl: "https://broker.example.com/v1/tokens",
    tokenBody: '{"projectNumber":421337000001,"clusterId":"heron"}',
    projectId: "421337000001",
    networkName: "default",
    nodeInstancePrefix: "heron-minion",
    nodeTags: ["heron-minion"],
  },
  openshift: {
    projectId: "lynx-service-prj",
    regional: true,
    multizone: true,
    nodeTags: ["lynx-7k2pq-control-plane", "lynx-7k2pq-worker"],
    nodeInstancePrefix: "lynx-7k2pq",
    externalInstanceGroupsPrefix: "lynx-7k2pq",
    networkProjectId: "lynx-host-prj",
    networkName: "shared-net",
    subnetworkName: "lynx-workers",
    firewallRulesManagement: "Disabled",
  },
  gardener: {
    projectId: "wren-dev-prj",
    networkName: "shoot--dev--wren",
    multizone: true,
    localZone: "europe-west1-b",
    tokenUrl: "nil",
    nodeTags: ["shoot--dev--wren"],
  },
  k3s: { nodeTags: ["k3s-server", "k3s-worker"] },
};

const load = async (lines, env = {}) => loadGceConfig(await configFile(`[global]\n${lines}\n`), env);

test.each(Object.entries(EXAMPLES))("the %s file loads the same however it is saved", async (name, values) => {
  const clean = await readFile(example(name), "utf8");
  for (const text of [
    clean,
    `\ufeff${clean.replaceAll("\n", "\r\n")}`,
    clean.replaceAll("\n", "\r"),
    clean.replaceAll("\n", " \t\n\n  "),
    clean.replace(/^[[\w-]+/gm, (key) => key.toUpperCase()).trimEnd(),
  ]) {
    expect(await loadGceConfig(await configFile(text), {})).toStrictEqual({
      config: { ...DEFAULTS, ...values },
      warnings: [],
    });
  }
});

test("no file and an empty file both give the defaults", async () => {
  for (const path of [undefined, await configFile("")]) {
    expect(await loadGceConfig(path, {})).toStrictEqual({ config: DEFAULTS, warnings: [] });
  }
});

test.each([
  ["project-id = example.com:shop", { projectId: "example.com:shop" }],
  ["project-id = PLACEHOLDER\n[global]\nproject-id = shop", { projectId: "shop" }],
  ["project-id = shop\nproject-id =", {}],
  ["multizone\nregional = YES", { multizone: true, regional: true }],
  ["multizone = on\nmultizone = Off", {}],
  ["node-tags = a\nnode-tags\nnode-tags = b, c,\nnode-tags =\nnode-tags = b", { nodeTags: ["b", "c"] }],
  ["stack-type = ipv4_ipv6", { stackType: "IPV4_IPV6" }],
  ["local-zone = us-central1-ai1a", { localZone: "us-central1-ai1a" }],
  ["network-name = projects/host/global/networks/net", { networkName: "projects/host/global/networks/net" }],
  ["api-endpoint = http://[::1]:8080/compute/v1", { apiEndpoint: "http://[::1]:8080/compute/v1/" }],
  ["token-url = http://localhost:8080/t?a=b", { tokenUrl: "http://localhost:8080/t?a=b" }],
])("%j is accepted", async (lines, values) => {
  expect(await load(lines)).toStrictEqual({ config: { ...DEFAULTS, ...values }, warnings: [] });
});

test.each([
  "project-id = My Project",
  "project-id = 'shop'",
  "project-id = shop/../other",
  "project-id",
  "local-zone = us-central1",
  "stack-type = dual",
  "multizone = maybe",
  "multizone =",
  "node-tags = a b",
  "node-instance-prefix = a.*",
  "network-name = Net?",
  "firewall-rules-management = off",
  "api-endpoint = http://compute.example.com/compute/v1/",
  "api-endpoint = http://127.0.0.1.example.com/compute/v1/",
  "api-endpoint = https://compute.example.com/",
  "api-endpoint = https://compute.example.com/compute/v1/?a=b",
  "token-url = http://broker.example.com/",
  "token-url = none",
])("%j is refused with its line and the fix", async (line) => {
  const [key] = line.split(" ");
  expect(await faultsOf(load(line))).toEqual([expect.stringMatching(new RegExp(`\\.conf:2: ${key} .*\\. Give `))]);
});

test("the endpoint comes from the file, else from the environment, under the same rules", async () => {
  const variable = "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE";
  const env = { [variable]: "http://127.0.0.1:9/compute/v1" };
  expect((await loadGceConfig(undefined, env)).config.apiEndpoint).toBe("http://127.0.0.1:9/compute/v1/");
  expect((await load("api-endpoint = https://a.example.com/v1/", env)).config.apiEndpoint).toBe(
    "https://a.example.com/v1/",
  );
  expect(await faultsOf(load("", { [variable]: "http://a.example.com/v1/" }))).toEqual([
    expect.stringContaining(variable),
  ]);
});

test.each([
  ["projectid = shop", /:2: Unknown key "projectid" is ignored. Did you mean project-id\?/],
  ["zone = us-central1-b", /:2: Unknown key "zone" is ignored. Did you mean local-zone\?/],
  ["colour = blue", /:2: Unknown key "colour" is ignored. Remove it/],
  ["[other]\nproject-id = shop", /:2: This section is ignored/],
  ['[global "sub"]\nproject-id = shop', /:2: This section is ignored/],
  ["token-body = a", /:2: token-body is ignored/],
  ['token-url = https://a.example.com\ntoken-body = {"a":1}', /:3: token-body .* lost its quotes/],
  ["alpha-features = ILBSubsets,SkipIGsManagement", /:2: alpha-features is ignored/],
])("%j gets a warning", async (lines, warning) => {
  const { config, warnings } = await load(lines);
  expect(warnings).toEqual([expect.stringMatching(warning)]);
  expect(config.projectId).toBeUndefined();
});

test("a file that cannot be used is named with the cause", async () => {
  const file = await configFile("");
  for (const [path, cause] of [
    [`${file}.missing`, "ENOENT"],
    [dirname(file), "EISDIR"],
    [await configFile(Buffer.from("[global]", "utf16le")), "Save it as UTF-8"],
    [await configFile(Buffer.from("; caf\u00e9", "latin1")), "Save it as UTF-8"],
    [await configFile("\n".repeat(64 * 1024 + 1)), "larger than 64 KiB"],
  ]) {
    expect(await faultsOf(loadGceConfig(path, {}))).toEqual([expect.stringMatching(`${path}.*${cause}`)]);
  }
});

test.each([
  'token-body = "hunter2',
  "token-body: hunter2",
  "token-body = abc\nhunter2==",
  "tokenbody = hunter2",
  "project-id = shop \\\ntoken-body = hunter2",
  "alpha-features = a \\\ntoken-body = hunter2",
  "token-url = https://me:hunter2@broker.example.com/",
  "token-url = http://broker.example.com/?key=hunter2",
  "token-url = https://broker.example.com/?key=hunter2\ntoken-body = hunter2",
  "container-api-endpoint = https://me:hunter2@gke.example.com/",
])("the secret in %j reaches no message or log", async (lines) => {
  const shown = await load(lines).then(
    ({ config, warnings }) => JSON.stringify([redactedGceConfig(config), warnings]),
    (error) => error.faults.join(),
  );
  expect(shown).not.toContain("hunter2");
});

test("redaction keeps what is not secret", async () => {
  const { config } = await load("project-id = shop\ntoken-url = https://b.example.com/t?k=v\ntoken-body = x");
  expect(redactedGceConfig(config)).toStrictEqual({
    ...DEFAULTS,
    projectId: "shop",
    tokenUrl: "https://b.example.com/t?[redacted]",
    tokenBody: "[redacted]",
  });
});

test("any text loads, or gives faults that each name a line", async () => {
  const unit = fc.constantFrom("[global]", "\n", "\n", "node-tags", "token-url", "multizone", ...'= "\\;,a[');
  await fc.assert(
    fc.asyncProperty(fc.string({ unit, maxLength: 30 }), async (text) => {
      const messages = await load(text).then(
        ({ warnings }) => warnings,
        (error) => error.faults,
      );
      for (const message of messages) expect(message).toMatch(/\.conf:\d+: /);
    }),
  );
});
