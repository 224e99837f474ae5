import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import type { Command } from "commander";
import { loadSettings, type Settings } from "../config/settings.ts";
import type { Logger } from "../runtime/runtime.ts";

/** For a subcommand that takes every flag of the controller manager, so that it sees what that sees. */
export function withManagerFlags(command: Command): Command {
  return command
    .allowUnknownOption()
    .allowExcessArguments()
    .addHelpText(
      "after",
      "\nGive it the flags of the controller manager, which `gce-ccm --help` lists.\nWithout --kubeconfig it uses $KUBECONFIG, ~/.kube/config or the Pod's service account.",
    );
}

export interface ManagerFlags {
  readonly settings: Settings;
  readonly positionals: readonly string[];
  readonly warnings: readonly string[];
  /** Warnings only, unless `--v` asks for more. */
  readonly log: Logger;
}

/** @throws {ConfigError} */
export async function managerFlagsOf(command: Command, args: readonly string[] = command.args): Promise<ManagerFlags> {
  const loaded = await loadSettings(args, process.env, { subcommand: true });
  if (loaded.kind !== "run") return command.help();
  const { settings, positionals, warnings } = loaded;
  const flags = { ...settings.flags, kubeconfig: settings.flags.kubeconfig ?? usersKubeconfig() };
  const { createLogger, levelOf } = await import("../runtime/log.ts");
  const log = await createLogger(flags.v === 0 ? "warn" : levelOf(flags.v));
  return { settings: { ...settings, flags }, positionals, warnings, log };
}

/** Only subcommands fall back to it: the controller manager must not land on a cluster by accident. */
export function usersKubeconfig(): string | undefined {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  return listed.length > 0 ? listed.join(delimiter) : [join(homedir(), ".kube", "config")].find(existsSync);
}
