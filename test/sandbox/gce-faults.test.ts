import { expect, test } from "vitest";
import { failure, INSTANCES, names, start } from "./gce-fixture.ts";

const SELF = `${INSTANCES}/control-plane`;

test("an unknown, expired or revoked token gets 401", async () => {
  let now = 0;
  const { gce, send } = await start({ now: () => now });
  const status = async (token: string) =>
    (await send(SELF, {}, { headers: { authorization: `Bearer ${token}` } })).status;
  const [brief, lasting] = [gce.tokens.mint(1000), gce.tokens.mint()];
  expect([await status("made-up"), await status(brief)]).toEqual([401, 200]);
  now = 1000;
  expect([await status(brief), await status(lasting)]).toEqual([401, 200]);
  gce.tokens.revokeAll();
  expect(await status(lasting)).toBe(401);
});

test("get and list are separate permissions", async () => {
  const { gce, get } = await start({ project: { permissions: ["compute.instances.get"] } });
  expect((await get(SELF)).name).toBe("control-plane");
  expect((await get(INSTANCES)).error.message).toBe(
    "Required 'compute.instances.list' permission for 'projects/rig-project'",
  );
  const restore = gce.project.deny("compute.instances.get");
  expect(failure(await get(SELF))).toBe("403 forbidden");
  restore();
  expect((await get(SELF)).name).toBe("control-plane");
});

test("a region's zones share a quota that returns on the clock minute", async () => {
  let now = 59_000;
  const { get, send } = await start({ now: () => now, quotas: { readsPerRegion: 2 } });
  await get(SELF);
  await get("zones/us-central1-b/instances");
  const refused = await get(SELF);
  expect(failure(refused)).toBe("403 rateLimitExceeded");
  expect(refused.error.details[0].reason).toBe("RATE_LIMIT_EXCEEDED");
  expect((await send("zones/europe-west1-b/instances")).status).toBe(200);
  now = 60_000;
  expect((await send(SELF)).status).toBe(200);
});

test("filtering out more than 10,000 VMs draws on the overhead quota", async () => {
  const { gce, send } = await start({ now: () => 0, quotas: { filteredListOverhead: 1 } });
  const status = async () => (await send(INSTANCES, { filter: "name eq control.*" })).status;
  for (let index = 0; index < 10_000; index++) gce.addVm({ name: `other-${index}` });
  expect([await status(), await status()]).toEqual([200, 200]);
  gce.addVm({ name: "one-more" });
  expect([await status(), await status()]).toEqual([200, 403]);
});

test("faults are met in order, only by matching calls, and are logged", async () => {
  const { gce, get } = await start();
  const match = { method: "instances.get", name: ["control-plane", "x"] };
  gce.inject({ match, times: 1, fault: { kind: "error", status: 503 } });
  gce.inject({ match, times: 1, fault: { kind: "error", status: 403, reason: "rateLimitExceeded" } });
  gce.inject({ match, times: 1, fault: { kind: "error", status: 403 } });
  const remove = gce.inject({ match, fault: { kind: "projectNotFound" } });
  await get(INSTANCES);
  expect(failure(await get(SELF))).toBe("503 backendError");
  expect(failure(await get(SELF))).toBe("403 rateLimitExceeded");
  expect((await get(SELF)).error.message).toContain("Required 'compute.instances.get'");
  expect((await get(SELF)).error.message).toBe("The resource 'projects/rig-project' was not found");
  remove();
  await get(SELF);
  expect(gce.calls.map((call) => call.status)).toEqual([200, 503, 403, 403, 404, 200]);
  expect(gce.calls[1]).toMatchObject({ zone: "us-central1-a", project: "rig-project", write: false, fault: "error" });
});

test.each([
  ["reset", "fetch failed"],
  ["cutOff", "terminated"],
  ["malformedJson", "JSON"],
  ["htmlNotFound", "JSON"],
] as const)("a reply spoilt by %s cannot be read", async (kind, message) => {
  const { gce, get } = await start();
  gce.inject({ fault: { kind } });
  await expect(get(SELF, {}, { headers: { "accept-encoding": "identity" } })).rejects.toThrow(message);
});

test("any body can be sent as a 200", async () => {
  const { gce, send } = await start();
  gce.inject({ fault: { kind: "body", body: { surprise: 1 } } });
  const reply = await send(SELF);
  expect([reply.status, await reply.json()]).toEqual([200, { surprise: 1 }]);
});

test("hung, delayed and slow calls stay unanswered while others pass, and do not block closing", async () => {
  const { gce, get } = await start({ latency: { listMs: 600_000 } });
  gce.inject({ match: { name: "hung" }, fault: { kind: "hang" } });
  gce.inject({ match: { name: "late" }, fault: { kind: "delay", ms: 600_000 } });
  const stuck = Promise.allSettled([get(`${INSTANCES}/hung`), get(`${INSTANCES}/late`), get(INSTANCES)]);
  await expect.poll(() => gce.calls.length, { interval: 5 }).toBe(3);
  await get(SELF);
  await gce.close();
  expect((await stuck).map(({ status }) => status)).toEqual(["rejected", "rejected", "rejected"]);
});

test("a list can omit a VM or be stale while get is right", async () => {
  const { gce, get } = await start();
  gce.inject({ times: 1, fault: { kind: "omit", names: ["control-plane"] } });
  gce.inject({ times: 1, fault: { kind: "staleList" } });
  gce.addVm({ name: "new" });
  expect((await get(`${INSTANCES}/new`)).name).toBe("new");
  expect(names(await get(INSTANCES))).toEqual(["new"]);
  expect(names(await get(INSTANCES))).toEqual(["control-plane"]);
  expect(names(await get(INSTANCES))).toEqual(["control-plane", "new"]);
});

test("short and empty pages carry a token", async () => {
  const { gce, pages } = await start();
  gce.addVm({ name: "new" });
  const remove = gce.inject({ fault: { kind: "shortPages", size: 1 } });
  expect((await pages(INSTANCES)).map(names)).toEqual([["control-plane"], ["new"]]);
  remove();
  gce.inject({ fault: { kind: "emptyPages" } });
  expect((await pages(INSTANCES, { maxResults: "1" })).map(names)).toEqual([[], ["control-plane"], [], ["new"]]);
});

test("an unreachable zone is a warning, or fails an aggregated list that wants everything", async () => {
  const { gce, get } = await start();
  gce.addVm({ name: "b", zone: "us-central1-b" });
  gce.inject({ fault: { kind: "unreachable", zones: ["us-central1-a"] } });
  const zonal = await get(INSTANCES);
  expect([zonal.items, zonal.warning.code]).toEqual([undefined, "UNREACHABLE"]);
  expect(failure(await get("aggregated/instances"))).toBe("503 backendError");
  expect(await get("aggregated/instances", { returnPartialSuccess: "true" })).toMatchObject({
    unreachables: ["zones/us-central1-a"],
    items: { "zones/us-central1-b": { instances: [{ name: "b" }] } },
  });
});

test.each([
  ["request", 404],
  ["reply", 200],
] as const)("a VM deleted while a get is held at its %s gives %i", async (at, status) => {
  const { gce, send } = await start();
  const held = gce.hold({ at, match: { method: "instances.get" } });
  const reply = send(SELF);
  await held.reached;
  gce.deleteVm("control-plane");
  held.release();
  expect((await reply).status).toBe(status);
});
