import type { RequestOptions } from "node:https";
import { isDeepStrictEqual } from "node:util";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { ConfigError } from "../config/errors.ts";
import { systemClock } from "../runtime/clock.ts";
import { Expiring } from "../runtime/expiring.ts";
import type { TlsOptions } from "../runtime/http.ts";
import { messageOf } from "../runtime/text.ts";

const REREAD_MS = 10_000;

export interface KubeIdentity {
  /** The same object until a certificate changes, which is what makes a client reconnect. */
  readonly tls: TlsOptions;
  readonly headers: Readonly<Record<string, string>>;
}

export interface KubeCredentials {
  readonly server: string;
  readonly proxyUrl?: string | undefined;
  readonly identity: Expiring<KubeIdentity>;
}

export interface KubeSource {
  readonly kubeconfig?: string | undefined;
  /** Overrides the server's URL. */
  readonly master?: string | undefined;
}

/** Credentials from a kubeconfig file, or from the Pod's service account when none is named. */
export async function loadKubeCredentials(source: KubeSource): Promise<KubeCredentials> {
  const config = new KubeConfig();
  if (source.kubeconfig) {
    try {
      config.loadFromFile(source.kubeconfig);
    } catch (error) {
      throw new ConfigError([`${source.kubeconfig}: ${messageOf(error).split("\n")[0]}`]);
    }
  } else if (process.env.KUBERNETES_SERVICE_HOST) {
    config.loadFromCluster();
  } else {
    throw new ConfigError(["not running in a Pod, so there are no credentials: pass --kubeconfig"]);
  }
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new ConfigError([`${source.kubeconfig}: current-context names no cluster`]);

  let tls: TlsOptions = {};
  const identity = new Expiring<KubeIdentity>(systemClock, async () => {
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options);
    const { ca, cert, key, servername, rejectUnauthorized = true } = options;
    const latest = { ca, cert, key, servername, rejectUnauthorized } as TlsOptions;
    if (!isDeepStrictEqual(latest, tls)) tls = latest;
    const headers = (options.headers ?? {}) as Record<string, string>;
    return { value: { tls, headers }, validForMs: REREAD_MS };
  });
  return { server: source.master || cluster.server, proxyUrl: cluster.proxyUrl, identity };
}
