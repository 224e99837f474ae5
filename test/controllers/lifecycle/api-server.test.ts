import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:https";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { KubeClient } from "../../../src/kube/client.ts";
import { loadKubeCredentials } from "../../../src/kube/credentials.ts";
import { NodeWriter } from "../../../src/kube/node-writer.ts";
import { createNodeCache } from "../../../src/kube/nodes.ts";
import { Annotation } from "../../../src/kube/well-known.ts";
import { createRuntime } from "../../../src/runtime/runtime.ts";
import { createServiceAccount } from "../../../sandbox/kube/service-account.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { QUICK, scenes } from "./scenes.ts";

const sandbox = await useSandbox({ leaseDurationSeconds: 4 });
const { gce, controlPlane } = sandbox;

/** Each scenario's manager has a project of its own, so it leaves the others' Nodes alone. */
async function managerOf(project: string, options = {}, flags: string[] = []) {
  gce.addProject({ id: project });
  const config = await sandbox.writeCloudConfig({ "project-id": project });
  const manager = await sandbox.startManager([...QUICK, `--cloud-config=${config}`, ...flags], options);
  return { manager, ...scenes(sandbox, project) };
}

/** A relay to the API server that can hide one Lease from the watch, delay direct reads of it, or refuse writes to a status. */
async function startRelay(name: string) {
  const relay = { url: "", hidden: false, delayMs: 0, leaseReads: 0, conflicts: false };
  const read = (file) => readFileSync(join(controlPlane.folder, file));
  const server = createServer({ cert: read("server.crt"), key: read("server.key") }, async (incoming, outgoing) => {
    const { method, headers, url = "" } = incoming;
    if (relay.conflicts && url.endsWith("/status")) {
      return void outgoing
        .writeHead(409)
        .end(JSON.stringify({ kind: "Status", message: "the object has been modified" }));
    }
    const leases = url.includes("/leases?");
    if (leases && url.includes(name)) {
      relay.leaseReads++;
      await sleep(relay.delayMs);
    }
    const options = { method, headers, ca: controlPlane.authority.cert };
    const onward = request(controlPlane.url + url, options, (reply) => {
      outgoing.writeHead(reply.statusCode!, reply.headers).flushHeaders();
      if (!leases || !url.includes("watch=true")) return void reply.pipe(outgoing);
      let rest = "";
      reply.on("end", () => outgoing.end());
      reply.on("data", (chunk) => {
        const lines = (rest + chunk).split("\n");
        rest = lines.pop()!;
        for (const line of lines) if (!relay.hidden || !line.includes(name)) outgoing.write(`${line}\n`);
      });
    });
    incoming.pipe(onward).on("error", () => outgoing.destroy());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  sandbox.onClose(() => server.close().closeAllConnections());
  relay.url = `https://127.0.0.1:${(server.address() as any).port}`;
  return relay;
}

test.concurrent("a renewal that only the uncached Lease read sees cancels the deletion", async () => {
  const relay = await startRelay("unseen");
  const { settled, controlIsDeleted, uidOf, deleted } = await managerOf("hidden-lease", { server: relay.url });
  const { vm, kubelet, uid } = await settled("unseen", { followVm: false });
  relay.hidden = true;
  gce.deleteVm(vm);
  await eventually(() => expect(relay.leaseReads).toBeGreaterThan(0));
  await controlIsDeleted();
  expect(await uidOf(vm.name)).toBe(uid);
  await kubelet.silence();
  await kubelet.setReady("Unknown");
  await deleted(vm.name);
});

test.concurrent("evidence older than 5 seconds is gathered again", async () => {
  const relay = await startRelay("belated");
  const { settled, controlIsDeleted, uidOf, deleted, gets } = await managerOf("slow-lease", { server: relay.url });
  const { vm, uid } = await settled("belated");
  relay.delayMs = 5100;
  gce.deleteVm(vm);
  await eventually(() => expect(relay.leaseReads).toBe(1));
  const before = gets(vm.name);
  const next = gce.hold({ match: { name: vm.name } });
  await controlIsDeleted();
  await eventually(() => expect(gets(vm.name)).toBeGreaterThan(before));
  expect(await uidOf(vm.name)).toBe(uid);
  relay.delayMs = 0;
  next.release();
  await deleted(vm.name);
});

test.concurrent("without the right to read Leases, a Node is deleted at Ready=Unknown, not at False", async () => {
  const rules = [{ apiGroups: ["", "events.k8s.io"], resources: ["*"], verbs: ["*"] }];
  const { manager, settled, uidOf, deleted } = await managerOf("denied-lease", { rules });
  const [unready, unknown] = await Promise.all([settled("unready"), settled("unknown")]);
  for (const { vm } of [unready, unknown]) gce.deleteVm(vm);
  await unready.kubelet.setReady("False");
  await unknown.kubelet.setReady("Unknown");
  await deleted("unknown");
  expect(await manager.reads()).toContainEqual(expect.objectContaining({ resource: "leases", status: 403 }));
  expect(await uidOf("unready")).toBe(unready.uid);
  await unready.kubelet.setReady("Unknown");
  await deleted("unready");
});

test.concurrent("with Leases listed but not watched, a Node is deleted at Ready=Unknown unless it renews", async () => {
  const rules = [
    { apiGroups: ["", "events.k8s.io"], resources: ["*"], verbs: ["*"] },
    { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs: ["list"] },
  ];
  const { settled, uidOf, deleted } = await managerOf("listed-lease", { rules });
  const [dead, renewing] = await Promise.all([settled("dead"), settled("renewing", { followVm: false })]);
  for (const { vm, kubelet } of [renewing, dead]) {
    gce.deleteVm(vm);
    await kubelet.setReady("Unknown");
  }
  await deleted("dead");
  expect(await uidOf("renewing")).toBe(renewing.uid);
});

test.concurrent("a 409 on the status of a Node that still exists is not taken for its deletion", async () => {
  const { admin } = sandbox;
  const relay = Object.assign(await startRelay("contended"), { conflicts: true });
  const { token } = await createServiceAccount(admin, "contended");
  const kubeconfig = await controlPlane.kubeconfigFor({ token }, relay.url);
  const client = new KubeClient(await loadKubeCredentials({ kubeconfig }), createRuntime());
  await admin.create("/api/v1/nodes", { metadata: { name: "contended" }, spec: { providerID: "other://contended" } });
  const nodes = createNodeCache(admin.client, createRuntime());
  await nodes.list(admin.signal);
  const [writer, node] = [new NodeWriter(client, nodes), nodes.get("contended")!];
  expect(await writer.setAddresses(node, [], admin.signal)).toMatchObject({
    kind: "conflict",
    node: { uid: node.uid },
  });
  const condition: any = { type: "NetworkUnavailable", status: "False" };
  await expect(writer.setCondition(node, condition, admin.signal)).rejects.toThrow("conflict");
  await admin.delete("/api/v1/nodes/contended");
  expect(await writer.setAddresses(node, [], admin.signal)).toEqual({ kind: "gone" });
});

test.concurrent("an old kubelet's last renewal, heard of late, is no sign of life on the next VM", async () => {
  const proxy = await sandbox.startProxy();
  const flags = ["--node-status-update-frequency=300ms", "--leader-elect=false"];
  const { settled, deleted, reasons } = await managerOf("late-news", { server: proxy.url }, flags);
  const nodes = await Promise.all(["recreated", "ended"].map((name) => settled(name, { followVm: false })));
  proxy.cut();
  for (const { kubelet } of nodes) await kubelet.resume().then(() => kubelet.silence());
  // The old kubelet's last signs must lie before the new VM's start.
  await sleep(50);
  gce.recreateVm(nodes[0]!.vm);
  gce.deleteVm(nodes[1]!.vm);
  await sleep(1500);
  proxy.restore();
  await eventually(async () => expect((await reasons("recreated")).join()).toMatch(/DeletingNode|InstanceReplaced/));
  expect(await reasons("recreated")).not.toContain("InstanceReplaced");
  await nodes[1]!.kubelet.setReady("Unknown");
  await deleted("ended");
  expect(await reasons("ended")).not.toContain("KubeletWithoutInstance");
});

test.concurrent("explain and a dry run say which deletions the brake may hold", async () => {
  gce.addProject({ id: "previewed" });
  const names = Array.from({ length: 8 }, (_, index) => `lost-${index}`);
  for (const name of names) {
    const kubelet = await sandbox.startKubelet({
      name,
      providerID: `gce://previewed/${gce.zones[0]}/${name}`,
      externalCloudProvider: false,
      annotations: { [Annotation.instanceId]: "1" },
      ready: name === "lost-7" ? "Unknown" : "True",
    });
    await kubelet.silence();
  }
  const flags = [
    "--controllers=cloud-node-lifecycle",
    `--cloud-config=${await sandbox.writeCloudConfig({ "project-id": "previewed" })}`,
    `--kubeconfig=${controlPlane.kubeconfig}`,
  ];
  const [all, one, preview] = await Promise.all([
    sandbox.runCli(["explain", ...flags]),
    sandbox.runCli(["explain", "lost-0", ...flags]),
    sandbox.runCli(["--cloud-provider=gce", "--dry-run", "--once", ...flags]),
  ]);
  const column = (table: string, index: number) =>
    table.split("\n").flatMap((line) => (/^(node\/)?lost-/.test(line) ? line.split(/ {2,}/)[index] : []));
  expect(column(all.stdout, 4)).toEqual([...Array(7).fill("delete (may be held)"), "delete"]);
  expect(one.stdout).toMatch(/It will be deleted.*may wait/);
  const changes = column(preview.stdout, 1);
  expect(changes).toHaveLength(8);
  expect(changes).toContain("Deleting the Node later");
  expect(preview.stderr).not.toContain("have been deleted");
});

test("an API server restart is not taken for the kubelets' silence", async () => {
  const { manager, settled, uidOf, deleted } = await managerOf("restarted");
  const survivor = await settled("survivor", { followVm: false });
  const control = await settled("gone-meanwhile");
  await controlPlane.stopApiServer();
  // Only its kubelet's renewals, which the outage interrupts, protect the survivor now.
  for (const { vm } of [survivor, control]) gce.deleteVm(vm);
  await controlPlane.startApiServer();
  await deleted("gone-meanwhile");
  expect(manager.logs).toContainEqual(expect.objectContaining({ msg: "A watch failed and will be retried" }));
  expect(await uidOf("survivor")).toBe(survivor.uid);
  await survivor.kubelet.silence();
  await survivor.kubelet.setReady("Unknown");
  await deleted("survivor");
});
