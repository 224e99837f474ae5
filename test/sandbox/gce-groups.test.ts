import { describe, expect, test } from "vitest";
import { eventually } from "../support/eventually.ts";
import { failure, start, ZONE } from "./gce-fixture.ts";

const REGION = "regions/us-central1";
const template = (name) => `global/instanceTemplates/${name}`;

async function withGroup(scope, fields = {}) {
  const api = await start();
  const { gce, get, post } = api;
  const metadata = { items: [{ key: "role", value: "node" }] };
  gce.groups.addTemplate({ name: "v1", properties: { machineType: "e2-medium", metadata } });
  gce.groups.addTemplate({ name: "v2" });
  const path = `${scope}/instanceGroupManagers/web`;
  /** The failure of the request or of its operation, or else "ok". */
  async function write(tail, body?, query = {}, method = "POST") {
    const reply = await get(tail, query, { method, body: JSON.stringify(body ?? {}) });
    if (reply.kind !== "compute#operation") return failure(reply);
    return (await post(`${scope}/operations/${reply.name}/wait`)).error?.errors[0].code ?? "ok";
  }
  const group = { name: "web", instanceTemplate: template("v1"), targetSize: 3, ...fields };
  expect(await write(`${scope}/instanceGroupManagers`, group)).toBe("ok");
  const members = async () => (await post(`${path}/listManagedInstances`)).managedInstances ?? [];
  return { ...api, path, write, members };
}

describe.each([ZONE, REGION])("a group in %s", (scope) => {
  test("makes VMs from its template, spreads them over its zones, and takes them with it", async () => {
    const { gce, get, path, write, members } = await withGroup(scope);
    const vms = (await members()).map(({ name }) => gce.getVm(name)!);
    expect(new Set(vms.map(({ zone }) => zone)).size).toBe(scope === ZONE ? 1 : 3);
    expect(vms[0]).toMatchObject({ name: expect.stringMatching(/^web-\w{4}$/), machineType: "e2-medium" });
    expect(vms[0]!.instance.metadata.items).toEqual([
      { key: "role", value: "node" },
      { key: "instance-template", value: `projects/${gce.project.number}/${template("v1")}` },
      { key: "created-by", value: `projects/${gce.project.number}/${path}` },
    ]);
    const { items } = await get("aggregated/instanceGroupManagers", { includeAllScopes: "True" });
    expect(items[scope].instanceGroupManagers).toMatchObject([{ targetSize: 3, status: { isStable: true } }]);

    expect(await write(path, {}, {}, "DELETE")).toBe("ok");
    expect(failure(await get(path))).toBe("404 notFound");
    expect(gce.listVms().map(({ name }) => name)).toEqual(["control-plane"]);
  });

  test("shows members that are still coming or going", async () => {
    const updatePolicy = scope === REGION ? { instanceRedistributionType: "NONE" } : {};
    const { gce, get, path, write, members } = await withGroup(scope, { updatePolicy });
    const [first] = await members();
    gce.groups.setDelay(600_000);
    await write(`${path}/createInstances`, { instances: [{ name: "zed" }] });
    await write(`${path}/deleteInstances`, { instances: [first.instance] });
    expect(await get(path)).toMatchObject({
      targetSize: 3,
      currentActions: { none: 2, creating: 1, deleting: 1 },
      status: { isStable: false },
    });
    const states = (await members()).map((member) => `${member.currentAction} ${member.instanceStatus}`);
    expect(states).toEqual(["DELETING STOPPING", "NONE RUNNING", "NONE RUNNING", "CREATING STAGING"]);
  });

  test("recreates a member under its name, with a new id and the current template", async () => {
    const { gce, path, write, members } = await withGroup(scope);
    gce.groups.setDelay(5);
    await write(`${path}/setInstanceTemplate`, { instanceTemplate: template("v2") });
    const [before] = await members();
    await write(`${path}/recreateInstances`, { instances: [before.instance] });
    await eventually(() => expect(gce.groups.get("web")!.status.isStable).toBe(true));
    const after = await members();
    expect(after[0]).toMatchObject({ name: before.name, instanceStatus: "RUNNING" });
    expect(after[0].id).not.toBe(before.id);
    expect(after.map(({ version }) => version.instanceTemplate.slice(-2))).toEqual(["v2", "v1", "v1"]);
  });

  test("tolerates strangers only when asked, and a foreign zone never", async () => {
    const { gce, path, write, members } = await withGroup(scope);
    const [first, second] = await members();
    const instances = [first.instance, `${ZONE}/instances/control-plane`];
    const skip = { skipInstancesOnValidationError: true };
    const remove = (body) => write(`${path}/deleteInstances`, body);
    expect(await remove({ instances })).toBe("MEMBER_NOT_FOUND");
    expect(await remove({ ...skip, instances: [first.instance, "zones/europe-west1-b/instances/x"] })).toBe("INVALID");
    expect(await members()).toHaveLength(3);
    expect(await remove({ ...skip, instances })).toBe("ok");
    expect(await write(`${path}/abandonInstances`, { instances: [second.instance] })).toBe("ok");
    expect(gce.groups.get("web")!.targetSize).toBe(1);
    expect([first.name, second.name, "control-plane"].map((name) => !!gce.getVm(name))).toEqual([false, true, true]);
  });

  test("merges a patch, refuses a stale fingerprint, and pages only when set to", async () => {
    const { get, post, path, write } = await withGroup(scope);
    const page = () => post(`${path}/listManagedInstances`, {}, { maxResults: "2" });
    expect((await page()).managedInstances).toHaveLength(3);
    const { fingerprint } = await get(path);
    const patch = { fingerprint, listManagedInstancesResults: "PAGINATED", updatePolicy: { minimalAction: "RESTART" } };
    expect(await write(path, patch, {}, "PATCH")).toBe("ok");
    expect(await write(path, patch, {}, "PATCH")).toBe("412 conditionNotMet");
    expect(await write(`${path}/setTargetPools`, { targetPools: [`${REGION}/targetPools/lb`] })).toBe("ok");
    expect(await get(path)).toMatchObject({
      updatePolicy: { type: "OPPORTUNISTIC", minimalAction: "RESTART" },
      targetPools: [expect.stringMatching(/^https:.*\/lb$/)],
    });
    expect(await page()).toEqual({
      managedInstances: [expect.anything(), expect.anything()],
      nextPageToken: expect.any(String),
    });
  });
});

test("a stock-out shows on members rather than the operation, and they are created once it ends", async () => {
  const { gce, path, write, members } = await withGroup(ZONE, { targetSize: 0 });
  const errors = [{ code: "ZONE_RESOURCE_POOL_EXHAUSTED", message: "None left." }];
  gce.groups.failCreation("web", errors);
  expect(await write(`${path}/resize`, {}, { size: "1" })).toBe("ok");
  const [member] = await members();
  expect(member).toMatchObject({ currentAction: "CREATING", lastAttempt: { errors: { errors } } });
  expect(member).not.toHaveProperty("id");
  gce.groups.failCreation("web", undefined);
  expect(await members()).toMatchObject([{ name: member.name, currentAction: "NONE", instanceStatus: "RUNNING" }]);
  expect(await write(`${path}/resize`, {}, { size: "1001" })).toBe("400 invalid");
});

test("a group repairs a VM that is deleted from outside", async () => {
  const { gce, members } = await withGroup(ZONE);
  const [{ name, id }] = await members();
  gce.deleteVm(name);
  await eventually(() => expect(gce.getVm(name)?.status).toBe("RUNNING"));
  expect(gce.getVm(name)!.id).not.toBe(id);
});

test("a canary version gets its share, and a proactive group replaces outdated members", async () => {
  const versions = [
    { instanceTemplate: template("v1") },
    { instanceTemplate: template("v2"), targetSize: { fixed: 1 } },
  ];
  const { gce, members } = await withGroup(ZONE, { versions, updatePolicy: { type: "PROACTIVE" } });
  const templates = async () => (await members()).map(({ version }) => version.instanceTemplate.slice(-2)).toSorted();
  expect(await templates()).toEqual(["v1", "v1", "v2"]);
  gce.groups.setTemplate("web", "v2");
  expect(await templates()).toEqual(["v2", "v2", "v2"]);
});

test("a group that moves, updates or scales its VMs by itself takes no names", async () => {
  const { gce, write } = await withGroup(REGION);
  gce.groups.addGroup({ name: "proactive", template: "v1", size: 0, updatePolicy: { type: "PROACTIVE" } });
  gce.groups.addGroup({ name: "scaled", template: "v1", size: 0, status: { autoscaler: "autoscalers/scaled" } });
  for (const [scope, name] of [
    [REGION, "web"],
    [ZONE, "proactive"],
    [ZONE, "scaled"],
  ]) {
    const path = `${scope}/instanceGroupManagers/${name}/createInstances`;
    expect(await write(path, { instances: [{ name: "zed" }] })).toBe("400 invalidUsage");
  }
});

test("each part of a batch is answered as a call of its own", async () => {
  const { gce, authorization } = await withGroup(ZONE);
  const part = (name) =>
    `--b\nContent-Type: application/http\nContent-ID: <${name}>\n\nGET /compute/v1/projects/${gce.project.id}/${ZONE}/instanceGroups/${name} HTTP/1.1\n\n\n`;
  const reply = await fetch(new URL("/batch/compute/v1", gce.apiEndpoint), {
    method: "POST",
    headers: { authorization, "content-type": 'multipart/mixed; boundary="b"' },
    body: `${part("web")}${part("other")}--b--\n`,
  });
  expect(await reply.text()).toMatch(/<response-web>\s+HTTP\/1.1 200.*"size": 3.*<response-other>\s+HTTP\/1.1 404/s);
});

test.each([
  [ZONE, 0, 0, "400 invalid"],
  [ZONE, 0, 1, "ok"],
  [REGION, 0, 0, "400 invalid"],
  [REGION, 0, 2, "400 invalid"],
  [REGION, 1, 3, "400 invalid"],
  [REGION, 3, 0, "ok"],
])("in %s, a surge of %i with %i unavailable is %s", async (scope, surge, unavailable, outcome) => {
  const { path, write } = await withGroup(scope);
  const updatePolicy = { maxSurge: { fixed: surge }, maxUnavailable: { fixed: unavailable } };
  const other = { name: "other", instanceTemplate: template("v1"), targetSize: 0, updatePolicy };
  expect(await write(`${scope}/instanceGroupManagers`, other)).toBe(outcome);
  expect(await write(path, { updatePolicy }, {}, "PATCH")).toBe(outcome);
});

test("a write that takes a body is refused without one", async () => {
  const { get, path } = await withGroup(ZONE);
  expect(failure(await get(`${path}/setTargetPools`, {}, { method: "POST" }))).toBe("400 required");
  expect(failure(await get(path, {}, { method: "PATCH" }))).toBe("400 required");
  expect(await get(`${path}/resize`, { size: "1" }, { method: "POST" })).toMatchObject({ kind: "compute#operation" });
});

test("a template takes the rights to create its VMs, and a deletion that to delete the instance group", async () => {
  const { gce, path, write } = await withGroup(ZONE);
  const instanceTemplate = template("v2");
  for (const permission of [
    "instances.create",
    "instances.setMetadata",
    "disks.create",
    "images.useReadOnly",
    "subnetworks.use",
  ]) {
    const allow = gce.project.deny(`compute.${permission}`);
    expect(await write(`${ZONE}/instanceGroupManagers`, { name: "b", instanceTemplate, targetSize: 0 })).toBe(
      "403 forbidden",
    );
    expect(await write(`${path}/setInstanceTemplate`, { instanceTemplate })).toBe("403 forbidden");
    allow();
  }
  gce.project.deny("compute.instanceGroups.delete");
  expect(await write(path, {}, {}, "DELETE")).toBe("403 forbidden");
});
