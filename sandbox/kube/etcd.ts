import { randomUUID } from "node:crypto";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { Child } from "../child.ts";
import { freePort } from "../free-port.ts";

export interface Etcd {
  readonly url: string;
  /** Discards all history, as the API server does every five minutes. */
  compact(): Promise<void>;
  /** Copies the data, as a snapshot of the disk would, and returns the copy's folder. */
  backUp(): Promise<string>;
  /** Starts again from a backup, whose revision it takes. Each backup serves once. */
  restore(backup: string): Promise<void>;
  stop(): Promise<unknown>;
}

export async function startEtcd(bin: string, folder: string): Promise<Etcd> {
  const url = `http://127.0.0.1:${await freePort()}`;
  const args = [
    `--listen-client-urls=${url}`,
    `--advertise-client-urls=${url}`,
    "--listen-peer-urls=http://127.0.0.1:0",
    "--unsafe-no-fsync",
    // A lone member waits out one election before it serves.
    "--heartbeat-interval=50",
    "--election-timeout=250",
    "--logger=zap",
    "--log-level=error",
  ];
  let data = join(folder, "etcd");
  let process: Child;

  async function call(method: string, body: object): Promise<{ header: { revision: string } }> {
    const response = await fetch(`${url}/v3/kv/${method}`, {
      method: "POST",
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(10_000),
    });
    if (!response.ok) throw new Error(`etcd refused ${method}: ${await response.text()}`);
    return (await response.json()) as { header: { revision: string } };
  }
  // A write, so that there is always a revision that has not been compacted yet.
  const nextRevision = async (): Promise<string> => (await call("put", { key: btoa("sandbox") })).header.revision;

  async function start(): Promise<void> {
    process = new Child(join(bin, "etcd"), [`--data-dir=${data}`, ...args]);
    await process.ready(async () => Boolean(await nextRevision()));
  }

  await start();
  return {
    url,
    stop: () => process.stop(),
    async backUp() {
      const backup = join(folder, `etcd-${randomUUID()}`);
      process.signal("SIGSTOP");
      await cp(join(data, "member"), join(backup, "member"), { recursive: true }).finally(() =>
        process.signal("SIGCONT"),
      );
      return backup;
    },
    async restore(backup) {
      await process.stop();
      data = backup;
      await start();
    },
    async compact() {
      await call("compaction", { revision: await nextRevision(), physical: true });
    },
  };
}
