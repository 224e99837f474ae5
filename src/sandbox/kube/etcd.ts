import { join } from "node:path";
import { Child } from "../child.ts";
import { freePort } from "../free-port.ts";

export interface Etcd {
  readonly url: string;
  readonly process: Child;
  /** Discards all history, as the API server does every five minutes. */
  compact(): Promise<void>;
}

export async function startEtcd(bin: string, folder: string): Promise<Etcd> {
  const url = `http://127.0.0.1:${await freePort()}`;
  const process = new Child(join(bin, "etcd"), [
    `--data-dir=${join(folder, "etcd")}`,
    `--listen-client-urls=${url}`,
    `--advertise-client-urls=${url}`,
    "--listen-peer-urls=http://127.0.0.1:0",
    "--unsafe-no-fsync",
    // A lone member waits out one election before it serves.
    "--heartbeat-interval=20",
    "--election-timeout=100",
    "--logger=zap",
    "--log-level=error",
  ]);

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

  await process.ready(async () => Boolean(await nextRevision()));
  return {
    url,
    process,
    async compact() {
      await call("compaction", { revision: await nextRevision(), physical: true });
    },
  };
}
