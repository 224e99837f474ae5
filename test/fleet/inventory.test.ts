import { expect, test } from "vitest";
import { Inventory } from "../../src/fleet/inventory.ts";
import { fail, signal, startRig } from "../gce/rig.ts";

const PLACE = { project: "rig-project", zone: "us-central1-a" };
const NAMES = Array.from({ length: 20 }, (_, index) => `vm-${index}`);
const ref = (name: string) => ({ ...PLACE, name });

async function start() {
  const { gce, locate, runtime } = await startRig();
  for (const name of NAMES) gce.addVm({ name });
  const inventory = new Inventory(await locate(), (id) => id.includes("/vm-"), runtime);
  return {
    gce,
    inventory,
    methods: () => gce.calls.map(({ method }) => method),
    readAll: async () =>
      (await Promise.all(NAMES.map((name) => inventory.read(ref(name), signal)))).map(({ kind }) => kind),
  };
}
const ALL_FOUND = NAMES.map(() => "found");

test("a lone lookup is one masked get, and only wanted VMs are kept", async () => {
  const { gce, inventory, methods } = await start();
  expect((await inventory.read(ref("control-plane"), signal)).kind).toBe("found");
  expect(methods()).toEqual(["instances.get"]);
  expect(gce.calls[0]?.query.fields).not.toContain("metadata");
  expect(inventory.cached(ref("control-plane"))).toBeUndefined();
});

test("concurrent lookups share one list, and a VM that it omits gets a get", async () => {
  const { gce, methods, readAll } = await start();
  gce.inject({ fault: { kind: "omit", names: ["vm-3"] } });
  expect(await readAll()).toEqual(ALL_FOUND);
  expect(methods()).toEqual(["instances.list", "instances.get"]);
});

test("without permission to list, gets answer and the list is not tried again at once", async () => {
  const { gce, readAll } = await start();
  gce.project.deny("compute.instances.list");
  expect([await readAll(), await readAll()]).toEqual([ALL_FOUND, ALL_FOUND]);
  expect(gce.countCalls({ method: "instances.list" })).toBe(1);
});

test("an older reading never replaces a newer one", async () => {
  const { gce, inventory } = await start();
  const held = gce.hold({ at: "reply", times: 1 });
  const older = inventory.get(ref("vm-0"), signal);
  await held.reached;
  const { id } = gce.recreateVm("vm-0");
  await inventory.get(ref("vm-0"), signal);
  held.release();
  expect([await older, inventory.cached(ref("vm-0"))]).toMatchObject([{ vm: { id } }, { vm: { id } }]);
});

test("absence from a sweep triggers a get, which alone can say gone", async () => {
  const { gce, inventory } = await start();
  gce.inject({ fault: { kind: "omit", names: ["vm-1"] } });
  gce.deleteVm("vm-2");
  expect(await inventory.sweep(PLACE, new Set(NAMES), signal)).toBe(3);
  expect(["vm-1", "vm-2"].map((name) => inventory.cached(ref(name))?.kind)).toEqual(["found", "gone"]);
});

test("a sweep in an outage fails, changes nothing and sends no gets", async () => {
  const { gce, inventory, methods, readAll } = await start();
  await readAll();
  gce.inject({ fault: fail(503) });
  await expect(inventory.sweep(PLACE, new Set(NAMES), signal)).rejects.toThrow("503");
  expect(methods()).not.toContain("instances.get");
  expect(inventory.cached(ref("vm-1"))?.kind).toBe("found");
});
