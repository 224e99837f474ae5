import { flagsHelp } from "../config/help.ts";
import { loadSettings } from "../config/settings.ts";
import { keepHeapSmall } from "../runtime/heap.ts";
import { VERSION } from "../runtime/version.ts";
import { print } from "./output.ts";

/** `gce-ccm` with no subcommand. `usage` heads its help. */
export async function managerCommand(argv: readonly string[], usage: () => string): Promise<void> {
  const loaded = await loadSettings(argv, process.env);
  if (loaded.kind === "help") return print(`${usage()}\n${flagsHelp().trimEnd()}`);
  if (loaded.kind === "version") return print(`gce-ccm ${VERSION}`);

  keepHeapSmall();
  const [{ createLogger, levelOf }, { runManager }] = await Promise.all([
    import("../runtime/log.ts"),
    import("../manager/manager.ts"),
  ]);
  const log = await createLogger(levelOf(loaded.settings.flags.v));
  for (const warning of loaded.warnings) log.warn({}, warning);
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => stop.abort(new Error(`stopped by ${name}`)));
  try {
    await runManager(loaded.settings, log, stop.signal);
  } catch (error) {
    if (error !== stop.signal.reason) throw error;
  }
  log.info({}, "Stopped");
}
