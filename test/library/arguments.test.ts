import { expect, onTestFinished, test } from "vitest";
import { createInstanceGroups, createInstances, InvalidInputError } from "../../src/index.ts";
import { KEY, startRig } from "../gce/rig.ts";

const ZONE = "us-central1-a";
const VM = "control-plane";
const PROVIDER_ID = `gce://rig-project/${ZONE}/${VM}`;
const NEVER_RIGHT = [null, true, 10n, Symbol("s"), () => {}, [null], AbortSignal.abort(), { signal: "soon" }];

async function start() {
  const { gce, cloudConfig } = await startRig();
  gce.groups.addTemplate({ name: "v1" });
  gce.groups.addGroup({ name: "pool", template: "v1", size: 2 });
  const instances: any = await createInstances({ cloudConfig });
  const groups: any = await createInstanceGroups({ cloudConfig, provider: "gce" });
  onTestFinished(async () => void (await Promise.all([instances.close(), groups.close()])));
  return { gce, instances, groups, group: await groups.get("pool") };
}

/** Spoils each argument of each good call in turn, and the options that follow them. */
async function expectRefusals(target: any, calls: Record<string, unknown[]>) {
  for (const [method, good] of Object.entries(calls)) {
    for (const [index, right] of [...good, {}].entries()) {
      const ofOtherTypes = ["2", 2, ["2"]].filter((value) => value.constructor !== (right as object).constructor);
      for (const wrong of [...NEVER_RIGHT, ...ofOtherTypes]) {
        const error = await target[method](...good.slice(0, index), wrong, ...good.slice(index + 1)).catch(
          (thrown) => thrown,
        );
        expect(error, `${method}, argument ${index + 1}: ${String(wrong)}`).toBeInstanceOf(InvalidInputError);
        expect(error.message).toContain(`${method}: `);
      }
    }
  }
  const methods = Object.keys(target).filter((key) => key !== "close" && key !== "gce");
  expect(Object.keys(calls).toSorted()).toEqual(methods.toSorted());
}

test("every method of Instances refuses an argument of the wrong type, before any call", async () => {
  const { gce, instances } = await start();
  gce.clearCalls();
  const lookups = ["nodeAddresses", "instanceID", "externalID", "instanceType", "aliasRanges"];
  await expectRefusals(instances, {
    ...Object.fromEntries(
      lookups.flatMap((name) => [
        [name, [VM]],
        [`${name}ByProviderID`, [PROVIDER_ID]],
      ]),
    ),
    nodeIP: [VM],
    currentNodeName: [VM],
    getAllZones: [],
    getInstancesByNames: [[VM]],
    instanceExists: [{ name: VM }],
    instanceExistsByProviderID: [PROVIDER_ID],
    instanceShutdown: [{ name: VM }],
    instanceShutdownByProviderID: [PROVIDER_ID],
    instanceMetadata: [{ name: VM }],
    addSSHKeyToAllInstances: ["ops", KEY],
  });
  expect(gce.countCalls()).toBe(0);
});

test("every method of InstanceGroups and its catalogue does too", async () => {
  const { gce, groups, group } = await start();
  gce.clearCalls();
  await expectRefusals(groups, {
    list: [{}],
    get: ["pool"],
    settle: [group],
    members: [group],
    membersOfAll: [[group]],
    groupOf: [PROVIDER_ID],
    resize: [group, 1],
    grow: [group, 1],
    createInstances: [group, ["a"]],
    remove: [group, ["a"]],
    replace: [group, ["a"]],
    delete: [group],
    dump: [group],
  });
  await expectRefusals(groups.gce, {
    machineType: [ZONE, "e2-medium"],
    machineTypes: [ZONE],
    diskTypes: [ZONE],
    zones: ["us-central1"],
    cpuPlatforms: [],
    reservations: [],
    template: [group.templates[0]],
    instances: [ZONE],
  });
  expect(gce.countCalls()).toBe(0);
});

test("an error names the argument and what it must be, and never shows a text", async () => {
  const { instances, groups, group } = await start();
  const create: any[] = [createInstances, createInstanceGroups];
  for (const [call, message] of [
    [() => groups.members("pool"), "members: group must be a group from get() or list(); it is a string"],
    [() => groups.delete({ name: "pool" }), "delete: group.id must be a string; it is undefined"],
    [() => groups.grow(group, 0.5), "grow: count must be a whole number; it is 0.5"],
    [() => groups.list({ zone: ZONE }), 'list: filter has the unknown key "zone". The keys are: location,'],
    [() => groups.list({ location: "mars" }), 'there is no zone or region "mars"'],
    [() => groups.gce.machineType("Mars!", "custom-2-4096"), '"Mars!" is not a valid name'],
    [() => instances.nodeAddresses(), "nodeAddresses: name must be a string; it is undefined"],
    [
      () => instances.instanceExists({ metadata: { name: VM } }),
      "instanceExists: node must have a name or a providerID",
    ],
    [() => instances.addSSHKeyToAllInstances("ops", Buffer.from(KEY)), "publicKey must be a string; it is an object"],
    [() => create[0]("gce.conf"), "createInstances: options must be an object; it is a string"],
    [() => create[0]({ cloudconfig: "gce.conf" }), 'unknown key "cloudconfig"'],
    [() => create[0]({ multiProject: "false" }), "options.multiProject must be a boolean"],
    [() => create[0]({ logger: {} }), "options.logger.trace must be a function"],
    [() => create[1](null), "createInstanceGroups: options must be an object; it is null"],
    [() => create[1]({ provider: "aws" }), 'options.provider must be "gce" or "spotinst"'],
  ] as const) {
    await expect(call()).rejects.toMatchObject({
      name: "InvalidInputError",
      message: expect.stringContaining(message),
    });
  }
});

test("good arguments pass, also a group that went through JSON and a node with only a providerID", async () => {
  const { instances, groups, group } = await start();
  const { signal } = new AbortController();
  expect(await groups.members(JSON.parse(JSON.stringify(group)), { signal })).toHaveLength(2);
  expect(await groups.list({ location: "europe-west1-b" })).toEqual({ groups: [], failures: [] });
  expect(await groups.gce.zones()).toContain(ZONE);
  expect(await instances.instanceExists({ providerID: PROVIDER_ID }, undefined)).toBe(true);
});

test("an options object may hold keys of the caller's own", async () => {
  const { groups, group } = await start();
  expect(await groups.members(group, { requestedBy: "nightly" })).toHaveLength(2);
});
