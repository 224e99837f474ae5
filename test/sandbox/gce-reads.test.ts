import fc from "fast-check";
import { expect, test } from "vitest";
import { parseMask, renderMasked } from "../../sandbox/gce/api/field-mask.ts";
import { failure, INSTANCES, names, start } from "./gce-fixture.ts";

test("a VM has the API's shape, an id that a number cannot hold, and its own addresses", async () => {
  const { gce, get } = await start();
  const vm = gce.addVm({ name: "a", paddingBytes: 10_000, metadata: { role: "node" } });
  const body = await get(`${INSTANCES}/a`);
  expect(body).toMatchObject({
    kind: "compute#instance",
    status: "RUNNING",
    machineType:
      "https://www.googleapis.com/compute/v1/projects/rig-project/zones/us-central1-a/machineTypes/e2-standard-4",
    networkInterfaces: [{ name: "nic0", networkIP: "10.128.0.3", accessConfigs: [{ natIP: "198.18.0.2" }] }],
  });
  expect(gce.self).toMatchObject({ internalIp: "10.128.0.2", externalIp: "198.18.0.1" });
  expect(body.id).toBe(vm.id);
  expect(BigInt(Number(vm.id))).not.toBe(BigInt(vm.id));
  expect(body.metadata.items.map((item: any) => item.value.length)).toEqual([4, 10_000]);
  expect(body).not.toHaveProperty("hostname");
});

test("stopping releases an ephemeral IP, recreating changes the id, and subscribers hear of it", async () => {
  const { gce, get } = await start();
  const seen: string[] = [];
  gce.onVmChange(({ type, vm }) => seen.push(`${type} ${vm.status}`));
  const first = gce.addVm({ name: "a" });
  gce.stopVm("a");
  const [nic] = (await get(`${INSTANCES}/a`)).networkInterfaces;
  expect(nic.networkIP).toBe(first.internalIp);
  expect(nic.accessConfigs[0]).not.toHaveProperty("natIP");
  expect(gce.startVm("a")).toMatchObject({ id: first.id, externalIp: "198.18.0.3" });
  expect(gce.recreateVm(first, { status: "STAGING" }).id).not.toBe(first.id);
  expect(seen).toEqual(["added RUNNING", "updated TERMINATED", "updated RUNNING", "deleted RUNNING", "added STAGING"]);
  const fixed = gce.addVm({ name: "b", staticExternalIp: true });
  expect(gce.stopVm(fixed).externalIp).toBe(fixed.externalIp);
});

test("a name in two zones must be given with its zone", async () => {
  const { gce } = await start();
  gce.addVm({ name: "twin" });
  const second = gce.addVm({ name: "twin", zone: "us-central1-b" });
  expect(() => gce.deleteVm("twin")).toThrow("several zones");
  gce.deleteVm(second);
  expect(gce.getVm("twin")?.zone).toBe("us-central1-a");
});

test("only the text tells a missing VM from a missing project", async () => {
  const { get } = await start();
  expect((await get(`${INSTANCES}/gone`)).error).toMatchObject({
    code: 404,
    message: "The resource 'projects/rig-project/zones/us-central1-a/instances/gone' was not found",
  });
  expect((await get(`/other/${INSTANCES}/gone`)).error).toMatchObject({
    code: 404,
    message: "The resource 'projects/other' was not found",
  });
  expect(failure(await get("zones/us-central1-z/instances"))).toBe("400 invalid");
  expect(failure(await get(`${INSTANCES}/node.example`))).toBe("400 invalid");
});

test("a domain-scoped project answers to its id, escaped or not, and to its number", async () => {
  const { gce, get } = await start();
  gce.addProject({ id: "example.com:proj", number: "42", dns: "global" });
  for (const address of ["example.com:proj", "example.com%3Aproj", "42"]) {
    expect((await get(`/${address}`)).name).toBe("example.com:proj");
  }
  expect(gce.addVm({ name: "a", project: "42" }).hostname).toBe("a.c.proj.example.com.internal");
});

test("zones, regions, networks and subnetworks refer to each other", async () => {
  const { gce, get } = await start();
  gce.project.addZone("us-central1-ai1a");
  expect(names(await get("zones", { filter: "region eq .*/regions/us-central1" }))).toEqual(gce.zones);
  expect(gce.zones).toEqual(["us-central1-a", "us-central1-ai1a", "us-central1-b", "us-central1-c"]);
  expect((await get("regions/us-central1")).zones).toContain((await get("zones/us-central1-b")).selfLink);
  const subnetwork = await get("regions/us-central1/subnetworks/subnet");
  expect((await get("global/networks/net")).subnetworks).toContain(subnetwork.selfLink);
});

test("pages hold every VM once and in name order, whatever their size", async () => {
  const { gce, pages } = await start();
  const nameSets = fc.uniqueArray(fc.stringMatching(/^[a-c][a-c0-9]{0,3}$/), { maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(nameSets, fc.integer({ min: 1, max: 5 }), async (wanted, size) => {
      for (const vm of gce.listVms()) gce.deleteVm(vm);
      const vms = wanted.map((name, index) => gce.addVm({ name, zone: gce.zones[index % 2] }));
      const inZone = (zone: string) =>
        vms
          .filter((vm) => vm.zone === zone)
          .map((vm) => vm.name)
          .sort();
      const query = { maxResults: String(size) };
      expect((await pages(INSTANCES, query)).flatMap(names)).toEqual(inZone("us-central1-a"));
      const aggregated = await pages("aggregated/instances", query);
      expect(aggregated).toHaveLength(Math.ceil(wanted.length / size) || 1);
      const scopes = aggregated.flatMap((page) => Object.values<any>(page.items));
      expect(scopes.flatMap((scope) => names({ items: scope.instances }))).toEqual(gce.zones.flatMap(inZone));
    }),
    { numRuns: 15 },
  );
});

test("a page token must be escaped, and a mask that does not name it drops it", async () => {
  const { gce, get, authorization } = await start();
  for (let index = 0; index < 500; index++) gce.addVm({ name: `node-${index}` });
  expect(Object.keys(await get(INSTANCES, { fields: "items(name)" }))).toEqual(["items"]);
  const { nextPageToken } = await get(INSTANCES, { fields: "nextPageToken" });
  expect(nextPageToken).toMatch(/=$/);
  expect(names(await get(INSTANCES, { pageToken: nextPageToken }))).toEqual(["node-99"]);
  const unescaped = `${gce.apiEndpoint}projects/rig-project/${INSTANCES}?pageToken=${nextPageToken}`;
  expect((await fetch(unescaped, { headers: { authorization } })).status).toBe(400);
});

test("empty lists have no items, and empty scopes have a warning", async () => {
  const { get } = await start();
  expect(await get("zones/us-central1-b/instances")).not.toHaveProperty("items");
  expect(await get("zones/us-central1-b/instances", { fields: "items/name" })).toEqual({});
  expect((await get("aggregated/instances")).items["zones/us-central1-b"].warning.code).toBe("NO_RESULTS_ON_PAGE");
  expect(await get("aggregated/instances", { fields: "items/*/instances(name),nextPageToken" })).toEqual({
    items: { "zones/us-central1-a": { instances: [{ name: "control-plane" }] } },
  });
});

test("a masked reply follows a change to the VM", async () => {
  const { gce, get } = await start();
  const query = { fields: "status,networkInterfaces/name,networkInterfaces(networkIP)" };
  const networkInterfaces = [{ name: "nic0", networkIP: gce.self.internalIp }];
  expect(await get(`${INSTANCES}/control-plane`, query)).toEqual({ status: "RUNNING", networkInterfaces });
  gce.stopVm(gce.self);
  expect(await get(`${INSTANCES}/control-plane`, query)).toEqual({ status: "TERMINATED", networkInterfaces });
});

test("a mask selects exactly the keys that it names", () => {
  const key = fc.constantFrom("a", "b", "c", "d");
  fc.assert(
    fc.property(fc.dictionary(key, fc.jsonValue()), fc.array(key, { minLength: 1 }), (value, keys) => {
      const wanted = Object.entries(value).filter(([name]) => keys.includes(name as "a"));
      expect(renderMasked(value, parseMask(keys.join(",")))).toBe(JSON.stringify(Object.fromEntries(wanted)));
    }),
  );
});

test.each(["items(name", "items()", "items,,id", "items/nmae", "unreachables", "items.name"])(
  "the selector %s is refused on a zonal list",
  async (fields) => {
    const { get } = await start();
    expect((await get(INSTANCES, { fields })).error).toMatchObject({
      code: 400,
      message: expect.stringContaining("Invalid field selection"),
    });
  },
);

test.each([
  ["name eq web.*", ["web-1", "web-2"]],
  ["name eq web", []],
  ["name ne 'web-.'", ["db"]],
  ["(name eq (db|web-2)) (status eq RUNNING)", ["db"]],
  ['name = "db"', ["db"]],
  ["labels.tier:*", ["web-1"]],
  ["scheduling.automaticRestart = true AND name > db", ["web-1", "web-2"]],
  ["(status = RUNNING) (name = db) OR (name = web-2)", ["db"]],
])("the filter %s gives %j", async (filter, wanted) => {
  const { gce, get } = await start({ self: { name: "db" } });
  gce.addVm({ name: "web-1", labels: { tier: "front" } });
  gce.addVm({ name: "web-2", status: "TERMINATED" });
  const page = await get(INSTANCES, { filter });
  expect(page.error).toBeUndefined();
  expect(names(page)).toEqual(wanted);
});

test.each([
  "name eq a AND status eq b",
  "name ~ x",
  "name eq *x*",
  "name eq (?!a).*",
  "(name eq a) (status = b)",
  "tags.items = a",
  "nmae = a",
  `name eq ${"a|".repeat(2100)}a`,
])("bad filter %# is refused", async (filter) => {
  const { get } = await start();
  expect((await get(INSTANCES, { filter })).error.message).toMatch(/Invalid list filter expression\.$/);
});

test("a list can put the newest first, but not with a filter", async () => {
  const { gce, get, pages } = await start();
  const started = Date.now();
  await expect.poll(Date.now, { interval: 2 }).toBeGreaterThan(started);
  gce.addVm({ name: "younger" });
  const orderBy = "creationTimestamp desc";
  expect((await pages(INSTANCES, { orderBy, maxResults: "1" })).flatMap(names)).toEqual(["younger", "control-plane"]);
  expect(failure(await get(INSTANCES, { orderBy, filter: "name eq .*" }))).toBe("400 invalid");
});

test("gzip needs both the Accept-Encoding and the User-Agent", async () => {
  const { send } = await start();
  const encoding = async (accept: string, agent: string) => {
    const reply = await send(INSTANCES, {}, { headers: { "accept-encoding": accept, "user-agent": agent } });
    expect(names(await reply.json())).toEqual(["control-plane"]);
    return reply.headers.get("content-encoding");
  };
  expect(await encoding("gzip", "client (gzip)")).toBe("gzip");
  expect(await encoding("gzip", "client")).toBeNull();
  expect(await encoding("identity", "client (gzip)")).toBeNull();
});

test("what is not implemented is refused and recorded", async () => {
  const { gce, send } = await start();
  expect((await send(INSTANCES, { alt: "json", prettyPrint: "false" })).status).toBe(200);
  expect(gce.rejected).toEqual([]);
  expect((await send("global/snapshots")).status).toBe(501);
  expect((await send("zones", {}, { method: "DELETE" })).status).toBe(501);
  expect((await send(INSTANCES, { pageSize: "5" })).status).toBe(400);
  expect((await send(INSTANCES, { maxResults: "501" })).status).toBe(400);
  const malformed = await send("zones//instances/a");
  expect([malformed.status, malformed.headers.get("content-type")]).toEqual([404, "text/html; charset=UTF-8"]);
  expect(gce.rejected).toHaveLength(5);
});
