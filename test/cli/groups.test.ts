import { join } from "node:path";
import { describe, expect as globalExpect, test } from "vitest";
import { parse } from "yaml";
import { startGceSimulator } from "../../sandbox/gce/simulator.ts";
import { fail } from "../gce/rig.ts";
import { calling, SCOPES, ZONE } from "../groups/gce/rig.ts";
import { runCli } from "../support/cli.ts";
import { eventually } from "../support/eventually.ts";
import { useSandbox } from "../support/sandbox.ts";
import { scratch } from "../support/scratch.ts";
import { permissionsOf } from "../support/shipped.ts";

const ROLE = permissionsOf("instance-groups");
const HOME = scratch();
const ALONE = {
  HOME,
  KUBECONFIG: undefined,
  KUBERNETES_SERVICE_HOST: undefined,
  SPOTINST_TOKEN: undefined,
  SPOTINST_ACCOUNT: undefined,
};
const sandbox = await useSandbox({ gce: { project: { permissions: ROLE } } });

/** A simulator of the test's own, under the shipped role, with the group `pool` of two. */
async function start({ onTestFinished, expect }, place: object = {}) {
  const gce = await startGceSimulator({ project: { permissions: ROLE } });
  onTestFinished(async () => {
    await gce.close();
    expect(gce.rejected).toEqual([]);
  });
  gce.groups.addTemplate({ name: "v1", properties: { metadata: { items: [{ key: "kube-env", value: "s3cret" }] } } });
  gce.groups.addGroup({ name: "pool", template: "v1", size: 2, ...place });
  return {
    gce,
    run: (...args: string[]) => runCli(["groups", ...args], { env: { ...gce.env, ...ALONE } }),
    names: (group = "pool") => gce.groups.members(group).map(({ name }) => name),
    writes: () => gce.countCalls({ write: true }),
  };
}

const failing = (stderr: RegExp) => ({ code: 1, stderr: globalExpect.stringMatching(stderr) });

describe.concurrent.each(SCOPES)("a $kind group", ({ kind, place, location }) => {
  test("is described without a cluster, with outdated members and classified errors", async (context) => {
    const { expect } = context;
    const { gce, run } = await start(context, place);
    gce.groups.addTemplate({ name: "v2" });
    gce.groups.setTemplate("pool", "v2");
    gce.groups.failCreation("pool", [{ code: "ZONE_RESOURCE_POOL_EXHAUSTED", message: "None left.\u001b[2J" }]);
    expect(await run("resize", "pool", "3")).toMatchObject({ code: 0, stderr: "" });
    const { stdout, stderr } = await run("describe", "pool");
    expect(stderr).toBe("");
    expect(stdout).toContain(`${kind}, in ${location}`);
    expect(stdout).toMatch(/MEMBER +ZONE +STATE +NEEDS UPDATE/);
    expect(stdout.match(/running +yes: it runs v1, and the group now has v2/g)).toHaveLength(2);
    expect(stdout).toMatch(/1 cannot be created.*RESOURCE_POOL_EXHAUSTED: None left.\\u001b\[2J .*another zone/);
  });

  test("loses nothing without --yes, and then what the plan named", async (context) => {
    const { expect } = context;
    const { gce, run, names, writes } = await start(context, place);
    const [first, second] = names();
    for (const [args, plan] of [
      [["resize", "pool", "1"], "shrink from 2 to 1"],
      [["delete-instances", "pool", first], first],
      [["delete", "pool"], second],
    ] as const) {
      expect(await run(...args)).toMatchObject({ ...failing(/pass --yes/), stdout: expect.stringContaining(plan) });
    }
    expect(writes()).toBe(0);
    expect((await run("delete-instances", "pool", first, "--yes")).code).toBe(0);
    await eventually(() => expect(names()).toEqual([second]));
    expect((await run("resize", "pool", "0", "--yes")).code).toBe(0);
    await eventually(() => expect(names()).toEqual([]));

    expect(await run("delete", "pool", "--yes")).toMatchObject(failing(/compute.instanceGroupManagers.delete/));
    gce.project.setPermissions(permissionsOf("instance-groups-admin"));
    expect((await run("delete", "pool", "--yes")).code).toBe(0);
    expect(await run("describe", "pool")).toMatchObject(failing(/there is no group "pool"/));
  });
});

describe.concurrent("gce-ccm groups", () => {
  test("list takes no more calls for 40 groups than for 2, and prints tables, JSON and YAML", async (context) => {
    const { expect } = context;
    const { gce, run } = await start(context);
    const add = (name: string) => gce.groups.addGroup({ name, template: "v1", size: 3 });
    add("pool-big");
    expect((await run("list")).stdout).toMatch(
      /^NAME +KIND +LOCATION +TARGET +RUNNING +OUTDATED +STATUS\npool +zonal +us-central1-a +2 +2 +0 +Ready\npool-big /,
    );
    const few = gce.countCalls();
    for (let index = 0; index < 38; index++) add(`g${index}`);
    gce.clearCalls();
    const rows = JSON.parse((await run("list", "-o", "json")).stdout);
    expect([rows.length, rows[0].running, gce.countCalls()]).toEqual([40, 3, few]);
    const yaml = await run("list", "-o", "yaml", "--name", "pool.*");
    expect([yaml.stderr, parse(yaml.stdout)]).toEqual(["", rows.slice(-2)]);
  });

  test("list and dump print the other groups when one cannot be read, and dump no metadata value", async (context) => {
    const { expect } = context;
    const { gce, run } = await start(context);
    gce.groups.addGroup({ name: "broken", template: "v1", size: 1 });
    gce.inject({ match: ({ name, method }) => name === "broken" || method === "instances.list", fault: fail(403) });
    const [list, dump] = [await run("list"), await run("dump")];
    expect([list, dump]).toMatchObject([failing(/broken: .*403/), failing(/broken: .*403/)]);
    expect(list.stdout).toMatch(/broken .*Unreadable\npool .*Ready/);
    expect(dump.stdout).not.toContain("s3cret");
    const [{ raw }] = JSON.parse(dump.stdout);
    expect(raw.manager.name).toBe("pool");
    expect(raw.templates[0].properties.metadata.items).toEqual([{ key: "kube-env", value: "[redacted]" }]);
  });

  test("bad input is refused before any write", async (context) => {
    const { expect } = context;
    const { gce, run, names, writes } = await start(context);
    gce.groups.addGroup({ name: "pool-big", template: "v1", size: 1 });
    for (const [args, message] of [
      [["delete", "poo"], /there is no group "poo"/],
      [["delete", `projects/rig-project/zones/${ZONE}/instanceGroups/nope`], /does not exist/],
      [["delete-instances", "pool", names()[0], ...names("pool-big")], /not a member of group pool: pool-big-/],
      [["resize", "pool", "1.5"], /whole number/],
      [["resize", "pool", "3", "--timeout", "0"], /more than zero/],
    ] as const) {
      expect(await run(...args, "--yes")).toMatchObject(failing(message));
    }
    expect(writes()).toBe(0);
  });

  test("a location that does not exist is an error, and one without groups is not", async (context) => {
    const { expect } = context;
    const { run } = await start(context);
    for (const [args, message] of [
      [["list", "--location", "mars"], /there is no zone or region "mars"/],
      [["list", "--location", "us-centrall-a"], /Did you mean us-central1-a/],
      [["list", "--location", "gcp"], /there is no zone or region "gcp"/],
      [["machine-types", "--zone", "mars"], /mars.*Unknown zone/],
      [["disk-types", "--zone", "us-central1"], /us-central1.*Unknown zone/],
      [["zones", "--region", "mars"], /mars.*Unknown region/],
    ] as const) {
      expect(await run(...args)).toMatchObject({ ...failing(message), stdout: "" });
    }
    expect(await run("list", "--location", "europe-west1", "-o", "json")).toMatchObject({ code: 0, stdout: "[]\n" });
  });

  test("a failed operation gives its cause and advice, and a time-out an unknown outcome", async (context) => {
    const { expect } = context;
    const { gce, run } = await start(context);
    const fault = { kind: "operationFails", code: "ZONE_RESOURCE_POOL_EXHAUSTED", message: "None left." } as const;
    gce.inject({ match: { write: true }, fault, times: 1 });
    expect(await run("resize", "pool", "3")).toMatchObject(
      failing(/: RESOURCE_POOL_EXHAUSTED: .*None left.*another zone/),
    );
    gce.inject({ match: calling("wait"), fault: { kind: "hang" } });
    expect(await run("resize", "pool", "3", "--timeout", "1s")).toMatchObject(
      failing(/outcome .* is unknown.*groups describe/),
    );
  });

  test("the catalogue's commands work under the shipped role", async (context) => {
    const { expect } = context;
    const { gce, run } = await start(context);
    gce.groups.addReservation({ name: "kept", zone: ZONE, machineType: "e2-standard-4", count: 3 });
    expect(await run("machine-types")).toEqual({
      code: 0,
      stdout: expect.stringMatching(/^e2-standard-4 +4 +16 /m),
      stderr: "",
    });
    expect(JSON.parse((await run("disk-types", "-o", "json")).stdout)).toContain("pd-balanced");
    expect((await run("zones", "--region", "europe-west1")).stdout).toMatch(
      /^ZONE.*\neurope-west1-b +\w.*\neurope-west1-c /,
    );
    expect((await run("reservations")).stdout).toMatch(/^kept +us-central1-a +READY +e2-standard-4 +0\/3 /m);
  });

  test("with a cluster, members show their Nodes, and one that is named but unreadable is an error", async ({
    expect,
  }) => {
    const { gce } = sandbox;
    gce.groups.addTemplate({ name: "v1" });
    gce.groups.addGroup({ name: "joined", template: "v1", size: 2 });
    const [{ name }] = gce.groups.members("joined");
    await eventually(async () => expect(await sandbox.admin.list("/api/v1/nodes")).toHaveLength(2));
    await sandbox.admin.merge(`/api/v1/nodes/${name}`, {
      metadata: { annotations: { "kops.k8s.io/needs-update": "" } },
      spec: { providerID: `gce://rig-project/${ZONE}/${name}`, unschedulable: true },
    });
    const run = (...args: string[]) =>
      sandbox.runCli(["groups", ...args], { env: { ...ALONE, KUBECONFIG: sandbox.controlPlane.kubeconfig } });
    expect((await run("describe", "joined")).stdout).toMatch(
      new RegExp(`${name} .*${name} \\(Ready, cordoned\\) +yes: its Node has the annotation`),
    );
    // The other Node has no providerID, and is matched by its name.
    expect((await run("list")).stdout).toMatch(/RUNNING +NODES .*\njoined .* 2 +2 +2 +1 +NeedsUpdate/);
    expect(await run("list", "--kubeconfig", join(HOME, "missing"))).toMatchObject(failing(/missing/));
  });
});
