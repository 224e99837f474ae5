import { afterEach, expect, onTestFinished, test } from "vitest";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { eventually } from "../../support/eventually.ts";
import { type TestManagerOptions, useSandbox } from "../../support/sandbox.ts";
import { pathOf } from "../node/checks.ts";
import { ALLOCATING, cidrChecks, networkOf } from "./checks.ts";

const sandbox = await useSandbox();
const { admin } = sandbox;
const { event, cidrs, previewOnce, explain } = await cidrChecks(sandbox);
const flagsFor = (range: string) => [...ALLOCATING, "--controllers=nodeipam", `--cluster-cidr=${range}`];
const add = (name: string, podCIDR?: string) => admin.create(NODES, { metadata: { name }, spec: { podCIDR } });

async function start(flags: string[], options?: TestManagerOptions) {
  const manager = await sandbox.startManager(flags, options);
  onTestFinished(async () => void (await manager.stop()));
  return manager;
}

afterEach(() => admin.delete(NODES));

test("--once and explain show assignments, exhaustion and overlaps", async () => {
  await Promise.all([add("one", "10.8.0.0/24"), add("twin", "10.8.0.128/25"), add("x"), add("y")]);
  const flags = flagsFor("10.8.0.0/23");
  const [preview, findings] = await Promise.all([previewOnce(flags), explain(flags)]);
  expect(preview.code).toBe(2);
  expect(preview.stdout.match(/Assigning pod CIDRs.*/g)).toEqual([expect.stringContaining("10.8.1.0/24")]);
  expect(findings).toMatchObject({
    twin: { blockedBy: "CIDROverlap" },
    x: { action: "assign pod CIDR" },
    y: { blockedBy: "CIDRNotAvailable" },
  });
});

test("the pool skips the Services' range, and serves a waiting Node as soon as a block is free", async () => {
  await add("outside", "192.168.0.0/24");
  const manager = await start([...flagsFor("fd00::/60,10.8.0.0/22"), "--service-cluster-ip-range=10.8.0.0/23"]);
  await add("first");
  expect(await cidrs("first")).toEqual(["fd00::/64", "10.8.2.0/24"]);
  await add("second");
  expect(await cidrs("second")).toEqual(["fd00:0:0:1::/64", "10.8.3.0/24"]);
  await sandbox.startKubelet({ name: "waiting", providerID: "aws:///us-east-1a/i-1" });
  expect(await event("waiting", "CIDRNotAvailable")).toMatchObject({
    type: "Warning",
    source: { component: "cidrAllocator" },
    message: expect.stringContaining("10.8.0.0/22"),
  });
  await admin.delete(pathOf("first"));
  expect(await cidrs("waiting")).toEqual(["fd00:0:0:2::/64", "10.8.2.0/24"]);
  expect(networkOf(await sandbox.node("waiting"))).toBeUndefined();

  await add("intruder", "10.8.3.0/24");
  expect((await event("intruder", "CIDROverlap")).message).toContain("second");
  const touched = (await manager.writes()).filter(({ resource }) => resource !== "events");
  expect(new Set(touched.map(({ resource, name }) => `${resource}/${name}`))).toEqual(
    new Set(["nodes/first", "nodes/second", "nodes/waiting"]),
  );
});

test("an earlier leader's write that arrives late cannot give one block to two Nodes", async () => {
  const proxy = await sandbox.startProxy();
  const flags = flagsFor("10.8.0.0/24");
  const old = await start(flags, { server: proxy.url });
  await add("holder");
  await cidrs("holder");
  await add("z-promised");
  await event("z-promised", "CIDRNotAvailable");

  // Paused, it has the deletion in its socket, so the write that follows is all that the proxy holds.
  old.signal("SIGSTOP");
  await admin.delete(pathOf("holder"));
  await add("a-rival");
  // Version 0 reads the cache that feeds watches.
  await eventually(async () => expect(await admin.get(`${pathOf("a-rival")}?resourceVersion=0`)).toBeDefined());
  proxy.freeze();
  old.signal("SIGCONT");
  await eventually(() => expect(old.logs).toContainEqual(expect.objectContaining({ object: "node/z-promised" })));
  await eventually(() => expect(old.logs).toContainEqual(expect.objectContaining({ node: "a-rival" })));
  old.signal("SIGSTOP");
  onTestFinished(async () => void (await old.stop("SIGKILL")));

  await start(flags);
  const holders = async () => (await admin.list<any>(NODES)).filter(({ spec }) => spec.podCIDR);
  await eventually(async () => expect(await holders()).toHaveLength(1));
  proxy.restore();
  await eventually(
    async () => expect(await old.writes()).toContainEqual(expect.objectContaining({ name: "z-promised", status: 409 })),
    10_000,
  );
  expect(await holders()).toHaveLength(1);
});

test("a Node that admission refuses does not hold up the rest", async () => {
  await Promise.all([add("refused"), add("fine")]);
  const path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
  await admin.create(path, {
    metadata: { name: "broken" },
    webhooks: [
      {
        name: "broken.example.com",
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        clientConfig: { url: (await closedProxy()).url },
        rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["nodes"] }],
        matchConditions: [{ name: "one", expression: "object.metadata.name == 'refused'" }],
      },
    ],
  });
  await eventually(() =>
    expect(admin.merge(pathOf("refused"), { spec: { unschedulable: true } })).rejects.toThrow("webhook"),
  );
  await start(flagsFor("10.8.0.0/22"));
  expect(await cidrs("fine")).toHaveLength(1);
  await eventually(async () =>
    expect((await event("refused", "CIDRAssignmentFailed")).message).toContain("broken.example.com"),
  );
});

async function closedProxy() {
  const proxy = await sandbox.startProxy();
  proxy.cut();
  return proxy;
}
