import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { KeyPair } from "./certificates.ts";

export type Identity = KeyPair | { readonly token: string };

/** Writes a new, self-contained kubeconfig into `folder` and returns its path. */
export async function writeKubeconfig(
  folder: string,
  cluster: { readonly server: string; readonly ca: string },
  identity: Identity,
): Promise<string> {
  const name = "sandbox";
  const user =
    "token" in identity
      ? { token: identity.token }
      : { "client-certificate-data": btoa(identity.cert), "client-key-data": btoa(identity.key) };
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server: cluster.server, "certificate-authority-data": btoa(cluster.ca) } }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
  const path = join(folder, `kubeconfig-${randomUUID().slice(0, 8)}`);
  await writeFile(path, JSON.stringify(config, undefined, 2), { mode: 0o600 });
  return path;
}
