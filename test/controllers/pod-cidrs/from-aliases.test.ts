import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { pathOf } from "../node/checks.ts";
import { ALLOCATING, cidrChecks, networkOf } from "./checks.ts";

const sandbox = await useSandbox();
const { gce, admin, join } = sandbox;
const { until, event, initialized, cidrs, previewOnce, explain } = await cidrChecks(sandbox);
const FLAGS = [
  ...ALLOCATING,
  "--controllers=cloud-node,nodeipam",
  "--cidr-allocator-type=CloudAllocator",
  "--cluster-cidr=10.4.0.0/14",
];
const aliased = (ipCidrRange: string, nic = {}) => ({
  networkInterfaces: [{ aliasIpRanges: [{ ipCidrRange }], ...nic }],
});
const available = (name: string) =>
  until(name, (node) => expect(networkOf(node)).toMatchObject({ status: "False", reason: "RouteCreated" }));

async function start(...flags: string[]) {
  const manager = await sandbox.startManager([...FLAGS, ...flags]);
  onTestFinished(async () => void (await manager.stop()));
  return manager;
}

test("--once and explain show what each Node would get", async () => {
  const vm = gce.addVm({ name: "early", ...aliased("10.4.0.0/24") });
  await sandbox.startKubelet({ name: "early", providerID: vm.providerId, externalCloudProvider: false });
  await join({ name: "joining", ...aliased("10.4.1.0/24") });
  await join("bare");
  const [preview, findings] = await Promise.all([previewOnce(FLAGS), explain(FLAGS)]);
  expect(preview.code).toBe(2);
  expect(preview.stdout).toMatch(/node\/early +Assigning pod CIDRs.*10\.4\.0\.0\/24/);
  expect(preview.stdout).toMatch(/node\/joining +Initialising.*10\.4\.1\.0\/24/);
  expect(findings).toMatchObject({
    early: { why: "It will get 10.4.0.0/24 from its VM." },
    bare: { blockedBy: "CIDRNotAvailable" },
  });
  for (const name of ["early", "joining", "bare"]) await admin.delete(pathOf(name));
});

test("the write that initialises a Node carries its CIDR, at no extra Compute call", async () => {
  const manager = await start();
  const vm = gce.addVm({ name: "quick", ...aliased("10.4.2.0/24") });
  const reads = () => gce.countCalls({ method: ["instances.get", "instances.list"], zone: vm.zone });
  const before = reads();
  await sandbox.startKubelet({ name: "quick" });
  expect((await initialized("quick", vm.providerId)).spec.podCIDRs).toEqual(["10.4.2.0/24"]);
  await available("quick");
  expect(reads() - before).toBe(1);
  await eventually(async () => {
    const writes = (await manager.writes()).filter(({ name, status }) => name === "quick" && status === 200);
    expect(writes.map(({ resource }) => resource).toSorted()).toEqual(["nodes", "nodes/status", "nodes/status"]);
  });
});

test.each([
  ["six", "fd01::/108", ["2600:1900:0:1::/112"]],
  ["four-six", "10.96.0.0/16,fd01::/108", ["10.4.3.0/24", "2600:1900:0:1::/112"]],
  ["six-four", "fd01::/108,10.96.0.0/16", ["2600:1900:0:1::/112", "10.4.3.0/24"]],
])("the families follow the Services' ranges: %s", async (name, services, expected) => {
  await start(`--service-cluster-ip-range=${services}`);
  await join({ name, ...aliased("10.4.3.0/24", { stackType: "IPV4_IPV6", ipv6Address: "2600:1900:0:1:0:0:0:0" }) });
  expect(await cidrs(name)).toEqual(expected);
  await available(name);
});

describe("with secondary-range-name", () => {
  const pods = (ipCidrRange: string) => ({
    networkInterfaces: [
      {
        aliasIpRanges: [
          { ipCidrRange: "10.200.0.0/28", subnetworkRangeName: "other" },
          { ipCidrRange, subnetworkRangeName: "pods" },
        ],
      },
    ],
  });
  let manager;
  beforeAll(async () => {
    const config = await sandbox.writeCloudConfig({ "secondary-range-name": "pods" });
    manager = await sandbox.startManager([
      ...FLAGS,
      `--cloud-config=${config}`,
      "--node-status-update-frequency=300ms",
    ]);
  });
  afterAll(() => manager.stop());

  /** Once a later Node is served, the earlier ones have been looked at. */
  async function serveAnother(name: string, cidr: string) {
    await join({ name, ...pods(cidr) });
    expect(await cidrs(name)).toEqual([cidr]);
    await available(name);
  }

  test.concurrent("a VM without that range is initialised, told so, and served once it has one", async () => {
    const { vm } = await join({ name: "late", ...aliased("10.200.1.0/28") });
    await initialized("late", vm.providerId);
    expect((await event("late", "CIDRNotAvailable")).message).toContain("secondary range pods");
    const node = await sandbox.node("late");
    expect([node.spec.podCIDRs, networkOf(node)]).toEqual([undefined, undefined]);
    gce.updateVm(vm, pods("10.4.4.0/24"));
    expect(await cidrs("late")).toEqual(["10.4.4.0/24"]);
    await available("late");
  });

  test.concurrent("foreign and opted-out Nodes get nothing", async () => {
    await join({ name: "foreign", ...pods("10.4.5.0/24") }, { providerID: "aws:///us-east-1a/i-1" });
    await join({ name: "opted-out", ...pods("10.4.6.0/24") }, { labels: { "gce-ccm.io/unmanaged": "true" } });
    await serveAnother("ours", "10.4.7.0/24");
    expect((await manager.writes()).filter(({ name }) => /^(foreign|opted-out)/.test(name))).toEqual([]);
  });

  test.concurrent.for([
    ["cleared", "10.4.8.0/24", undefined, "NoRouteCreated", "False"],
    ["plugin", "10.4.9.0/24", undefined, "CalicoIsDown", "True"],
    ["unrouted", "10.4.10.0/24", ["10.5.0.0/24"], "NoRouteCreated", "True"],
  ] as const)(
    "NetworkUnavailable is cleared only if it is ours and the VM has the CIDR: %s",
    async ([name, alias, podCIDRs, reason, status]) => {
      const vm = gce.addVm({ name, ...pods(alias) });
      await admin.create("/api/v1/nodes", {
        metadata: { name },
        spec: { providerID: vm.providerId, podCIDRs, podCIDR: podCIDRs?.[0] },
        status: { conditions: [{ type: "NetworkUnavailable", status: "True", reason }] },
      });
      expect(await cidrs(name)).toEqual(podCIDRs ?? [alias]);
      await serveAnother(`after-${name}`, alias.replace("10.4.", "10.6."));
      await until(name, (node) => expect(networkOf(node).status).toBe(status));
    },
  );
});
