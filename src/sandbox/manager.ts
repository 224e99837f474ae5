import { randomUUID } from "node:crypto";
import type { V1PolicyRule } from "@kubernetes/client-node";
import { Child } from "./child.ts";
import { createServiceAccount } from "./kube/service-account.ts";
import type { Sandbox } from "./sandbox.ts";

export interface ManagerOptions {
  /** The program, and any arguments that come before the flags. */
  readonly command: readonly [string, ...string[]];
  /** They follow the usual flags, so a repeated one wins; `--controllers` replaces the usual list. */
  readonly args?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  /** What its service account may do. Default: everything. */
  readonly rules?: readonly V1PolicyRule[];
  /** Where it reaches the API server, if through a proxy. */
  readonly server?: string;
  readonly onLine?: (line: string) => void;
}

export interface Manager {
  readonly process: Child;
  /** Its name in the API server's audit log. */
  readonly user: string;
}

/** What gce-ccm logs once its caches have synced. */
export const STARTED_MESSAGE = "Controllers started";
const NODE_CONTROLLERS = "--controllers=cloud-node-controller,cloud-node-lifecycle-controller";

/** Runs a cloud controller manager against the sandbox, under a service account of its own. */
export async function spawnManager(sandbox: Sandbox, options: ManagerOptions): Promise<Manager> {
  const { command, args = [], env, rules, server, onLine } = options;
  const name = `cloud-controller-manager-${randomUUID().slice(0, 8)}`;
  const { user, token } = await createServiceAccount(sandbox.admin, name, rules);
  const [program, ...leading] = command;
  const flags = [
    "--cloud-provider=gce",
    `--cloud-config=${sandbox.cloudConfig}`,
    `--kubeconfig=${await sandbox.controlPlane.kubeconfigFor({ token }, server)}`,
    "--leader-elect=false",
    "--secure-port=0",
    ...(args.some((arg) => /^--controllers(=|$)/.test(arg)) ? [] : [NODE_CONTROLLERS]),
  ];
  const child = new Child(program, [...leading, ...flags, ...args], {
    env: { ...process.env, ...sandbox.env, ...env },
    onLine,
  });
  sandbox.onClose(() => child.stop());
  return { process: child, user };
}
