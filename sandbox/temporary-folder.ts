import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface TemporaryFolder {
  readonly path: string;
  remove(): Promise<void>;
}

// The second try covers programs that were still writing when this process died.
const JANITOR = 'read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }';

/** A private folder. A shell removes it when its input closes, so even a crash leaves no keys. */
export async function temporaryFolder(): Promise<TemporaryFolder> {
  const path = await mkdtemp(join(tmpdir(), "gce-ccm-sandbox-"));
  const janitor = spawn("/bin/sh", ["-c", JANITOR, "sh", path], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const removed = once(janitor, "exit");
  return {
    path,
    async remove() {
      janitor.stdin.destroy();
      await removed;
    },
  };
}
