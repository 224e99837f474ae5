import { text } from "node:stream/consumers";
import { inspect } from "node:util";
import { expect, test, vi } from "vitest";
import { runCli } from "../support/cli.ts";
import { scratch } from "../support/scratch.ts";
import { fail, fileWith, PLACED, serve, startRig } from "./rig.ts";

const BROKERED = "token-url = BROKER\ntoken-body = hush-hush";
const FEDERATED = `${PLACED}\ntoken-url = nil`;

/** Default credentials that trade `subject` for a token at a loopback server. */
async function federate(subject: string, mint: () => string) {
  const bodies: string[] = [];
  const { url } = await serve(async (request, response) => {
    bodies.push(await text(request));
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ access_token: mint(), expires_in: 3600, token_type: "Bearer" }));
  });
  const credentials = {
    type: "external_account",
    audience: "test",
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url: url,
    cloud_resource_manager_url: url,
    credential_source: { file: fileWith(subject), format: { type: "json", subject_token_field_name: "jwt" } },
  };
  vi.stubEnv("GOOGLE_APPLICATION_CREDENTIALS", fileWith(JSON.stringify(credentials)));
  return bodies;
}

test("callers share one token of the VM's account", async () => {
  const { gce, get } = await startRig();
  await Promise.all([get(), get()]);
  await get();
  expect(gce.countCalls({ tokenSource: "metadata" })).toBe(3);
  expect(gce.metadata.countCalls({ token: true })).toBe(1);
});

test("a broker gets token-body raw, with the VM's own token", async () => {
  const { gce, get } = await startRig({ conf: BROKERED });
  await get();
  expect(gce.tokenBroker.calls).toMatchObject([{ body: "hush-hush", contentType: undefined, tokenSource: "metadata" }]);
  expect(gce.calls).toMatchObject([{ tokenSource: "broker" }]);
});

test.each([200, 400])("a broker's echo in a %i reaches no error or log", async (status) => {
  const { gce, get, logs } = await startRig({ conf: BROKERED });
  gce.tokenBroker.inject({ fault: { kind: "body", status, body: "bad: hush-hush" } });
  const error = await get().catch((error) => error);
  expect(error.kind).toBe("unauthenticated");
  expect(inspect([error, logs], { depth: 9 })).not.toMatch(/hush|simulated\./);
});

test.for([
  ["the VM's account", ""],
  ["default credentials", FEDERATED],
])("half a token from the metadata server reaches no error, with %s", async ([, conf]) => {
  const { gce, get } = await startRig({ conf });
  vi.stubEnv("HOME", scratch());
  vi.stubEnv("GOOGLE_APPLICATION_CREDENTIALS", undefined);
  gce.metadata.inject({ fault: { kind: "malformedJson" } });
  const error = await get().catch((error) => error);
  expect(error.kind).toBe("unauthenticated");
  expect(inspect(error, { depth: 9 })).not.toContain("simulated.");
});

test("a VM without a service account is told so", async () => {
  const { gce, get } = await startRig();
  gce.metadata.inject({ fault: fail(404) });
  await expect(get()).rejects.toThrow(/this VM has no service account/);
});

test("the built command takes default credentials for nil, and never the VM's token", async () => {
  const { gce, cloudConfig } = await startRig({ conf: FEDERATED });
  const bodies = await federate('{"jwt":"hush-hush"}', () => gce.tokens.mint());
  const result = await runCli(["instances", "zones", "--cloud-config", cloudConfig, "-v", "9"]);
  expect(result, result.stderr).toMatchObject({ code: 0, stdout: "ZONE\nus-central1-a\n" });
  expect(result.stderr).not.toMatch(/hush|simulated\./);
  expect(bodies).toEqual([expect.stringContaining("subject_token=hush-hush")]);
  expect(gce.metadata.calls).toEqual([]);
});

test("default credentials are traded again after a 401", async () => {
  const { gce, get } = await startRig({ conf: FEDERATED });
  const bodies = await federate('{"jwt":"x"}', () => gce.tokens.mint());
  await get();
  gce.tokens.revokeAll();
  await get();
  expect(bodies).toHaveLength(2);
});

test.each(["credentials", "subject token"])("a broken %s file is not quoted", async (which) => {
  const { gce, get } = await startRig({ conf: FEDERATED });
  await federate('{"jwt":hush}', () => gce.tokens.mint());
  if (which === "credentials") vi.stubEnv("GOOGLE_APPLICATION_CREDENTIALS", fileWith('{"private_key":hush}'));
  const error = await get().catch((error) => error);
  expect(error.message).toContain("not valid JSON");
  expect(inspect(error)).not.toContain("hush");
});

test("metadata and the VM's token never go through a proxy", async () => {
  const { gce } = await startRig();
  const { server, url } = await serve((_, response) => response.end());
  let connections = 0;
  server.on("connection", () => connections++);
  const env = { HTTPS_PROXY: url, HTTP_PROXY: url, NO_PROXY: undefined, no_proxy: undefined };
  expect(await runCli(["instances", "zones"], { env })).toMatchObject({ code: 0, stderr: "" });
  expect([connections, gce.metadata.countCalls({ token: true })]).toEqual([0, 1]);
});

test("default credentials are traded through the proxy, as off GCE they must be", async () => {
  const { gce, cloudConfig } = await startRig({ conf: FEDERATED });
  await federate('{"jwt":"x"}', () => gce.tokens.mint());
  const { server, url } = await serve((_, response) => response.end());
  let tunnels = 0;
  server.on("connect", (_, socket) => {
    tunnels++;
    socket.end("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
  });
  const env = { HTTPS_PROXY: url, NO_PROXY: undefined, no_proxy: undefined };
  const { stderr } = await runCli(["instances", "zones", "--cloud-config", cloudConfig], { env });
  expect(stderr).toContain("no access token");
  expect(tunnels).toBeGreaterThan(0);
});
