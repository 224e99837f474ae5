import { get } from "node:https";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../../sandbox/free-port.ts";
import { createServiceAccount } from "../../../sandbox/kube/service-account.ts";
import { fail } from "../../gce/rig.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { permissionsOf, SHIPPED_PERMISSIONS } from "../../support/shipped.ts";
import { startAutoscaler } from "./client.ts";

const permissions = [...SHIPPED_PERMISSIONS, ...permissionsOf("instance-groups")];
const sandbox = await useSandbox({ leaseDurationSeconds: 4, gce: { project: { permissions } } });
const { gce, admin, controlPlane } = sandbox;
gce.groups.addTemplate({ name: "v1" });
gce.groups.addGroup({ name: "workers", template: "v1", size: 0 });

async function start(...args: string[]) {
  const server = await startAutoscaler(["--node-group-auto-discovery=mig:namePrefix=work,max=5", ...args], sandbox.env);
  onTestFinished(async () => void (await server.child.stop()));
  return server;
}

test("a group grows from zero, meets a stock-out, and loses a node whose Node then goes", async () => {
  const [{ call }] = await Promise.all([start(), sandbox.startManager()]);
  const [{ id }] = (await call("NodeGroups")).nodeGroups;
  const loop = async (): Promise<any[]> => {
    await call("Refresh");
    return (await call("NodeGroupNodes", { id })).instances;
  };
  expect(await loop()).toEqual([]);
  const template = (await call("NodeGroupTemplateNodeInfo", { id })).nodeInfo;

  await call("NodeGroupIncreaseSize", { id, delta: 2 });
  const names = (await loop()).map((instance) => instance.id.split("/").at(-1));
  expect(names).toHaveLength(2);
  for (const name of names) await eventually(async () => expect(await sandbox.taints(name)).toEqual([]));
  const { spec, metadata } = await sandbox.node(names[0]);
  const node = { name: names[0], providerID: spec.providerID, labels: metadata.labels };
  expect((await call("NodeGroupForNode", { node })).nodeGroup.id).toBe(id);
  const type = "node.kubernetes.io/instance-type";
  expect(template.metadata.labels).toHaveProperty([type], metadata.labels[type]);

  gce.groups.failCreation("workers", [{ code: "ZONE_RESOURCE_POOL_EXHAUSTED", message: "None left." }]);
  await call("NodeGroupIncreaseSize", { id, delta: 1 });
  const failed = (await loop()).find(({ status }) => status.errorInfo);
  expect(failed.status.errorInfo).toMatchObject({ errorCode: "RESOURCE_POOL_EXHAUSTED", instanceErrorClass: 1 });
  const annotations = { "k8s.io/cluster-autoscaler/fake-node-reason": "create-error" };
  await call("NodeGroupDeleteNodes", { id, nodes: [{ name: failed.id, providerID: failed.id, annotations }] });

  await call("NodeGroupDeleteNodes", { id, nodes: [node] });
  await eventually(async () => expect(await sandbox.node(names[0])).toBeUndefined());
  expect(await loop()).toHaveLength(1);
  expect(await call("NodeGroupTargetSize", { id })).toEqual({ targetSize: 1 });
  expect(await sandbox.taints(names[1])).toEqual([]);
});

test("it is ready once the groups have been listed, and shows metrics only to those allowed", async () => {
  const reader = await createServiceAccount(admin, "reader", [{ nonResourceURLs: ["/metrics"], verbs: ["get"] }]);
  const reviewer = await createServiceAccount(admin, "reviewer", [
    {
      apiGroups: ["authentication.k8s.io", "authorization.k8s.io"],
      resources: ["tokenreviews", "subjectaccessreviews"],
      verbs: ["create"],
    },
  ]);
  const [port, kubeconfig] = [await freePort(), await controlPlane.kubeconfigFor(reviewer)];
  const read = (path, headers = {}) =>
    new Promise<any>((resolve, reject) => {
      get({ host: "127.0.0.1", port, path, headers, agent: false, rejectUnauthorized: false }, (response) =>
        response.toArray().then((parts) => resolve({ status: response.statusCode, body: parts.join("") }), reject),
      ).on("error", reject);
    });
  const mend = gce.inject({ match: { method: "instanceGroupManagers.aggregatedList" }, fault: fail(403) });
  const { call, child } = await start(`--secure-port=${port}`, `--kubeconfig=${kubeconfig}`);
  expect([(await read("/healthz")).status, (await read("/readyz")).status]).toEqual([200, 500]);
  mend();
  await eventually(async () => expect((await read("/readyz")).status).toBe(200));

  await call("GPULabel");
  expect((await read("/metrics")).status).toBe(403);
  const { body } = await read("/metrics", { authorization: `Bearer ${reader.token}` });
  expect(body).toContain('gce_ccm_autoscaler_groups{readable="true"} 1');
  expect(body).toContain('gce_ccm_autoscaler_request_duration_seconds_count{method="GPULabel",code="OK"} 1');
  expect(body).toContain('gce_ccm_autoscaler_requests_total{method="GPULabel",code="OK"} 1');
  expect(body).toMatch(/^cluster_autoscaler_gce_request_count{resource="instance_group_managers",verb="list"} [1-9]/m);
  expect(await child.stop("SIGTERM")).toEqual({ code: 0, signal: null });
});
