import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { Admin, NODE_LEASES, NODES } from "../../sandbox/kube/admin.ts";
import { createServiceAccount } from "../../sandbox/kube/service-account.ts";
import { eventually } from "../support/eventually.ts";
import { processesNaming } from "../support/processes.ts";
import { useSandbox } from "../support/sandbox.ts";

const UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized";
const sandbox = await useSandbox({ ownControlPlane: true, leaseDurationSeconds: 1 });
const { admin, controlPlane, gce } = sandbox;

const lease = (name) => admin.get(`${NODE_LEASES}/${name}`);
const renewTime = async (name) => (await lease(name)).spec.renewTime;
const ready = async (name) => (await sandbox.node(name)).status.conditions.find(({ type }) => type === "Ready").status;

async function renews(name) {
  const before = await renewTime(name);
  await eventually(async () => expect(await renewTime(name)).not.toBe(before));
}

/** Two readings that lie three renewals apart. */
async function isSilent(name) {
  const before = await renewTime(name);
  await sleep(750);
  return before === (await renewTime(name));
}

describe.concurrent("a kubelet", () => {
  test("registers an uninitialised Node and renews a Lease that the Node owns", async () => {
    await sandbox.join("fresh", { nodeIp: "10.0.0.9", labels: { pool: "a" }, images: 3 });

    const node = await sandbox.node("fresh");
    expect(node.spec).toEqual({ taints: [{ key: UNINITIALIZED, value: "true", effect: "NoSchedule" }] });
    expect(node.metadata.labels).toMatchObject({ pool: "a", "kubernetes.io/hostname": "fresh" });
    expect(node.metadata.annotations["alpha.kubernetes.io/provided-node-ip"]).toBe("10.0.0.9");
    expect(node.status.addresses).toContainEqual({ type: "Hostname", address: "fresh" });
    expect(node.status.images).toHaveLength(3);
    expect(await lease("fresh")).toMatchObject({
      metadata: { ownerReferences: [{ kind: "Node", uid: node.metadata.uid }] },
      spec: { holderIdentity: "fresh", leaseDurationSeconds: 1 },
    });
    await renews("fresh");
  });

  test("can be silenced, and on resuming corrects an Unknown but not its own False", async () => {
    const kubelet = await sandbox.startKubelet({ name: "quiet" });
    await kubelet.silence();
    expect(await isSilent("quiet")).toBe(true);

    for (const [set, resumed] of [
      ["Unknown", "True"],
      ["False", "False"],
    ] as const) {
      await kubelet.setReady(set);
      expect(await ready("quiet")).toBe(set);
      await kubelet.resume();
      expect(await ready("quiet")).toBe(resumed);
    }
    await renews("quiet");
  });

  test("registers a deleted Node again only when it restarts", async () => {
    const kubelet = await sandbox.startKubelet({ name: "deleted" });
    await admin.delete(`${NODES}/deleted`);
    await kubelet.resume();
    await renews("deleted");
    expect(await sandbox.node("deleted")).toBeUndefined();

    await kubelet.start();
    const { uid } = (await sandbox.node("deleted")).metadata;
    expect((await lease("deleted")).metadata.ownerReferences[0].uid).toBe(uid);
  });

  test("is silent while its VM is stopped, then takes the Node over without tainting it", async () => {
    await sandbox.join("stopped");
    const before = await admin.merge(`${NODES}/stopped`, { spec: { taints: null } });
    gce.stopVm("stopped");
    await eventually(async () => expect(await isSilent("stopped")).toBe(true));

    gce.startVm("stopped");
    await renews("stopped");
    const after = await sandbox.node("stopped");
    expect(after.metadata.uid).toBe(before.metadata.uid);
    expect(after.status.nodeInfo.bootID).not.toBe(before.status.nodeInfo.bootID);
    expect(after.spec.taints).toBeUndefined();
  });

  test("of a replacement VM registers once that VM runs", async () => {
    await sandbox.join("replaced");
    gce.recreateVm("replaced", { status: "STAGING" });
    await admin.delete(`${NODES}/replaced`);
    await eventually(async () => expect(await isSilent("replaced")).toBe(true));
    expect(await sandbox.node("replaced")).toBeUndefined();

    gce.startVm("replaced");
    await eventually(async () => expect(await sandbox.taints("replaced")).toEqual([UNINITIALIZED]));
  });
});

describe("the control plane", () => {
  test("holds a service account to its rules and records what it asks", async () => {
    const rules = [{ apiGroups: [""], resources: ["nodes"], verbs: ["list"] }];
    const { user, token } = await createServiceAccount(admin, "reader", rules);
    const kubeconfig = await controlPlane.kubeconfigFor({ token });
    const kubectl = (...args) =>
      promisify(execFile)(join(controlPlane.bin, "kubectl"), [
        `--kubeconfig=${kubeconfig}`,
        `--cache-dir=${controlPlane.folder}`,
        ...args,
      ]);

    expect((await kubectl("get", "nodes")).stdout).toContain("fresh");
    await expect(kubectl("delete", "node", "fresh")).rejects.toThrow("Forbidden");
    await expect
      .poll(async () => (await controlPlane.requests()).filter(({ resource }) => resource))
      .toMatchObject([
        { user, verb: "list", resource: "nodes", write: false, status: 200 },
        { user, verb: "delete", resource: "nodes", name: "fresh", write: true, status: 403 },
      ]);
  });

  test("can be reached through a proxy that freezes, cuts and abandons connections", async () => {
    const proxy = await sandbox.startProxy();
    const identity = await createServiceAccount(admin, "proxied");
    const client = await Admin.connect(await controlPlane.kubeconfigFor(identity, proxy.url));
    const read = () => client.get(`${NODES}/fresh`);
    await expect.poll(read).toBeDefined();

    proxy.freeze();
    const held = read();
    expect(await Promise.race([held, sleep(300, "waiting")])).toBe("waiting");
    proxy.restore();
    expect(await held).toBeDefined();

    proxy.cut();
    await expect(read()).rejects.toThrow();
    proxy.restore();
    await expect.poll(read).toBeDefined();

    proxy.freeze();
    const lost = read().catch(() => "failed");
    await sleep(300);
    proxy.abandonConnections();
    proxy.restore();
    expect(await read()).toBeDefined();
    expect(await Promise.race([lost, sleep(300, "waiting")])).toBe("waiting");
    await client.close();
  });

  test("forgets history on compaction, and keeps Nodes and kubelets through a restart", async () => {
    const { metadata } = await admin.get(NODES);
    await sandbox.startKubelet({ name: "later" });
    await controlPlane.compactEtcd();
    await controlPlane.stopApiServer();
    await expect(sandbox.node("later")).rejects.toThrow("ECONNREFUSED");
    await controlPlane.startApiServer();

    const old = { resourceVersion: metadata.resourceVersion, resourceVersionMatch: "Exact" };
    await expect(admin.list(NODES, old)).rejects.toMatchObject({ kind: "expired" });
    expect(await sandbox.node("later")).toBeDefined();
    await renews("later");
  });

  test("leaves no process and no file when it closes", async () => {
    expect(processesNaming(controlPlane.folder)).not.toEqual([]);
    await sandbox.close();
    expect(existsSync(controlPlane.folder)).toBe(false);
    await expect.poll(() => processesNaming(controlPlane.folder)).toEqual([]);
  });
});
