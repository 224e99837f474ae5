import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { TaintKey } from "../../src/kube/well-known.ts";
import { Child } from "../../sandbox/child.ts";
import { freePort } from "../../sandbox/free-port.ts";
import { NODES } from "../../sandbox/kube/admin.ts";
import { clientCertificate, serverCertificate } from "../../sandbox/kube/certificates.ts";
import { QUICK, scenes } from "../controllers/lifecycle/scenes.ts";
import { startBrokenCli } from "../support/cli.ts";
import { eventually } from "../support/eventually.ts";
import { useSandbox } from "../support/sandbox.ts";
import { INSTALLERS } from "./installers.ts";

const sandbox = await useSandbox({ leaseDurationSeconds: 4 });
const { admin, controlPlane, gce } = sandbox;
const MAIN = "installed-manager";
const NODE_CONTROLLER = "system:serviceaccount:kube-system:node-controller";

await admin.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", {
  metadata: { name: MAIN },
  roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" },
  subjects: [{ kind: "User", name: MAIN }],
});
await admin.create("/api/v1/namespaces", { metadata: { name: "openshift-cloud-controller-manager" } });
gce.addProject({ id: "lynx-host-prj", network: "shared-net", subnetwork: "lynx-workers" });
const kubeconfig = await controlPlane.kubeconfigFor(await clientCertificate(controlPlane.authority, MAIN));
const serving = await serverCertificate(controlPlane.authority);

function fileWith(text: string) {
  const path = join(controlPlane.folder, randomUUID());
  writeFileSync(path, text);
  return path;
}

/** Default credentials whose token service is on loopback. */
async function credentialsFile() {
  const server = createServer((_, response) => {
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ access_token: gce.tokens.mint(), token_type: "Bearer", expires_in: 3600 }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return fileWith(
    JSON.stringify({
      type: "external_account",
      audience: "pool",
      subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
      token_url: url,
      cloud_resource_manager_url: url,
      credential_source: { file: fileWith("subject") },
    }),
  );
}

/** Not `startManager`, whose own flags could make up for one that an installer lacks. */
async function install({ flags, config, ...installer }: (typeof INSTALLERS)[number]) {
  const port = await freePort();
  const args = flags.split(" ").map((flag) =>
    flag
      .replace(/(?<=^--cloud-config=).*/, () => fileWith(config.replace(/https:\S+/, gce.tokenBroker.url)))
      .replace("/etc/ccm/kubeconfig", kubeconfig)
      .replace("/etc/ccm/tls.crt", () => fileWith(serving.cert))
      .replace("/etc/ccm/tls.key", () => fileWith(serving.key))
      .replace("=10258", `=${port}`),
  );
  // In place of the Pod's own credentials and network.
  const pod = [`--kubeconfig=${kubeconfig}`, `--secure-port=${port}`, "--bind-address=127.0.0.1"];
  const credentials = installer.credentialsFile ? await credentialsFile() : undefined;
  const lines: string[] = [];
  const child = new Child(process.execPath, [process.env.GCE_CCM_TEST_COMMAND!, ...pod, ...args], {
    env: { ...process.env, ...gce.env, GOOGLE_APPLICATION_CREDENTIALS: credentials },
    onLine: (line) => lines.push(line),
  });
  onTestFinished(async () => void (await child.stop("SIGTERM")));
  return { child, lines, logs: (text: string) => child.ready(() => lines.some((line) => line.includes(text))) };
}

const initialised = (name: string) =>
  eventually(async () => expect(await sandbox.taints(name)).not.toContain(TaintKey.uninitialized));

test.for(INSTALLERS)("$name's command line and gce.conf initialise a Node", async (installer) => {
  const project = installer.project && gce.addProject(installer.project).id;
  gce.clearCalls();
  gce.metadata.clearCalls();
  const { child, lines, logs } = await install(installer);
  const { vm } = await sandbox.join({ name: installer.name.toLowerCase().replace(" ", "-"), project });
  // The next installer has another project, which a Node left from this one would put in doubt.
  onTestFinished(async () => void (await admin.delete(`/api/v1/nodes/${vm.name}`)));
  await logs("Controllers started");
  await initialised(vm.name);
  expect((await sandbox.node(vm.name)).spec.providerID).toBe(vm.providerId);
  expect(new Set(gce.calls.map(({ tokenSource }) => tokenSource))).toEqual(new Set([installer.tokenSource]));
  expect(gce.metadata.countCalls() === 0).toBe(installer.name === "Gardener");
  // Every installer asks for the service controller.
  expect(lines.find((line) => line.includes("Controllers started"))).toContain("service-lb-controller");
  expect(await child.stop("SIGTERM")).toEqual({ code: 0, signal: null });
  expect(gce.rejected).toEqual([]);
});

test("with KubeOne's arguments and a log on a full disk, it initialises a Node, and fails only once stopped", async () => {
  const args = [
    ..."/go-runner --redirect-stderr=true /cloud-controller-manager --cloud-provider=gce --v=2".split(" "),
    "--controllers=*,-node-ipam-controller,-node-route-controller",
    `--kubeconfig=${kubeconfig}`,
    "--secure-port=0",
  ];
  const { child, ended } = startBrokenCli(args, { stderr: "full" }, { env: gce.env });
  onTestFinished(() => void child.kill("SIGKILL"));
  const { vm } = await sandbox.join({ name: "unlogged" });
  onTestFinished(async () => void (await admin.delete(`/api/v1/nodes/${vm.name}`)));
  await Promise.race([initialised(vm.name), ended]);
  expect(child.exitCode).toBeNull();
  child.kill("SIGTERM");
  expect((await ended).code).toBe(1);
});

test("controllers write as their own account, which is created, though the main identity has a certificate", async () => {
  const account = "/api/v1/namespaces/kube-system/serviceaccounts/node-controller";
  if (await admin.get(account)) await admin.delete(account);
  const earlier = (await controlPlane.requests()).length;
  await install(INSTALLERS[0]!);
  await scenes(sandbox).controlIsDeleted();
  expect(await admin.get(account)).toBeDefined();
  await eventually(async () => {
    const requests = (await controlPlane.requests()).slice(earlier);
    const usersOf = (match) => [...new Set(requests.filter(match).map(({ user }) => user))];
    expect(usersOf(({ verb }) => verb === "delete")).toEqual([NODE_CONTROLLER]);
    expect(usersOf(({ write, resource }) => write && resource.startsWith("nodes"))).toEqual([NODE_CONTROLLER]);
    expect(usersOf(({ resource, namespace }) => resource === "events" && namespace === "default")).toEqual([
      NODE_CONTROLLER,
    ]);
    expect(usersOf(({ verb, resource }) => verb === "watch" || resource === "leases")).toEqual([MAIN]);
  });
});

test("the out-of-service taint is opt-in, marks only a silent, powered-off VM's Node, and leaves with the cause", async () => {
  const { settled, controlIsDeleted } = scenes(sandbox, gce.addProject({ id: "fenced-prj" }).id);
  const flags = [
    ...QUICK,
    "--leader-elect=false",
    `--cloud-config=${await sandbox.writeCloudConfig({ "project-id": "fenced-prj" })}`,
  ];
  // Nodes left in this project would put the next tests' project-id in doubt.
  onTestFinished(async () => void (await admin.delete(NODES)));
  const theirs = { key: TaintKey.outOfService, value: "nodeshutdown", effect: "NoExecute" };
  const taints = async (name: string) => (await sandbox.node(name)).spec.taints ?? [];
  const marks = async (name: string) => (await taints(name)).filter(({ key }) => key === TaintKey.outOfService);

  const plain = await sandbox.startManager(flags);
  const [off, suspended, talking, mute, fenced] = await Promise.all([
    settled("off"),
    settled("suspended"),
    settled("talking", { followVm: false }),
    settled("mute"),
    settled("fenced"),
  ]);
  await admin.merge(`${NODES}/fenced`, { spec: { taints: [theirs] } });
  for (const { vm } of [off, talking, fenced]) gce.stopVm(vm);
  gce.stopVm(suspended.vm, "SUSPENDED");
  await mute.kubelet.silence();
  await eventually(async () => expect(await sandbox.taints("off")).toContain(TaintKey.shutdown));
  await controlIsDeleted();
  expect(await marks("off")).toEqual([]);
  await plain.stop();

  await sandbox.startManager([...flags, "--out-of-service-taint"]);
  const later = await settled("off-later");
  gce.stopVm(later.vm);
  for (const name of ["off", "off-later"]) {
    await eventually(async () => expect(await marks(name)).toEqual([{ ...theirs, value: "gce-ccm" }]));
    expect(gce.countCalls({ method: "instances.get", name })).toBeGreaterThan(0);
  }
  for (const name of ["suspended", "talking", "mute"]) expect(await marks(name), name).toEqual([]);
  for (const { vm } of [off, fenced]) gce.startVm(vm);
  await eventually(async () => expect([await taints("off"), await taints("fenced")]).toEqual([[], [theirs]]));
});

test("it waits for an API server that is not up yet", async () => {
  await sandbox.join("early");
  await controlPlane.stopApiServer();
  const { logs } = await install(INSTALLERS[0]!);
  await logs("waiting for the API server");
  await controlPlane.startApiServer();
  await initialised("early");
});
