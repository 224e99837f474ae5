import { randomUUID } from "node:crypto";
import { Child } from "./child.ts";
import { freePort } from "./free-port.ts";
import { createGrantedAccount, type Grant } from "./kube/service-account.ts";
import type { Sandbox } from "./sandbox.ts";

export interface ManagerOptions {
  /** The program, and any arguments that come before the flags. */
  readonly command: readonly [string, ...string[]];
  /** The usual flags. The sandbox's gce.conf and kubeconfig replace theirs, and a free port any that they name. */
  readonly flags?: readonly string[];
  /** They follow the usual flags, so a repeated one wins; `--controllers` replaces the usual list. */
  readonly args?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  /** What its service account may do. Default: everything. */
  readonly grants?: readonly Grant[];
  /** Where it reaches the API server, if through a proxy. */
  readonly server?: string;
  readonly onLine?: (line: string) => void;
}

export interface Manager {
  readonly process: Child;
  /** Its name in the API server's audit log. */
  readonly user: string;
  /** The secure port, or 0 for none. */
  readonly port: number;
}

/** What gce-ccm logs once its caches have synced. */
export const STARTED_MESSAGE = "Controllers started";
export const NODE_CONTROLLER_FLAGS: readonly string[] = [
  "--cloud-provider=gce",
  "--controllers=cloud-node-controller,cloud-node-lifecycle-controller",
];
const LONE_FLAGS = [...NODE_CONTROLLER_FLAGS, "--leader-elect=false"];

/** Runs a cloud controller manager against the sandbox, under a service account of its own. */
export async function spawnManager(sandbox: Sandbox, options: ManagerOptions): Promise<Manager> {
  const { command, flags = LONE_FLAGS, args = [], env, grants, server, onLine } = options;
  const name = `cloud-controller-manager-${randomUUID().slice(0, 8)}`;
  const { user, token } = await createGrantedAccount(sandbox.admin, name, grants);
  const [program, ...leading] = command;
  const port = Number(flagValue(args, "secure-port") ?? (flagValue(flags, "secure-port") ? await freePort() : 0));
  const replaced = ["cloud-config", "kubeconfig", "secure-port"];
  // A repeated list would add to the first.
  if (flagValue(args, "controllers") !== undefined) replaced.push("controllers");
  const usual = [
    ...flags.filter((flag) => !replaced.some((other) => flag.startsWith(`--${other}=`))),
    `--cloud-config=${sandbox.cloudConfig}`,
    `--kubeconfig=${await sandbox.controlPlane.kubeconfigFor({ token }, server)}`,
    `--secure-port=${port}`,
  ];
  const child = new Child(program, [...leading, ...usual, ...args], {
    env: { ...process.env, ...sandbox.env, ...env },
    onLine,
  });
  sandbox.onClose(() => child.stop());
  return { process: child, user, port };
}

/** The value of the last `--name=value` or `--name value`. */
export function flagValue(args: readonly string[], name: string): string | undefined {
  const index = args.findLastIndex((arg) => arg.split("=")[0] === `--${name}`);
  if (index < 0) return undefined;
  return args[index]?.includes("=") ? args[index].slice(`--${name}=`.length) : args[index + 1];
}
