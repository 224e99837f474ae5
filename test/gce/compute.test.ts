import { expect, test } from "vitest";
import { fail, signal, startRig } from "./rig.ts";

async function startWriter(...options: Parameters<typeof startRig>) {
  const rig = await startRig(...options);
  const { fingerprint } = rig.gce.project.commonInstanceMetadata;
  const call = {
    method: "POST",
    path: "projects/rig-project/setCommonInstanceMetadata",
    body: { fingerprint, items: [{ key: "k", value: "v" }] },
  } as const;
  return { ...rig, call, write: () => rig.compute.write(call, signal) };
}

test("a get of a VM that does not exist gives undefined", async () => {
  expect(await (await startRig()).get("absent")).toBeUndefined();
});

test.each([{ kind: "shortPages", size: 1 }, { kind: "emptyPages" }] as const)(
  "a masked list is followed to its end through %j",
  async (fault) => {
    const { gce, compute, list } = await startRig();
    for (const name of ["a", "b"]) gce.addVm({ name });
    gce.inject({ fault });
    const expected = [{ name: "a" }, { name: "b" }, { name: "control-plane" }];
    expect(await compute.list(list, { fields: "name" }, signal)).toEqual(expected);
    expect(gce.calls.at(-1)?.query.pageToken).toBeTruthy();
  },
);

test.each([
  { kind: "unreachable" },
  { kind: "unreachable", code: "PARTIAL_SUCCESS" },
  { kind: "body", body: { nextPageToken: "again" } },
  { kind: "body", body: { items: {} } },
] as const)("a list that meets %j fails and never ends short", async (fault) => {
  const { gce, compute, list } = await startRig();
  gce.inject({ fault });
  await expect(compute.list(list, { fields: "name" }, signal)).rejects.toThrow("incomplete");
});

test("a write whose reply is lost is sent again under one request id", async () => {
  const { gce, write } = await startWriter();
  gce.inject({ fault: { kind: "lostWrite" }, times: 1 });
  const { clientOperationId } = await write();
  const ids = gce.calls.filter((call) => call.write).map(({ query }) => query.requestId);
  expect(ids).toEqual([clientOperationId, clientOperationId]);
  expect(clientOperationId).toMatch(/^[-\da-f]{36}$/);
  expect(gce.project.getMetadata()).toEqual({ k: "v" });
});

test("a write is awaited through early and failed waits", async () => {
  const { gce, write } = await startWriter({ latency: { operationMs: 300 } });
  gce.inject({ match: { write: false }, fault: fail(503), times: 5 });
  gce.inject({ fault: { kind: "waitReturnsEarly" }, times: 2 });
  expect((await write()).status).toBe("DONE");
  expect(gce.project.getMetadata()).toEqual({ k: "v" });
});

test("a wait that is never answered is sent again", async () => {
  const { gce, write } = await startWriter({ latency: { operationMs: 100 }, limits: { timeoutMs: 500 } });
  gce.inject({ match: { write: false }, fault: { kind: "hang" }, times: 1 });
  expect((await write()).status).toBe("DONE");
  expect(gce.calls.filter(({ write }) => !write)).toHaveLength(2);
});

test.each([
  ["QUOTA_EXCEEDED", 403, "quota"],
  ["CONDITION_NOT_MET", 412, "staleFingerprint"],
  ["RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", 400, "inUse"],
])("an operation that is DONE with %s is a failure", async (code, status, kind) => {
  const { gce, write } = await startWriter();
  gce.inject({ fault: { kind: "operationFails", code, status } });
  await expect(write()).rejects.toMatchObject({ kind, faults: [{ code }] });
});

test.each([
  ["every reply is a 503", [{ fault: fail(503) }]],
  ["the reply is not an operation", [{ fault: { kind: "body", body: {} } }]],
  ["its operation cannot be read", [{ match: { write: false }, fault: fail(403) }]],
  ["its retry is denied", [{ fault: { kind: "lostWrite" }, times: 1 }, { fault: fail(403) }]],
] as const)("a write's outcome is unknown when %s", async (_, rules) => {
  const { gce, write } = await startWriter({ latency: { operationMs: 100 } });
  for (const rule of rules) gce.inject(rule);
  await expect(write()).rejects.toMatchObject({ kind: "outcomeUnknown" });
});

test("an operation that outlasts its deadline has an unknown outcome", async () => {
  const { compute, call } = await startWriter({ latency: { operationMs: 600_000 } });
  const { body } = await compute.transport.send<object>(call, signal);
  await expect(compute.wait(body, "projects/rig-project", signal, 50)).rejects.toMatchObject({
    kind: "outcomeUnknown",
  });
});
