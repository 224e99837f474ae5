import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { quote } from "./shell-exports.ts";

/** Makes a folder for the PATH in which `gce-ccm` runs `command`, since a clone installs no such program. */
export async function writeLauncher(parent: string, command: readonly string[]): Promise<string> {
  const bin = join(parent, "bin");
  await mkdir(bin);
  await writeFile(join(bin, "gce-ccm"), `#!/bin/sh\nexec ${command.map(quote).join(" ")} "$@"\n`, { mode: 0o755 });
  return bin;
}
