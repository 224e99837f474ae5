import { randomUUID } from "node:crypto";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { Child } from "../child.ts";
import { freePort } from "../free-port.ts";

export interface Etcd {
  readonly url: string;
  /** Discards all history, as the API server does every five minutes. */
  compact(): Promise<void>;
  /** Returns a function that undoes every later write, by writes of its own that the API server's watches see. */
  checkpoint(): Promise<() => Promise<void>>;
  /** Copies the data, as a snapshot of the disk would, and returns the copy's folder. */
  backUp(): Promise<string>;
  /** Starts again from a backup, whose revision it takes. Each backup serves once. */
  restore(backup: string): Promise<void>;
  stop(): Promise<unknown>;
}

/** Keys and values are in base64. An empty list is left out. */
interface Reply {
  readonly header: { readonly revision: string };
  readonly kvs?: readonly { readonly key: string; readonly value: string; readonly mod_revision: string }[];
}

/** Every key that begins with `/registry/`, which is where the API server keeps its objects. */
const REGISTRY = { key: btoa("/registry/"), range_end: btoa("/registry0") };
const MOST_WRITES_IN_TRANSACTION = 128;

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

  async function call(method: string, body: object): Promise<Reply> {
    const response = await fetch(`${url}/v3/kv/${method}`, {
      method: "POST",
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(10_000),
    });
    if (!response.ok) throw new Error(`etcd refused ${method}: ${await response.text()}`);
    return (await response.json()) as Reply;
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
    async checkpoint() {
      const { kvs: kept = [] } = await call("range", REGISTRY);
      const keys = new Set(kept.map(({ key }) => key));
      return async () => {
        const { kvs: found = [] } = await call("range", { ...REGISTRY, keys_only: true });
        const revisions = new Map(found.map(({ key, mod_revision }) => [key, mod_revision]));
        const added = found.filter(({ key }) => !keys.has(key));
        const changed = kept.filter(({ key, mod_revision }) => revisions.get(key) !== mod_revision);
        const writes = [
          ...added.map(({ key }) => ({ request_delete_range: { key } })),
          ...changed.map(({ key, value }) => ({ request_put: { key, value } })),
        ];
        while (writes.length > 0) await call("txn", { success: writes.splice(0, MOST_WRITES_IN_TRANSACTION) });
      };
    },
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
