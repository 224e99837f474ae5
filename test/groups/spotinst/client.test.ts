import { describe, test } from "vitest";
import type { SpotinstFault } from "../../../sandbox/spotinst/simulator.ts";
import { scratch } from "../../support/scratch.ts";
import { startRig } from "./rig.ts";

describe.concurrent("calls to Spotinst", () => {
  test("an error that is not JSON keeps its status", async (t) => {
    const { groups, spotinst, elastigroup } = await startRig("aws", scratch(), t);
    spotinst.inject({ fault: { kind: "htmlNotFound" } });
    await t
      .expect(groups.get(elastigroup.id))
      .rejects.toMatchObject({ status: 404, message: t.expect.stringContaining(": 404 ") });
  });

  test("an error keeps its code, field and request ID, but never the token", async (t) => {
    const { groups, spotinst, elastigroup, env } = await startRig("aws", scratch(), t);
    const errors = [null, { code: "DENIED", field: "auth", message: `no ${env.SPOTINST_TOKEN}` }];
    spotinst.inject({ fault: { kind: "body", status: 403, body: { request: { id: "r-1" }, response: { errors } } } });
    await t.expect(groups.get(elastigroup.id)).rejects.toThrow("403 DENIED: auth: no [redacted] (request r-1). Check");
  });

  test.for<SpotinstFault>([
    { kind: "error", status: 503 },
    { kind: "error", status: 429 },
    { kind: "reset" },
    { kind: "malformedJson" },
    { kind: "body", body: { response: {} } },
  ])("a read is repeated after %j", async (fault, t) => {
    const { groups, spotinst, elastigroup } = await startRig("aws", scratch(), t);
    spotinst.inject({ times: 1, fault });
    t.expect((await groups.get(elastigroup.id)).targetSize).toBe(3);
    t.expect(spotinst.calls).toHaveLength(2);
  });

  test("a read gives up after four attempts", async (t) => {
    const { groups, spotinst, elastigroup } = await startRig("aws", scratch(), t);
    spotinst.inject({ fault: { kind: "body", status: 502, body: "Bad Gateway" } });
    await t.expect(groups.get(elastigroup.id)).rejects.toMatchObject({ status: 502 });
    t.expect(spotinst.calls).toHaveLength(4);
  });

  test.for(["lostWrite", "cutOff", "malformedJson"] as const)(
    "a write that ends in %s has an unknown outcome and is not repeated",
    async (kind, t) => {
      const { groups, spotinst, elastigroup, writes } = await startRig("gcp", scratch(), t);
      spotinst.inject({ match: { method: "PUT" }, times: 1, fault: { kind } });
      await t.expect(groups.grow(await groups.get(elastigroup.id), 1)).rejects.toThrow("outcome is unknown");
      t.expect(writes()).toHaveLength(1);
      t.expect(elastigroup.capacity?.target).toBe(4);
    },
  );

  test("a write that was throttled is sent again", async (t) => {
    const { groups, spotinst, elastigroup } = await startRig("gcp", scratch(), t);
    spotinst.inject({ match: { method: "PUT" }, times: 1, fault: { kind: "error", status: 429 } });
    await groups.grow(await groups.get(elastigroup.id), 1);
    t.expect(elastigroup.capacity?.target).toBe(4);
  });

  test("the caller's signal ends a call", async (t) => {
    const { groups, spotinst } = await startRig("aws", scratch(), t);
    const { reached } = spotinst.hold();
    const abort = new AbortController();
    const listing = groups.list({}, { signal: abort.signal });
    await reached;
    abort.abort(new Error("enough"));
    await t.expect(listing).rejects.toThrow("enough");
  });
});
