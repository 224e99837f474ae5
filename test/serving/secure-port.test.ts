import { X509Certificate } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { request, type RequestOptions } from "node:https";
import { join } from "node:path";
import type { TLSSocket } from "node:tls";
import { collectDefaultMetrics, Registry } from "prom-client";
import { expect, test } from "vitest";
import { freePort } from "../../sandbox/free-port.ts";
import { clientCertificate, createAuthority, serverCertificate } from "../../sandbox/kube/certificates.ts";
import { createServiceAccount } from "../../sandbox/kube/service-account.ts";
import { spawnManager } from "../../sandbox/manager.ts";
import { scenes } from "../controllers/lifecycle/scenes.ts";
import { eventually } from "../support/eventually.ts";
import { useSandbox } from "../support/sandbox.ts";
import { scratch } from "../support/scratch.ts";

const sandbox = await useSandbox({ leaseDurationSeconds: 4 });
const { admin, gce, controlPlane } = sandbox;
const reader = await createServiceAccount(admin, "reader", [{ nonResourceURLs: ["/metrics"], verbs: ["get"] }]);
const stranger = await createServiceAccount(admin, "stranger", []);
const otherAuthority = await createAuthority();
const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });
const ELECTED = ["--leader-elect=true"];

function file(text) {
  const path = join(scratch(), "file");
  writeFileSync(path, text);
  return path;
}

async function start(args: string[], options = {}) {
  const port = await freePort();
  const flags = [`--secure-port=${port}`, "--bind-address=127.0.0.1", "--v=10", ...args];
  const manager = await sandbox.startManager(flags, { wait: false, selfSigned: true, ...options });
  return { ...manager, ...(await reach(port)) };
}

async function startAutoscaler() {
  const { port } = await spawnManager(sandbox, {
    command: [process.execPath, process.env.GCE_CCM_TEST_COMMAND!, "autoscaler"],
    flags: ["--listen=127.0.0.1:0", "--bind-address=127.0.0.1", "--provider=gce"],
    args: [`--secure-port=${await freePort()}`, "--node-group-auto-discovery=mig:namePrefix=pool,max=1"],
  });
  return reach(port);
}

async function reach(port) {
  const get = (path, more: RequestOptions = {}) =>
    new Promise<any>((resolve, reject) => {
      const target = { host: "127.0.0.1", port, path, agent: false, rejectUnauthorized: false };
      request({ ...target, ...more }, (response) => {
        const socket = response.socket as TLSSocket;
        const tls = { cipher: socket.getCipher().standardName, serial: socket.getPeerCertificate().serialNumber };
        response
          .toArray()
          .then((parts) => resolve({ status: response.statusCode, body: parts.join(""), ...tls }), reject);
      })
        .on("error", reject)
        .end();
    });
  await eventually(() => get("/livez"), 80_000);
  const status = async (path, more = {}) => (await get(path, more)).status;
  const scrape = async () => (await get("/metrics", bearer(reader.token))).body as string;
  /** The sample whose line starts with `series`. */
  const value = async (series) =>
    Number(
      (await scrape())
        .split("\n")
        .find((line) => line.startsWith(series))
        ?.split(" ")
        .at(-1),
    );
  return { port, get, status, scrape, value };
}

const leader = await start([...ELECTED, "--node-monitor-period=300ms", "--node-status-update-frequency=1s"]);
await leader.started();
/** Further replicas stand by, so the leader's counts are its own. */
const standby = (args: string[] = [], options = {}) => start([...ELECTED, ...args], options);

test.concurrent("health paths are open to anyone, and take verbose and exclude", async () => {
  for (const path of ["/healthz", "/livez", "/readyz"]) {
    expect(await leader.get(path)).toMatchObject({ status: 200, body: "ok" });
  }
  expect((await leader.get("/readyz?verbose")).body).toBe("[+]ping ok\n[+]ready ok\nreadyz check passed\n");
  expect((await leader.get("/healthz?verbose&exclude=ping")).body).not.toContain("ping");
  expect(await leader.status("/configz")).toBe(404);
  expect(await leader.status("/metrics/../healthz")).toBe(404);
  expect(await leader.status("/healthz", { method: "POST" })).toBe(405);
});

test.concurrent("metrics need a token with the right, and no token is logged", async () => {
  expect(await leader.status("/metrics")).toBe(403);
  expect(await leader.status("/metrics", bearer("not-a-token"))).toBe(401);
  expect(await leader.status("/metrics", { auth: "user:password" })).toBe(401);
  expect(await leader.status("/metrics", { headers: { "x-remote-user": reader.user } })).toBe(403);
  expect(await leader.status("/metrics", bearer(stranger.token))).toBe(403);
  expect(await leader.status("/metrics", bearer(reader.token))).toBe(200);
  expect(leader.lines.join("\n") + (await leader.scrape())).not.toMatch(/not-a-token|eyJ[\w-]{20}/);
});

test.concurrent("a client certificate counts only if the cluster's authority signed it", async () => {
  const trusted = await clientCertificate(controlPlane.authority, reader.user);
  await eventually(async () => expect(await leader.status("/metrics", trusted)).toBe(200));
  expect(await leader.status("/metrics", await clientCertificate(controlPlane.authority, "nobody"))).toBe(403);
  const unknown = await clientCertificate(otherAuthority, reader.user, ["system:masters"]);
  expect(await leader.status("/metrics", unknown)).toBe(401);
  expect(await leader.status("/metrics", { ...unknown, ...bearer(reader.token) })).toBe(200);
  expect(await leader.status("/healthz", unknown)).toBe(200);
});

test.concurrent("a standby is ready, and --client-ca-file replaces the cluster's authority", async () => {
  const replica = await standby([`--client-ca-file=${file(otherAuthority.cert)}`, "--tls-min-version=VersionTLS13"]);
  await eventually(async () => expect(await replica.status("/readyz")).toBe(200));
  expect(await replica.value("leader_election_master_status")).toBe(0);
  expect(await replica.status("/metrics", await clientCertificate(otherAuthority, reader.user))).toBe(200);
  expect(await replica.status("/metrics", await clientCertificate(controlPlane.authority, reader.user))).toBe(401);
  await expect(replica.get("/healthz", { maxVersion: "TLSv1.2" })).rejects.toThrow(/protocol version/);
  expect(await leader.status("/healthz", { maxVersion: "TLSv1.2" })).toBe(200);
});

test.concurrent("without the API server it is alive, unready and closed, and says so once", async () => {
  const proxy = await sandbox.startProxy();
  proxy.cut();
  const replica = await standby([], { server: proxy.url });
  for (const caller of [{}, bearer(reader.token), bearer(stranger.token)]) {
    expect(await replica.get("/metrics", caller)).toMatchObject({ status: 503, body: "access could not be checked\n" });
  }
  expect(await replica.status("/livez")).toBe(200);
  expect(await replica.get("/readyz")).toMatchObject({
    status: 500,
    body: "[+]ping ok\n[-]ready failed: reason withheld\nreadyz check failed\n",
  });
  expect(await replica.status("/readyz?exclude=ready")).toBe(200);
  proxy.restore();
  await eventually(async () => expect(await replica.status("/metrics", bearer(reader.token))).toBe(200));
  expect(replica.logs.filter(({ msg }) => msg.includes("access could not be checked"))).toHaveLength(1);
  expect(replica.lines.join("\n")).not.toMatch(/eyJ[\w-]{20}/);
});

test.concurrent("metrics are closed when the kubeconfig for reviews may not make them", async () => {
  const kubeconfig = await controlPlane.kubeconfigFor({ token: stranger.token });
  const replica = await standby([`--authorization-kubeconfig=${kubeconfig}`]);
  expect(await replica.status("/metrics", bearer(reader.token))).toBe(503);
  expect(await replica.status("/metrics", bearer("not-a-token"))).toBe(401);
});

test.concurrent("its own certificate is served, and replaced once both files are", async () => {
  const [old, renewed] = await Promise.all([serverCertificate(otherAuthority), serverCertificate(otherAuthority)]);
  const [cert, key] = [file(old.cert), file(old.key)];
  const replica = await standby([`--tls-cert-file=${cert}`, `--tls-private-key-file=${key}`]);
  const served = async () =>
    (await replica.get("/healthz", { ca: otherAuthority.cert, rejectUnauthorized: true })).serial;
  writeFileSync(cert, renewed.cert);
  await eventually(() => expect(replica.lines.join()).toContain("serving certificate could not be read"));
  expect(await served()).toBe(new X509Certificate(old.cert).serialNumber);
  writeFileSync(key, renewed.key);
  await eventually(async () => expect(await served()).toBe(new X509Certificate(renewed.cert).serialNumber));
  expect(await replica.status("/metrics", await clientCertificate(controlPlane.authority, reader.user))).toBe(200);
});

test.concurrent("Gardener's cipher suites are the only ones of TLS 1.2, and leave TLS 1.3 on", async () => {
  const suites = ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"];
  const replica = await standby([`--tls-cipher-suites=${suites.join()}`]);
  const offering = (ciphers) => replica.get("/healthz", { maxVersion: "TLSv1.2", ciphers });
  expect((await offering("ECDHE-RSA-AES128-GCM-SHA256")).cipher).toBe(suites[0]);
  expect((await offering("ECDHE-RSA-AES256-GCM-SHA384")).cipher).toBe(suites[1]);
  await expect(offering("ECDHE-RSA-CHACHA20-POLY1305")).rejects.toThrow(/handshake failure/);
  expect(await replica.status("/healthz", { minVersion: "TLSv1.3" })).toBe(200);
});

test.concurrent.for([
  ["a port in use", [], /cannot serve on port \d+: .*EADDRINUSE.*--secure-port/],
  ["an unknown cipher suite", ["--tls-cipher-suites=TLS_NONE"], /names no suite/],
  ["a broken authority", [`--client-ca-file=${file("-----BEGIN CERTIFICATE-----\nAA")}`], /Correct --client-ca-file/],
] as const)("%s stops it before it writes", async ([, args, message]) => {
  const flags = [`--secure-port=${leader.port}`, "--bind-address=127.0.0.1", ...args];
  const manager = await sandbox.startManager(flags, { wait: false });
  expect(await manager.exited).toMatchObject({ code: 1 });
  expect(manager.lines.join("\n")).toMatch(message);
  expect(await manager.writes()).toEqual([]);
});

test("metrics count initialised, waiting and deleted Nodes", async () => {
  const { settled, deleted } = scenes(sandbox);
  const { value } = leader;
  expect(await value('gce_ccm_node_deletions_total{reason="vmGone"}')).toBe(0);
  const [{ vm }] = await Promise.all([settled("doomed"), settled("kept"), sandbox.startKubelet({ name: "stray" })]);
  gce.deleteVm(vm);
  await deleted("doomed");
  await eventually(async () => {
    expect(await value('gce_ccm_node_deletions_total{reason="vmGone"}')).toBe(1);
    expect(await value('gce_ccm_nodes_waiting{reason="InstanceNotFound"}')).toBe(1);
  });
  expect(await value("node_controller_initial_node_sync_delay_seconds_count")).toBe(2);
  expect(await value('node_controller_cloud_provider_taint_removal_delay_seconds_bucket{le="1024"}')).toBe(2);
  expect(await value("leader_election_master_status")).toBe(1);
  expect(await value('running_managed_controllers{name="cloud-node-controller"')).toBe(1);
  expect(await value('workqueue_adds_total{name="Nodes"}')).toBeGreaterThanOrEqual(3);
  expect(await value('gce_ccm_call_budget_available{quota="reads"}')).toBeGreaterThan(0);
  expect(await value('gce_ccm_call_budget_waiting{quota="reads"}')).toBe(0);
  expect(await value("get_token_fail_count")).toBe(0);
  expect(await value('cloudprovider_gce_api_request_duration_seconds_count{request="instances_get"')).toBeGreaterThan(
    0,
  );
});

test("a cloud outage ages the inventory and counts errors, but fails no health check", async () => {
  const age = () => leader.value("gce_ccm_inventory_age_seconds");
  const end = gce.inject({ match: {}, fault: { kind: "error", status: 503 } });
  await eventually(async () => expect(await age()).toBeGreaterThan(4));
  expect(await leader.value("cloudprovider_gce_api_request_errors{")).toBeGreaterThan(0);
  for (const path of ["/healthz", "/livez", "/readyz"]) expect(await leader.status(path)).toBe(200);
  end();
  await eventually(async () => expect(await age()).toBeLessThan(4));
});

test("a TypeError is logged as an error with its place in the source, and counted", async () => {
  // It stands in for a fault of ours, in the write to one Node.
  const fault = `
    const encode = encodeURIComponent;
    globalThis.encodeURIComponent = (text) => {
      if (text !== "faulty" || !new Error().stack.includes("setAddresses")) return encode(text);
      throw Object.assign(new TypeError("planted"), { headers: { authorization: "hunter2" } });
    };`;
  gce.addProject({ id: "faulty" });
  const config = await sandbox.writeCloudConfig({ "project-id": "faulty" });
  const manager = await start([`--cloud-config=${config}`, "--controllers=cloud-node"], {
    env: { NODE_OPTIONS: `--require=${file(fault)}` },
  });
  const count = async () =>
    /^gce_ccm_internal_errors_total (\d+)/m.exec((await manager.get("/metrics", bearer(reader.token))).body)?.[1];
  expect(await count()).toBe("0");
  const vm = gce.addVm({ name: "faulty", project: "faulty" });
  await sandbox.startKubelet({ name: vm.name, providerID: vm.providerId }, vm);
  await eventually(async () => expect(Number(await count())).toBeGreaterThan(0));
  await manager.stop();
  await admin.delete("/api/v1/nodes/faulty");

  const { error, frames } = manager.logs.find(({ level }) => level === "error")!;
  expect(error).toBe("TypeError: planted");
  const [, path, line] = /\((src\/kube\/node-writer\.ts):(\d+):\d+\)/.exec(frames.join("\n"))!;
  const source = readFileSync(new URL(`../../${path}`, import.meta.url), "utf8").split("\n");
  expect(source[Number(line) - 1]).toContain("encodeURIComponent(");
  expect(manager.lines.join("\n")).not.toContain("hunter2");
});

test("docs/metrics.md lists exactly the metrics that are served, with their types", async () => {
  const page = readFileSync(new URL("../../docs/metrics.md", import.meta.url), "utf8");
  const pairs = (text, pattern) => [...text.matchAll(pattern)].map(([, name, type]) => `${name} ${type}`).toSorted();
  const podNetwork = await start([
    "--leader-elect=false",
    "--controllers=nodeipam,route,service",
    "--allocate-node-cidrs",
    "--cluster-cidr=10.4.0.0/14",
  ]);
  await podNetwork.started();
  const scrapes = await Promise.all([leader, podNetwork, await startAutoscaler()].map(({ scrape }) => scrape()));
  const served = pairs(scrapes.join(""), /^# TYPE (\S+) (\w+)/gm);
  // The page names the library's defaults as a whole, since they differ between systems.
  const register = new Registry();
  collectDefaultMetrics({ register, eventLoopMonitoringPrecision: 10_000 });
  const defaults = register.getMetricsAsArray().map(({ name, type }) => `${name} ${type}`);
  expect(new Set(served)).toEqual(new Set([...pairs(page, /^\| `(\w+)` +\| (\w+)/gm), ...defaults]));
});
