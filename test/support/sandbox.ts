import { join } from "node:path";
import type { V1PolicyRule } from "@kubernetes/client-node";
import { Agent, request } from "undici";
import { afterAll, afterEach } from "vitest";
import { NODES } from "../../sandbox/kube/admin.ts";
import type { ApiRequest } from "../../sandbox/kube/audit.ts";
import { startControlPlane } from "../../sandbox/kube/control-plane.ts";
import { createServiceAccount } from "../../sandbox/kube/service-account.ts";
import { type ManagerOptions, spawnManager, STARTED_MESSAGE } from "../../sandbox/manager.ts";
import { type SandboxOptions, startSandbox } from "../../sandbox/sandbox.ts";
import { type CliOptions, runCli } from "./cli.ts";
import { command } from "./command.ts";
import { borrowControlPlane } from "./control-planes.ts";
import { eventually } from "./eventually.ts";
import { mirror } from "./mirror.ts";
import { startProxy } from "./proxy.ts";
import { installationFor, SHIPPED_PERMISSIONS } from "./shipped.ts";

const EVENTS = "/api/v1/events";
const LOG_LINES_SHOWN = 150;

const isElection = ({ namespace, resource }: ApiRequest) =>
  namespace === "kube-system" && (resource === "leases" || resource === "events");

export interface TestSandboxOptions extends SandboxOptions {
  /** True starts a control plane for this file alone, where one is otherwise emptied and used again. */
  ownControlPlane?: boolean;
}

export type TestManagerOptions = Omit<ManagerOptions, "command" | "args" | "onLine" | "flags" | "grants"> & {
  /** What its service account may do, in place of the shipped RBAC. */
  rules?: readonly V1PolicyRule[];
  /** True has it make its own certificate, as it does by default. */
  selfSigned?: boolean;
  /** False returns at once, instead of when the controllers have started. */
  wait?: boolean;
};

/**
 * One sandbox for a test file: `const sandbox = await useSandbox()` at its top. Everything started
 * through it ends with the file, and a failed test prints the logs of the managers it overlapped.
 */
export async function useSandbox({ ownControlPlane, ...options }: TestSandboxOptions = {}) {
  const getControlPlane = ownControlPlane ? startControlPlane : borrowControlPlane;
  const sandbox = await startSandbox({ audit: true, goGcPercent: 800, ...options }, getControlPlane);
  const { admin, controlPlane, gce } = sandbox;
  const project = options.gce?.project;
  if (typeof project !== "object" || !project.permissions) gce.project.setPermissions(SHIPPED_PERMISSIONS);
  const { addProject } = gce;
  gce.addProject = (spec) => addProject({ permissions: SHIPPED_PERMISSIONS, ...spec });
  const outputs: { user: string; lines: string[]; endedAt?: number }[] = [];

  let reader: ReturnType<typeof createServiceAccount> | undefined;

  afterAll(() => sandbox.close());
  afterEach(({ task }) => {
    if (task.result?.state !== "fail") return;
    for (const { user, lines, endedAt = Infinity } of outputs) {
      if (endedAt < (task.result.startTime ?? 0)) continue;
      console.error(`The log of ${user} ends:\n${lines.slice(-LOG_LINES_SHOWN).join("\n")}`);
    }
  });

  async function startManager(
    args: string[] = [],
    { wait = true, rules, selfSigned, ...rest }: TestManagerOptions = {},
  ) {
    const { flags, grants, hasPrivateLease } = installationFor(args, rules);
    // Making a certificate would be a third of a manager's CPU time, so it serves with the API server's.
    if (!selfSigned && !args.some((arg) => arg.startsWith("--tls-"))) {
      const stem = join(controlPlane.folder, "server");
      flags.push(`--tls-cert-file=${stem}.crt`, `--tls-private-key-file=${stem}.key`);
    }
    const lines: string[] = [];
    const logs: Record<string, any>[] = [];
    const {
      process: child,
      user,
      port,
    } = await spawnManager(sandbox, {
      ...rest,
      command: command(),
      flags,
      grants,
      args,
      onLine(line) {
        lines.push(line);
        if (line.startsWith('{"') && line.endsWith("}")) logs.push(JSON.parse(line));
      },
    });
    const output: (typeof outputs)[number] = { user, lines };
    outputs.push(output);
    void child.exited.then(() => (output.endedAt = Date.now()));

    const requests = async () => (await controlPlane.requests()).filter((r) => r.user === user);
    const manager = {
      user,
      port,
      pid: child.pid,
      /** Every line of output so far, and those that are JSON, parsed. */
      lines,
      logs,
      /** Resolves to `{ code, signal }`. */
      exited: child.exited,
      running: () => !child.exit,
      started: () => child.ready(() => logs.some(({ msg }) => msg === STARTED_MESSAGE)),
      signal: child.signal,
      stop: (signal: NodeJS.Signals = "SIGTERM") => child.stop(signal),
      /** What it has asked of the API server so far. */
      requests,
      reads: async () => (await requests()).filter(({ write }) => !write),
      /** Without the upkeep of a Lease that the test did not ask for. */
      writes: async () => (await requests()).filter((r) => r.write && !(hasPrivateLease && isElection(r))),
    };
    if (wait) await manager.started();
    return manager;
  }

  const seenEvents = mirror(admin, EVENTS);
  const events = (name: string, kind = "Node") =>
    admin.list<any>(EVENTS, { fieldSelector: `involvedObject.kind=${kind},involvedObject.name=${name}` });

  return {
    ...sandbox,
    startManager,
    /** Runs a subcommand against this sandbox. */
    runCli: (args: string[], cli: CliOptions = {}) => runCli(args, { ...cli, env: { ...sandbox.env, ...cli.env } }),
    /** Undefined if it is gone. */
    node: (name: string) => admin.get<any>(`${NODES}/${name}`),
    /** The keys of a Node's taints; undefined if it is gone. */
    async taints(name: string): Promise<string[] | undefined> {
      const node = await admin.get<any>(`${NODES}/${name}`);
      return node && (node.spec.taints ?? []).map(({ key }) => key);
    },
    events,
    /** Waits until an object's events pass `check`, and gives its result. */
    untilEvents: <T>(name: string, kind: string, check: (events: any[]) => T, timeout?: number) =>
      eventually(async () => {
        // Each list reads every event from etcd, so one is made only to confirm what the watch shows.
        check((await seenEvents()).filter(({ involvedObject: about }) => about.kind === kind && about.name === name));
        return check(await events(name, kind));
      }, timeout),
    /** The text that a manager serves at /metrics. */
    async metricsOf({ port }: { port: number }): Promise<string> {
      reader ??= createServiceAccount(admin, "metrics-reader", [{ nonResourceURLs: ["/metrics"], verbs: ["get"] }]);
      const { body } = await request(`https://127.0.0.1:${port}/metrics`, {
        headers: { authorization: `Bearer ${(await reader).token}` },
        dispatcher: new Agent({ connect: { rejectUnauthorized: false }, pipelining: 0 }),
      });
      return body.text();
    },
    /** A proxy to the API server: pass its `url` to `startManager` as `server`. */
    async startProxy() {
      const proxy = await startProxy(controlPlane.url);
      sandbox.onClose(proxy.close);
      return proxy;
    },
  };
}
