import { expect, test } from "vitest";
import { parseInstance, parseManager, parseMember } from "../../../src/groups/gce/parse.ts";

const ZONE = "https://compute.example/compute/v1/projects/p/zones/a-b-c";
const template = (name: string, project = "p") => `projects/${project}/global/instanceTemplates/${name}`;
const manager = { selfLink: `${ZONE}/instanceGroupManagers/g`, targetSize: 0, instanceTemplate: template("new") };
const group = parseManager(manager)!;

test.each([
  ["creating", ["CREATING", "RECREATING", "CREATING_WITHOUT_RETRIES"], ["PROVISIONING", "STAGING"]],
  ["deleting", ["ABANDONING", "DELETING"], ["STOPPING", "TERMINATED"]],
  ["running", ["NONE", "VERIFYING", "REFRESHING", "RESTARTING"], ["RUNNING", "STOPPED", "SUSPENDED", "PENDING"]],
])("a member is %s by its action %j, and a VM by its status %j", (state, actions, statuses) => {
  const lastAttempt = { errors: { errors: [{ code: "QUOTA_EXCEEDED" }] } };
  for (const currentAction of actions) {
    const member = parseMember(group, { name: "m", currentAction, lastAttempt })!;
    expect([member.state, member.error?.code]).toEqual([state, state === "creating" ? "QUOTA_EXCEEDED" : undefined]);
  }
  for (const status of statuses) expect(parseInstance({ selfLink: `${ZONE}/instances/m`, status })?.state).toBe(state);
});

test("a member with no URL is kept under its name, and a VM with a bad link is skipped", () => {
  expect(parseMember(group, { name: "m" })).toMatchObject({
    providerID: "gce://p/a-b-c/m",
    id: undefined,
    queued: true,
  });
  expect(parseInstance({ selfLink: "nonsense" })).toBeUndefined();
});

test("the last created-by with a value names the group, in the VM's own project", () => {
  const groupOf = (...values: string[]) =>
    parseInstance({
      selfLink: `${ZONE}/instances/m`,
      metadata: values.length > 0 ? { items: values.map((value) => ({ key: "created-by", value })) } : undefined,
    })!.groupId;
  const by = (name: string) => `projects/123/zones/a-b-c/instanceGroupManagers/${name}`;
  expect(groupOf(by("first"), by("g"), "")).toBe(group.id);
  expect([groupOf(), groupOf("someone")]).toEqual([undefined, undefined]);
});

test("versions override the template, and a member on any of them is current", () => {
  const versions = [
    { instanceTemplate: template("canary"), targetSize: { fixed: 1 } },
    { instanceTemplate: template("main") },
  ];
  const mixed = parseManager({ ...manager, versions, targetSuspendedSize: 2 })!;
  expect(mixed).toMatchObject({ templates: [template("main"), template("canary")], standbySize: 2 });
  const update = (instanceTemplate?: string) =>
    parseMember(mixed, { name: "m", version: { instanceTemplate } })!.update;
  expect([template("canary"), template("main"), template("new"), undefined].map((url) => update(url).state)).toEqual([
    "current",
    "current",
    "outdated",
    "outdated",
  ]);
  expect(update(template("main", "q")).why).toBe(
    `it runs ${template("main", "q")}, and the group now has ${template("main")}`,
  );
});

test("settings under which GCE deletes VMs without a drain are warned of", () => {
  const selfLink = "projects/p/regions/a-b/instanceGroupManagers/g";
  const warnings = (updatePolicy: object) => parseManager({ ...manager, selfLink, updatePolicy })!.warnings;
  expect(warnings({ instanceRedistributionType: "NONE" })).toEqual([]);
  expect(warnings({ type: "PROACTIVE" })).toEqual([
    expect.stringContaining("between zones"),
    expect.stringContaining("template changes"),
  ]);
});
