import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { failure, start, ZONE } from "./gce-fixture.ts";

const SET = "setCommonInstanceMetadata";

async function startWriter(...options: Parameters<typeof start>) {
  const rig = await start(...options);
  const change = (value: string) => ({
    fingerprint: rig.gce.project.commonInstanceMetadata.fingerprint,
    items: [{ key: "k", value }],
  });
  const wait = (operation: any) => rig.post(`global/operations/${operation.name}/wait`);
  return { ...rig, change, wait };
}

test("a write replaces all project metadata, and its fingerprint works once", async () => {
  const { gce, post, change, wait } = await startWriter({ project: { metadata: { old: "x" } } });
  const body = change("1");
  const operation = await post(SET, body);
  expect(operation.status).toBe("RUNNING");
  expect(await wait(operation)).toMatchObject({ status: "DONE", progress: 100 });
  expect(gce.project.getMetadata()).toEqual({ k: "1" });
  expect((await post(SET, body)).error.errors[0]).toMatchObject({ reason: "conditionNotMet", location: "If-Match" });
  expect(failure(await post(SET, { ...change("2"), items: [{ key: "a b" }] }))).toBe("400 invalid");
  expect(gce.countCalls({ write: true, status: 200 })).toBe(1);
});

test("a writer that loses a race fails inside its operation", async () => {
  const { gce, post, change, wait } = await startWriter({ latency: { operationMs: 20 } });
  gce.before({ at: "reply", match: { write: true }, run: () => gce.project.setMetadata({ k: "rival" }) });
  expect(await wait(await post(SET, change("mine")))).toMatchObject({
    status: "DONE",
    httpErrorStatusCode: 412,
    error: { errors: [{ code: "CONDITION_NOT_MET" }] },
  });
  expect(gce.project.getMetadata()).toEqual({ k: "rival" });
});

test("a write that reports failure has happened, and its request id finds it again", async () => {
  const { gce, post, change, wait } = await startWriter();
  gce.inject({ fault: { kind: "lostWrite" }, times: 1 });
  const [body, requestId] = [change("1"), randomUUID()];
  expect(failure(await post(SET, body, { requestId }))).toBe("503 backendError");
  expect(gce.project.getMetadata()).toEqual({ k: "1" });
  const done = await wait(await post(SET, body, { requestId }));
  expect(done.clientOperationId).toBe(requestId);
  expect(done.error).toBeUndefined();
  expect(failure(await post(SET, change("2"), { requestId: "00000000-0000-0000-0000-000000000000" }))).toBe(
    "400 invalid",
  );
});

test("an operation made to fail changes nothing", async () => {
  const { gce, post, change, wait } = await startWriter();
  gce.inject({ fault: { kind: "operationFails", code: "QUOTA_EXCEEDED", status: 403 } });
  expect(await wait(await post(SET, change("1")))).toMatchObject({
    httpErrorMessage: "FORBIDDEN",
    error: { errors: [{ code: "QUOTA_EXCEEDED" }] },
  });
  expect(gce.project.getMetadata()).toEqual({});
});

test("a wait can return unfinished, at once or after its longest time", async () => {
  const { gce, post, change, wait } = await startWriter({ latency: { operationMs: 600_000 } });
  const operation = await post(SET, change("1"));
  gce.inject({ fault: { kind: "waitReturnsEarly" }, times: 1 });
  expect((await wait(operation)).status).toBe("RUNNING");
  gce.setLatency({ longestWaitMs: 5 });
  expect((await wait(operation)).status).toBe("RUNNING");
  expect(gce.project.getMetadata()).toEqual({});
});

test.each([
  ["zone", "zones/{zone}", ZONE],
  ["region", "regions/{region}", "regions/us-central1"],
])("an added route in a %s gets operations of that scope", async (field, pattern, scope) => {
  const { gce, get, post } = await start();
  const applied: string[] = [];
  gce.addRoutes([
    {
      kind: "write",
      method: "widgets.poke",
      verb: "POST",
      path: `${pattern}/widgets/{name}/poke`,
      permissions: [],
      handle: ({ name }) => ({ operationType: "poke", targetLink: name, apply: () => void applied.push(name) }),
    },
  ]);
  const operation = await post(`${scope}/widgets/w/poke`);
  expect(operation[field]).toBe(gce.project.link(scope));
  expect((await post(`${scope}/operations/${operation.name}/wait`)).status).toBe("DONE");
  expect((await get(`${scope}/operations/${operation.name}`)).status).toBe("DONE");
  expect(failure(await get(`global/operations/${operation.name}`))).toBe("404 notFound");
  expect(applied).toEqual(["w"]);
});
