import { quoted } from "./messages.ts";

/** Only this program's names match, so a gce.conf path that was given without --cloud-config is still refused. */
const PROGRAM = /^(?!-)(.*\/)?([\w-]*cloud-controller-manager|gce-ccm)$/;
/** The entry point of upstream's image, which runs a program and redirects its output. */
const RUNNER = /^(?!-)(.*\/)?(go-runner|kube-log-runner)$/;
const RUNNER_SWITCH = /^--?(also-stdout|redirect-stderr)(=|$)/;
const RUNNER_OPTION = /^--?(log-file|log-file-size|flush-interval)(=|$)/;

export interface Launched {
  readonly args: readonly string[];
  readonly warnings: readonly string[];
}

/**
 * Drops what manifests for upstream's image put before the flags: `[RUNNER] [ITS FLAGS] PROGRAM`.
 * Arguments of any other shape are left as they are, to be refused.
 */
export function withoutLauncher(argv: readonly string[]): Launched {
  const hasRunner = RUNNER.test(argv[0] ?? "");
  let index = hasRunner ? 1 : 0;
  for (let flag = argv[index]; flag !== undefined; flag = argv[index]) {
    if (RUNNER_SWITCH.test(flag)) index += 1;
    else if (RUNNER_OPTION.test(flag)) index += flag.includes("=") ? 1 : 2;
    else break;
  }
  if (index > 0 && argv[index] === "--") index += 1;

  const program = argv[index] ?? "";
  if (!(hasRunner ? /^[^-]/ : PROGRAM).test(program)) return { args: argv, warnings: [] };
  const ignored = quoted(argv.slice(0, index + 1).join(" "));
  const logs = index > 0 ? " Logs go to standard error, and to no file." : "";
  return { args: argv.slice(index + 1), warnings: [`${ignored} before the flags is ignored.${logs}`] };
}
