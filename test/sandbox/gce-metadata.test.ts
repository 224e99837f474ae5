import { expect, test } from "vitest";
import { start } from "./gce-fixture.ts";

const TOKEN = "instance/service-accounts/default/token";

async function startMetadata(...options: Parameters<typeof start>) {
  const rig = await start(...options);
  const ask = (path: string, init?: RequestInit) =>
    fetch(`http://${rig.gce.metadataHost}/computeMetadata/v1/${path}`, {
      headers: { "metadata-flavor": "Google" },
      ...init,
    });
  const read = async (path: string) => (await ask(path)).text();
  return { ...rig, ask, read };
}

test("the metadata server answers for the chosen VM as it is now", async () => {
  const { gce, read, ask } = await startMetadata();
  expect(await read("instance/hostname")).toBe("control-plane.us-central1-a.c.rig-project.internal");
  const networkInterfaces = [
    { name: "nic1", ipv6Address: "fd20::1" },
    { name: "nic0", networkIP: "10.1.2.3" },
  ];
  gce.setSelf(gce.addVm({ name: "a", zone: "us-central1-b", networkInterfaces }));
  gce.updateVm("a", { machineType: "n2-standard-2" });
  expect(await read("instance/zone")).toBe(`projects/${gce.project.number}/zones/us-central1-b`);
  expect(await read("instance/machine-type")).toBe(`projects/${gce.project.number}/machineTypes/n2-standard-2`);
  expect(await read("instance/network-interfaces/")).toBe("0/\n1/\n");
  expect(await read("instance/network-interfaces/0/ip")).toBe("10.1.2.3");
  expect(await read("instance/network-interfaces/1/ipv6s")).toBe("fd20::1\n");
  expect(await read("instance/network-interfaces/0/access-configs/0/external-ip")).toBe("");
  expect((await ask("instance/network-interfaces/2/ip")).status).toBe(404);
});

test("a directory without its slash redirects, keeping the query", async () => {
  const { ask } = await startMetadata();
  const reply = await ask("instance/scheduling?recursive=true");
  expect(reply.redirected).toBe(true);
  expect(await reply.json()).toEqual({ automaticRestart: "TRUE", onHostMaintenance: "MIGRATE", preemptible: "FALSE" });
});

test("a recursive reply has a bare id, camel-case keys and no token", async () => {
  const { gce, read } = await startMetadata({ self: { metadata: { "cluster-name": "demo" } } });
  const text = await read("instance/?recursive=true");
  expect(text).toContain(`"id":${gce.self.id},`);
  expect(text).not.toContain("token");
  expect(JSON.parse(text)).toMatchObject({
    attributes: { "cluster-name": "demo" },
    networkInterfaces: [{ accessConfigs: [{ externalIp: gce.self.externalIp }], ipAliases: [] }],
  });
});

test("requests need Metadata-Flavor and must not be forwarded", async () => {
  const { ask } = await startMetadata();
  const bare = await ask("instance/id", { headers: {} });
  expect([bare.status, bare.headers.get("metadata-flavor")]).toEqual([403, "Google"]);
  const headers = { "metadata-flavor": "Google", "x-forwarded-for": "10.0.0.1" };
  expect((await ask("instance/id", { headers })).status).toBe(403);
});

test("a wait ends when the value changes, or at once for another etag", async () => {
  const { gce, read } = await startMetadata();
  expect(await read("instance/preempted?wait_for_change=true&last_etag=0")).toBe("FALSE");
  expect(await read("instance/preempted?wait_for_change=true&timeout_sec=0")).toBe("FALSE");
  const waiting = read("instance/preempted?wait_for_change=true");
  await expect.poll(() => gce.metadata.calls.length, { interval: 5 }).toBe(3);
  gce.metadata.override("instance/preempted", "TRUE");
  expect(await waiting).toBe("TRUE");
});

test("the token is cached until five minutes remain", async () => {
  let now = 0;
  const { read } = await startMetadata({ now: () => now });
  const first = JSON.parse(await read(TOKEN));
  now = 3_290_000;
  expect(JSON.parse(await read(TOKEN))).toEqual({ ...first, expires_in: 310 });
  now = 3_310_000;
  expect(JSON.parse(await read(TOKEN)).access_token).not.toBe(first.access_token);
});

test("the metadata server has its own faults and log", async () => {
  const { gce, ask } = await startMetadata();
  gce.metadata.inject({ match: { token: true }, fault: { kind: "error", status: 503 } });
  expect([(await ask("instance/id")).status, (await ask(TOKEN)).status]).toEqual([200, 503]);
  expect(gce.metadata.calls.map((call) => call.path)).toEqual(["instance/id", TOKEN]);
  expect(gce.calls).toEqual([]);
});

test("the broker trades the VM's token, and no other, for one that Compute accepts", async () => {
  const { gce, read, send } = await startMetadata();
  const bearer = (token: string) => ({ headers: { authorization: `Bearer ${token}` } });
  const trade = (token: string) => fetch(gce.tokenBroker.url, { method: "POST", body: "raw", ...bearer(token) });
  expect((await trade(gce.tokens.mint())).status).toBe(401);
  const reply: any = await (await trade(JSON.parse(await read(TOKEN)).access_token)).json();
  expect(Date.parse(reply.expireTime)).toBeGreaterThan(Date.now());
  expect((await send("zones", {}, bearer(reply.accessToken))).status).toBe(200);
  expect([gce.calls[0]?.tokenSource, gce.tokenBroker.calls[1]?.body]).toEqual(["broker", "raw"]);
});
