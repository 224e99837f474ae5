import { Client, credentials } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { Agent, request } from "undici";
import { expect, test } from "vitest";
import { Child } from "../../../sandbox/child.ts";
import { eventually } from "../../support/eventually.ts";
import { useSandbox } from "../../support/sandbox.ts";
import { permissionsOf, SHIPPED_PERMISSIONS } from "../../support/shipped.ts";

// Written apart from the server's proto file. Only the API server decodes the Node itself.
const { root } = protobuf.parse(`syntax = "proto3";
  message Request { string id = 1; Options defaults = 2; }
  message Groups { repeated Group groups = 1; }
  message Group { string id = 1; }
  message Template { bytes nodeInfo = 1; bytes nodeBytes = 2; }
  message Answer { Options options = 1; }
  message Options { double threshold = 1; Count oldUnneeded = 3; Count oldUnready = 4; Count unneeded = 8; Count unready = 9; }
  message Count { int64 count = 1; }
  message Envelope { TypeMeta typeMeta = 1; bytes raw = 2; }
  message TypeMeta { string apiVersion = 1; string kind = 2; }`);
const encode = (type: string, value: object) => Buffer.from(root.lookupType(type).encode(value).finish());

const permissions = [...SHIPPED_PERMISSIONS, ...permissionsOf("instance-groups")];
const sandbox = await useSandbox();
const { gce, admin, controlPlane } = sandbox;
gce.project.setPermissions(permissions);

function addGroup(name: string, properties: object, metadata: Record<string, string> = {}, place: object = {}) {
  const items = Object.entries(metadata).map(([key, value]) => ({ key, value }));
  gce.groups.addTemplate({ name, properties: { ...properties, metadata: { items } } });
  return gce.groups.addGroup({ name, template: name, size: 1, ...place }).selfLink;
}

const boot = { boot: true, initializeParams: { diskSizeGb: "100", diskType: "pd-ssd" } };
const ssd = { type: "SCRATCH", initializeParams: { diskType: "local-ssd" } };
const urls = [
  addGroup(
    "worked",
    { machineType: "n2-custom-4-16384", disks: [boot] },
    {
      "kube-env": "AUTOSCALER_ENV_VARS: kube_reserved=cpu=80m,memory=1Gi;node_labels=pool=batch,x.io/empty=\n",
      "gce-ccm-node-taints": "a=b:NoSchedule\na:NoExecute",
      "gce-ccm-autoscaling-options": "scaledownunneededtime=2m",
    },
  ),
  addGroup(
    "spot",
    { machineType: "g2-standard-4", disks: [boot, ssd], scheduling: { provisioningModel: "SPOT" } },
    { "gce-ccm-ephemeral-storage-local-ssd-count": "1" },
  ),
  addGroup("arm".padEnd(58, "x"), { machineType: "t2a-standard-4" }, {}, { region: "us-central1" }),
  addGroup(
    "narrow",
    { machineType: "n1-standard-4", guestAccelerators: [{ acceleratorType: "nvidia-tesla-t4", acceleratorCount: 2 }] },
    {},
    { region: "us-central1", zones: ["us-central1-b"] },
  ),
  addGroup("broken", {}, { "kube-env": "TOKEN: [hunter2" }),
];

const lines: string[] = [];
const flags = ["--listen=127.0.0.1:0", "--secure-port=0", ...urls.map((url) => `--nodes=0:3:${url}`)];
const server = new Child(process.execPath, [process.env.GCE_CCM_TEST_COMMAND!, "autoscaler", ...flags], {
  env: { ...process.env, ...sandbox.env, KUBERNETES_SERVICE_HOST: undefined },
  onLine: (line) => lines.push(line),
});
sandbox.onClose(() => server.stop());
const serving = () => lines.find((line) => line.includes("Serving the autoscaler"));
await Promise.all([server.ready(() => serving() !== undefined), sandbox.startManager()]);
const client = new Client(`127.0.0.1:${JSON.parse(serving()!).port}`, credentials.createInsecure(), {
  "grpc.enable_http_proxy": 0,
});
sandbox.onClose(() => client.close());

function call(method: string, reply: string, message: object) {
  const type = root.lookupType(reply);
  return new Promise<any>((resolve, reject) => {
    client.makeUnaryRequest(
      `/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/${method}`,
      (value) => encode("Request", value),
      (bytes) => type.toObject(type.decode(bytes), { longs: Number }),
      message,
      (error, value) => (error ? reject(error) : resolve(value)),
    );
  });
}

const { groups } = await call("NodeGroups", "Groups", {});
const idOf = (name: string) => groups.find(({ id }) => id.endsWith(`/${name}`)).id;

/** The group's template, as the API server reads it in a dry-run create. */
async function templateOf(group: string) {
  const { nodeInfo, nodeBytes } = await call("NodeGroupTemplateNodeInfo", "Template", { id: idOf(group) });
  expect(nodeInfo).toEqual(nodeBytes);
  const envelope = encode("Envelope", { typeMeta: { apiVersion: "v1", kind: "Node" }, raw: nodeBytes });
  const { tls, headers } = await admin.client.credentials.identity.get(admin.signal);
  const dispatcher = new Agent({ connect: tls });
  sandbox.onClose(() => dispatcher.close());
  const { statusCode, body } = await request(`${controlPlane.url}/api/v1/nodes?dryRun=All`, {
    method: "POST",
    dispatcher,
    headers: {
      "content-type": "application/vnd.kubernetes.protobuf",
      accept: "application/json",
      ...headers,
    },
    body: Buffer.concat([Buffer.from("k8s\0"), envelope]),
  });
  const node: any = await body.json();
  expect(statusCode, node.message).toBe(201);
  return node;
}

test("the API server reads the labels, taints and capacity that were meant", async () => {
  const { metadata, spec, status } = await templateOf("worked");
  expect(metadata.labels).toMatchObject({ pool: "batch", "x.io/empty": "", "kubernetes.io/hostname": metadata.name });
  // Admission gives every new Node the not-ready taint.
  expect(spec.taints.filter(({ key }) => key !== "node.kubernetes.io/not-ready")).toEqual([
    { key: "a", value: "b", effect: "NoSchedule" },
    { key: "a", effect: "NoExecute" },
  ]);
  expect(status.capacity).toEqual({
    cpu: "4",
    pods: "110",
    memory: "16797482877",
    "ephemeral-storage": "101136648372",
  });
  expect(status.allocatable).toEqual({
    cpu: "3920m",
    pods: "110",
    memory: "15618883453",
    "ephemeral-storage": "91022983535",
  });
  expect(status.conditions[0]).toMatchObject({ type: "Ready", status: "True" });
  expect(Date.parse(status.conditions[0].lastTransitionTime)).toBeLessThan(Date.now() - 59_000);
});

test("GPUs and local SSDs are read from Compute", async () => {
  expect((await templateOf("spot")).status.capacity).toMatchObject({
    "nvidia.com/gpu": "1",
    "ephemeral-storage": `${375 * 2 ** 30 - 7289472 * 1024}`,
  });
  expect((await templateOf("narrow")).status.capacity["nvidia.com/gpu"]).toBe("2");
});

test("a regional arm64 group with a long name gives a valid Node without a zone", async () => {
  const { labels } = (await templateOf("arm".padEnd(58, "x"))).metadata;
  expect(labels).toMatchObject({ "kubernetes.io/arch": "arm64", "topology.kubernetes.io/region": "us-central1" });
  expect(Object.keys(labels).filter((key) => key.endsWith("/zone"))).toEqual([]);
});

test.each([
  ["worked", undefined],
  ["narrow", undefined],
  ["spot", "spot"],
])("the template of %s has every label that the controller manager gives its member", async (group, model) => {
  const { name } = gce.groups.members(group)[0]!;
  await eventually(async () => expect((await sandbox.node(name)).spec.providerID).toBeDefined());
  const isKubelets = (key: string) => /^(beta\.)?kubernetes\.io\/(os|arch|hostname)$/.test(key);
  const given = Object.entries((await sandbox.node(name)).metadata.labels).filter(([key]) => !isKubelets(key));
  expect(given.length).toBeGreaterThanOrEqual(6);
  const { labels } = (await templateOf(group)).metadata;
  expect(labels).toMatchObject(Object.fromEntries(given));
  expect(labels["gce-ccm.io/provisioning-model"]).toBe(model);
});

test("a broken kube-env fails its group, and reaches neither the caller nor the log", async () => {
  const error = await call("NodeGroupTemplateNodeInfo", "Template", { id: idOf("broken") }).catch((caught) => caught);
  expect(error.details).toContain("the kube-env of template broken is not valid YAML");
  await eventually(() => expect(lines.join()).toContain("not valid YAML"));
  expect(error.details + lines.join()).not.toContain("hunter2");
});

test.each([{ oldUnready: { count: 60e9 } }, { unready: { count: 60 } }])(
  "with the defaults %j, options come in both forms, or not at all without overrides",
  async (durations) => {
    const defaults = { threshold: 0.5, ...durations };
    expect((await call("NodeGroupGetOptions", "Answer", { id: idOf("worked"), defaults })).options).toEqual({
      threshold: 0.5,
      oldUnneeded: { count: 120e9 },
      oldUnready: { count: 60e9 },
      unneeded: { count: 120 },
      unready: { count: 60 },
    });
    expect(await call("NodeGroupGetOptions", "Answer", { id: idOf("spot"), defaults })).toEqual({});
  },
);
