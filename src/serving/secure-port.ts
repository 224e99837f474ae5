import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createServer, type Server } from "node:https";
import type { SecureContextOptions } from "node:tls";
import type { V1ConfigMap } from "@kubernetes/client-node";
import type { Flags } from "../config/flags.ts";
import type { KubeClient } from "../kube/client.ts";
import { connectKube } from "../kube/connect.ts";
import { onAbort } from "../runtime/abort.ts";
import { Expiring } from "../runtime/expiring.ts";
import { PrometheusMetrics } from "../runtime/prometheus.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { messageOf } from "../runtime/text.ts";
import { DelegatedAccess } from "./access.ts";
import { occasionalWarning, RELOAD_MS, RotatingContext } from "./rotation.ts";
import { certificateSource, type KeyPair, protocolOptions, readAuthority } from "./tls.ts";

const CLIENT_CA_PATH = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
const CLUSTER_CA_VALID_MS = 5 * 60_000;
const MAX_CONNECTIONS = 1000;

/** /readyz shows the cause to unauthenticated callers, so it must never quote an API's reply. */
export type Readiness = boolean | { readonly cause: string };

export interface Served {
  /** Reviews callers, unless the flags name other kubeconfigs. With none, only open paths answer. */
  readonly client: KubeClient | undefined;
  readonly ready: () => Readiness;
  readonly runtime: Runtime;
}

type Reply = readonly [status: number, body: string, contentType?: string];

/** HTTPS for health checks, and for metrics behind delegated authentication and authorisation. */
export class SecurePort {
  readonly metrics: PrometheusMetrics = new PrometheusMetrics();

  private constructor(
    private readonly flags: Flags,
    private readonly certificate: () => Promise<KeyPair>,
    private readonly context: SecureContextOptions,
  ) {}

  /** Checks the flags and files. Undefined when serving is turned off. */
  static async prepare(flags: Flags): Promise<SecurePort | undefined> {
    if (flags.securePort === 0) return undefined;
    const certificate = certificateSource(flags);
    // Without `ca`, Node.js would accept a client certificate from any public authority.
    const ca = flags.clientCaFile ? await readAuthority(flags.clientCaFile) : [];
    return new SecurePort(flags, certificate, { ...protocolOptions(flags), ...(await certificate()), ca });
  }

  /** Resolves once it is listening, and serves until the signal aborts. */
  async listen(served: Served, signal: AbortSignal): Promise<void> {
    const { flags } = this;
    const { runtime } = served;
    const clientOf = async (kubeconfig: string | undefined): Promise<KubeClient | undefined> =>
      kubeconfig ? connectKube({ kubeconfig }, runtime) : served.client;
    const authentication = await clientOf(flags.authenticationKubeconfig);
    const authorization = await clientOf(flags.authorizationKubeconfig);
    const access =
      authentication && authorization && new DelegatedAccess({ authentication, authorization }, runtime.clock);

    const warnRefused = occasionalWarning(runtime, "A caller's access could not be checked, so it was refused");
    const options = { ...this.context, requestCert: true, rejectUnauthorized: false, handshakeTimeout: 10_000 };
    const server = createServer(options, (request, response) => {
      void this.answer(request, access, served)
        .catch((error: unknown): Reply => {
          warnRefused(error);
          return [503, "access could not be checked\n"];
        })
        .then(([status, body, type = "text/plain; charset=utf-8"]) =>
          response.writeHead(status, { "content-type": type }).end(body),
        );
    });
    server.maxConnections = MAX_CONNECTIONS;
    // As in Go, the default address serves both IP families.
    server.listen(flags.securePort, flags.bindAddress === "0.0.0.0" ? undefined : flags.bindAddress);
    await once(server, "listening").catch((error: unknown) => {
      throw new Error(
        `cannot serve on port ${flags.securePort}: ${messageOf(error)}. Choose another with --secure-port`,
      );
    });
    // Without a listener, one failed accept would end the process.
    server.on("error", occasionalWarning(runtime, "The secure port could not accept a connection"));
    onAbort(signal, () => server.close());
    this.followCertificates(server, authentication, runtime, signal);
  }

  private async answer(
    request: IncomingMessage,
    access: DelegatedAccess | undefined,
    { ready }: Served,
  ): Promise<Reply> {
    const [path = "", query] = (request.url ?? "").split("?");
    if (!["/healthz", "/livez", "/readyz", "/metrics"].includes(path)) return [404, "not found\n"];
    if (request.method !== "GET" && request.method !== "HEAD") return [405, "only GET is served\n"];
    const open = this.flags.authorizationAlwaysAllowPaths.some((allowed) =>
      allowed.endsWith("*") ? path.startsWith(allowed.slice(0, -1)) : path === allowed,
    );
    const verdict = open ? "allowed" : ((await access?.check(request, path)) ?? "forbidden");
    if (verdict !== "allowed") return [verdict === "forbidden" ? 403 : 401, `${verdict}\n`];
    if (path === "/metrics") return [200, await this.metrics.render(), this.metrics.contentType];
    // A leader that cannot renew its Lease exits, so any answer at all proves liveness.
    return health(
      path.slice(1),
      { ping: true, ...(path === "/readyz" && { ready: ready() }) },
      new URLSearchParams(query),
    );
  }

  /** The cluster's client authority is read here, as the API server may not be up when we start. */
  private followCertificates(
    server: Server,
    client: KubeClient | undefined,
    runtime: Runtime,
    signal: AbortSignal,
  ): void {
    const { clientCaFile, authenticationSkipLookup } = this.flags;
    const clusterCa = new Expiring(runtime.clock, async () => {
      const configMap = authenticationSkipLookup ? undefined : await client?.get<V1ConfigMap>(CLIENT_CA_PATH, signal);
      const value = configMap?.data?.["client-ca-file"];
      return { value, validForMs: value ? CLUSTER_CA_VALID_MS : 2 * RELOAD_MS };
    });
    const rotating = new RotatingContext(server, this.context, runtime);
    // The two are reloaded separately, so that a silent API server does not hold up a new serving certificate.
    rotating.follow("serving certificate", this.certificate, signal);
    rotating.follow(
      "client authority",
      async () => ({
        ca: (await (clientCaFile ? readAuthority(clientCaFile) : clusterCa.get(signal))) ?? [],
      }),
      signal,
    );
  }
}

function health(name: string, checks: Readonly<Record<string, Readiness>>, query: URLSearchParams): Reply {
  const results = Object.entries(checks).filter(([check]) => !query.getAll("exclude").includes(check));
  const passed = results.every(([, result]) => result === true);
  if (passed && !query.has("verbose")) return [200, "ok"];
  const lines = results.map(([check, result]) =>
    result === true ? `[+]${check} ok` : `[-]${check} failed: ${result ? result.cause : "reason withheld"}`,
  );
  return [passed ? 200 : 500, `${lines.join("\n")}\n${name} check ${passed ? "passed" : "failed"}\n`];
}
