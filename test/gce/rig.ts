import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { loadGceConfig } from "../../src/config/gce-config.ts";
import { createInstances } from "../../src/instances/create.ts";
import type { ConnectOptions } from "../../src/instances/options.ts";
import { connectCompute } from "../../src/gce/cloud.ts";
import type { CallLimits } from "../../src/gce/transport.ts";
import { type Clock, systemClock } from "../../src/runtime/clock.ts";
import { createRuntime } from "../../src/runtime/runtime.ts";
import { type GceSimulatorOptions, startGceSimulator } from "../../sandbox/gce/simulator.ts";
import { scratch } from "../support/scratch.ts";

export const { signal } = new AbortController();
export const PLACED = "project-id = rig-project\nlocal-zone = us-central1-a";
export const KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample0 laptop";
export const fail = (status: number, reason?: string) => ({ kind: "error", status, reason }) as const;

export function fileWith(text: string) {
  const path = join(scratch(), "file");
  writeFileSync(path, text);
  return path;
}

/** Backoffs pass a hundred times faster. */
const hurried: Clock = { ...systemClock, sleep: (ms, signal) => systemClock.sleep(ms / 100, signal) };

interface RigOptions extends GceSimulatorOptions {
  conf?: string;
  limits?: Partial<CallLimits>;
  clock?: Clock;
}

/** A simulator and clients for it. It sets this process's environment, so tests take turns. */
export async function startRig({ conf = "", limits, clock = hurried, ...options }: RigOptions = {}) {
  const gce = await startGceSimulator(options);
  const noProxy = { HTTPS_PROXY: "", https_proxy: "", HTTP_PROXY: "", http_proxy: "" };
  for (const [name, value] of Object.entries({ ...gce.env, ...noProxy })) vi.stubEnv(name, value);
  const logs: string[] = [];
  const note = (fields: object, message: string) => void logs.push(message + JSON.stringify(fields));
  const logger = { trace: note, debug: note, info: note, warn: note, error: note };
  onTestFinished(async () => {
    await gce.close();
    vi.unstubAllEnvs();
    expect(gce.rejected).toEqual([]);
    for (const token of gce.tokens.issued) expect(logs.join()).not.toContain(token);
  });
  const runtime = createRuntime({ clock, log: logger });
  const cloudConfig = fileWith(`[global]\n${conf.replace("BROKER", gce.tokenBroker.url)}\n`);
  const { config } = await loadGceConfig(cloudConfig, gce.env);
  const { qps = 1000, burst = 1000, timeoutMs = 20_000 } = limits ?? {};
  const flags = { gceApiQps: qps, gceApiBurst: burst, gceApiTimeoutMs: timeoutMs };
  const connection = connectCompute(config, flags, runtime);
  const { compute } = connection;
  const list = `projects/${gce.project.id}/zones/us-central1-a/instances`;
  return {
    gce,
    connection,
    compute,
    runtime,
    logs,
    list,
    cloudConfig,
    get: (name = "control-plane", stop = signal) => compute.get<any>(`${list}/${name}`, {}, stop),
    // A connection locates its cloud only once.
    locate: () => connectCompute(config, flags, runtime).cloud.get(signal),
    connect: (more?: ConnectOptions) => createInstances({ cloudConfig, logger, ...more }),
  };
}

/** A loopback server that closes with the test. */
export async function serve(listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}
