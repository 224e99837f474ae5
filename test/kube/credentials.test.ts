import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { ConfigError } from "../../src/config/errors.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeCredentials } from "../../src/kube/credentials.ts";
import { NEVER_ABORTED } from "../../src/runtime/abort.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { createRuntime } from "../../src/runtime/runtime.ts";
import { clientCertificate } from "../../sandbox/kube/certificates.ts";
import { createServiceAccount } from "../../sandbox/kube/service-account.ts";
import { useSandbox } from "../support/sandbox.ts";
import { scratch } from "../support/scratch.ts";

const sandbox = await useSandbox();
const { url, authority } = sandbox.controlPlane;
const [first, second] = await Promise.all(["first", "second"].map((name) => createServiceAccount(sandbox.admin, name)));
const [ann, bob] = await Promise.all(["ann", "bob"].map((name) => clientCertificate(authority, name)));
const SECRET = "hunter2";

const configOf = (user, cluster = {}) => ({
  clusters: [{ name: "c", cluster: { server: url, "certificate-authority": "ca.crt", ...cluster } }],
  users: [{ name: "u", user }],
  contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
  "current-context": "x",
});

/** Writes a kubeconfig into a new folder, beside the authority and `files`. */
function write(config, files = {}) {
  const folder = scratch();
  const put = (name, text) => writeFileSync(join(folder, name), text, { mode: 0o700 });
  put("config", typeof config === "string" ? config : stringify(config));
  for (const [name, text] of Object.entries({ "ca.crt": authority.cert, ...files })) put(name, text);
  return { kubeconfig: join(folder, "config"), folder, put };
}

/** Time stands still but for `skip`, so that nothing is read again by chance. */
async function connect(source, around = {}) {
  let now = 0;
  const credentials = await loadKubeCredentials(source, { ...around, clock: { ...systemClock, now: () => now } });
  const client = new KubeClient(credentials, createRuntime());
  onTestFinished(() => client.close());
  const review = { method: "POST", path: "/apis/authentication.k8s.io/v1/selfsubjectreviews", body: {} } as const;
  const info = async () => (await client.request<any>(review, NEVER_ABORTED)).status.userInfo;
  const identity = () => credentials.identity.get(NEVER_ABORTED);
  return { info, identity, who: async () => (await info()).username, skip: (ms) => (now += ms) };
}

const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "./plugin" };
const plugin = '#!/bin/sh\ncd "${0%/*}"; echo "$1 $EXTRA $KUBERNETES_EXEC_INFO" >> calls; cat reply\n';
const reply = (status) => JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", status });
const certificateFiles = { "client-certificate": "crt", "client-key": "key" };
const jwtProvider = { name: "oidc", config: { "id-token": first.token } };

test.for([
  ["a token", { token: first.token }, {}, first.user],
  ["a tokenFile, over a token", { token: "old", tokenFile: "t" }, { t: `\ufeff${first.token}\r\n` }, first.user],
  ["certificate files", certificateFiles, { crt: ann.cert, key: ann.key }, "ann"],
  ["certificate data", { "client-certificate-data": btoa(ann.cert), "client-key-data": btoa(ann.key) }, {}, "ann"],
  ["a plugin's token", { exec }, { plugin, reply: reply({ token: first.token }) }, first.user],
  [
    "a plugin's certificate",
    { exec },
    { plugin, reply: reply({ clientCertificateData: ann.cert, clientKeyData: ann.key }) },
    "ann",
  ],
  ["the oidc provider", { "auth-provider": jwtProvider }, {}, first.user],
  ["the gcp provider", { "auth-provider": { name: "gcp", config: { "access-token": first.token } } }, {}, first.user],
] as const)("the API server knows a user by %s", async ([, user, files, name]) => {
  expect(await (await connect(write(configOf(user), files))).who()).toBe(name);
});

test("the built command loads an auth-provider", async () => {
  const { kubeconfig } = write(configOf({ "auth-provider": jwtProvider }));
  await sandbox.startManager([`--kubeconfig=${kubeconfig}`]);
  expect((await sandbox.controlPlane.requests()).some((r) => r.user === first.user && !r.write)).toBe(true);
});

test("a user name and password become a Basic header, which only proxies still accept", async () => {
  const { identity } = await connect(write(configOf({ username: "ann", password: "pw" })));
  expect((await identity()).headers).toEqual({ authorization: `Basic ${btoa("ann:pw")}` });
});

test("impersonation carries the user, uid, groups and extras", async () => {
  const as = { as: "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "example.com/k": ["1", "2"] } };
  expect(await (await connect(write(configOf({ token: first.token, ...as })))).info()).toEqual({
    username: "zoë",
    uid: "7",
    groups: ["a", "b", "system:authenticated"],
    extra: { "example.com/k": ["1", "2"] },
  });
});

test("a rotated tokenFile is read again, and a missing one is outlasted", async () => {
  const source = write(configOf({ tokenFile: "t" }), { t: first.token });
  const { who, skip, identity } = await connect(source);
  const { tls } = await identity();
  rmSync(join(source.folder, "t"));
  skip(11_000);
  expect(await who()).toBe(first.user);
  source.put("t", second.token);
  skip(11_000);
  expect(await who()).toBe(second.user);
  expect((await identity()).tls).toBe(tls);
});

test("a certificate is replaced only once its key is too", async () => {
  const source = write(configOf(certificateFiles), { crt: ann.cert, key: ann.key });
  const { who, skip } = await connect(source);
  source.put("crt", bob.cert);
  skip(11_000);
  expect(await who()).toBe("ann");
  source.put("key", bob.key);
  skip(11_000);
  expect(await who()).toBe("bob");
});

test("in a Pod, a refused token is read again at once, and a failure to do so is told", async () => {
  const { folder, put } = write("", { token: "expired" });
  const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: new URL(url).port };
  const { who } = await connect({}, { env, serviceAccountFolder: folder });
  put("token", "");
  await expect(who()).rejects.toThrow(/token is empty/);
  put("token", `${second.token}\n`);
  expect(await who()).toBe(second.user);
  await expect(connect({}, { env, serviceAccountFolder: scratch() })).rejects.toThrow(/automountServiceAccountToken/);
  await expect(connect({}, { env: {} })).rejects.toThrow(/pass --kubeconfig/);
});

test("a plugin runs again only when its credential is refused or about to expire", async () => {
  const user = { exec: { ...exec, args: ["arg"], env: [{ name: "EXTRA", value: "env" }], provideClusterInfo: true } };
  const source = write(configOf(user), { plugin, reply: reply({ token: "refused" }) });
  const { who, skip } = await connect(source);
  source.put("reply", reply({ token: first.token, expirationTimestamp: new Date(Date.now() + 3_600_000) }));
  expect(await who()).toBe(first.user);
  source.put("reply", reply({ token: second.token }));
  skip(600_000);
  expect(await who()).toBe(first.user);
  skip(2_700_000);
  expect(await who()).toBe(second.user);
  const calls = readFileSync(join(source.folder, "calls"), "utf8").trim().split("\n");
  expect(calls).toHaveLength(3);
  expect(JSON.parse(calls[0].replace("arg env ", "")).spec.cluster.server).toBe(url);
});

test("--master overrides the server; alone or over plain HTTP it gets no credential", async () => {
  const { kubeconfig } = write(configOf({ token: first.token }, { server: "https://127.0.0.1:1" }));
  expect(await (await connect({ kubeconfig, master: url })).who()).toBe(first.user);
  const pod = { env: { KUBERNETES_SERVICE_HOST: "127.0.0.1" }, serviceAccountFolder: write("", { token: "t" }).folder };
  for (const source of [{ master: url }, { kubeconfig, master: "http://127.0.0.1:1" }]) {
    expect((await (await connect(source, pod)).identity()).headers).toEqual({});
  }
  await expect((await connect({ master: url })).who()).rejects.toThrow(/certificate/);
});

test("in a list the first definition wins, paths follow their own file, and missing files are skipped", async () => {
  const { users } = configOf({ tokenFile: "t" });
  const files = [write({ users }, { t: first.token }), write(""), write(configOf({ token: second.token }))];
  const kubeconfig = [join(scratch(), "absent"), ...files.map((file) => file.kubeconfig)].join(delimiter);
  expect(await (await connect({ kubeconfig })).who()).toBe(first.user);
});

test("a BOM, CRLF, document markers, JSON and a name like e2 give the clean file's result", async () => {
  const config = configOf({ token: first.token });
  const clean = stringify(config);
  for (const text of [
    `\ufeff${clean.replaceAll("\n", " \r\n")}`,
    `---\n${clean}---\n`,
    JSON.stringify(config, null, "\t"),
    clean.replaceAll(": x\n", ": e2\n"),
  ]) {
    expect(await (await connect(write(text))).who()).toBe(first.user);
  }
});

test.for([
  [/not valid YAML at line/, `users:\n- user:\n    token: "${SECRET}\n  x: [`],
  [/not valid YAML at line 1/, `token: *${SECRET}`],
  [/a mapping of keys/, SECRET],
  [/current-context is not set/, ""],
  [/context "other" is not defined/, { ...configOf({}), "current-context": "other" }],
  [/user "u" is not defined/, { ...configOf({}), users: [] }],
  [/"token-file" is not a key. Write tokenFile/, configOf({ "token-file": "t" })],
  [/that tokenFile names cannot be read \(ENOENT\)/, configOf({ tokenFile: SECRET })],
  [/token holds a space/, configOf({ token: `Bearer ${SECRET}` })],
  [/go together/, configOf({ "client-key-data": btoa(ann.key) })],
  [/matching PEM pair/, configOf({ "client-certificate-data": btoa(ann.cert), "client-key-data": btoa(bob.key) })],
  [/not base64 of PEM/, configOf({ "client-key-data": SECRET })],
  [/server must be a URL/, configOf({}, { server: `https://me:${SECRET}@127.0.0.1:1` })],
  [/would ignore the authority/, configOf({}, { "insecure-skip-tls-verify": true })],
  [/cannot be run \(ENOENT\)/, configOf({ exec })],
  [/sh failed \(3\)/, configOf({ exec: { ...exec, command: "sh", args: ["-c", `echo ${SECRET} >&2; exit 3`] } })],
  [/printed no ExecCredential/, configOf({ exec: { ...exec, command: "echo", args: [SECRET] } })],
  [/gave no token/, configOf({ "auth-provider": { name: "other", config: { secret: SECRET } } })],
  [/Set as/, configOf({ "as-groups": ["a"] })],
] as const)("a fault names its file and cause, and no secret: %s", async ([cause, config]) => {
  const source = write(config);
  const error = await loadKubeCredentials(source).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ConfigError);
  expect(error.message).toMatch(cause);
  expect(error.message).toContain(source.kubeconfig);
  expect(error.message).not.toContain(SECRET);
});

test("a damaged file loads or gives a ConfigError without its token", async () => {
  const clean = stringify(configOf({ token: SECRET }));
  const source = write(clean);
  const damage = fc.constantFrom(..."\n\t:-[{\"'*&!#|", "", "- ", ": ");
  await fc.assert(
    fc.asyncProperty(fc.nat(clean.length), fc.nat(8), damage, async (at, cut, text) => {
      source.put("config", clean.slice(0, at) + text + clean.slice(at + cut));
      await loadKubeCredentials(source).catch((error) => {
        expect(error).toBeInstanceOf(ConfigError);
        expect(error.message).not.toContain(SECRET);
      });
    }),
  );
});
