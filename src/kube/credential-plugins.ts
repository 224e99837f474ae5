import { execFile, type ExecFileException } from "node:child_process";
import type { RequestOptions } from "node:https";
import { promisify } from "node:util";
import { abortable, NEVER_ABORTED, withDeadline } from "../runtime/abort.ts";
import { parseJson } from "../runtime/text.ts";
import type { Context, Section } from "./kubeconfig.ts";

const PLUGIN_TIMEOUT_SECONDS = 30;
const RENEW_AT_SHARE = 0.8;
const SHORTEST_VALIDITY_MS = 1000;

/** What a plugin gives. Without `validForMs`, it is asked as often as files are read. */
export interface Issued {
  readonly token?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly validForMs?: number;
}

export type Plugin = (cluster: { readonly server: string; readonly ca: string | undefined }) => Promise<Issued>;

/**
 * Runs a credential plugin. The Kubernetes client's own runner has no time-out, keeps a credential
 * that the server has refused, and quotes the plugin's output in its errors.
 */
export function execPlugin(exec: Section, { cluster }: Context): Plugin {
  const command = exec.text("command")?.includes("/") ? exec.path("command") : exec.text("command");
  const apiVersion = exec.text("apiVersion");
  if (!command || !apiVersion) throw exec.fault("command and apiVersion are both needed. Add the missing one.");
  if (exec.text("interactiveMode") === "Always") {
    throw exec.fault("interactiveMode is Always, but the plugin gets no terminal. Use IfAvailable or Never.");
  }
  const args = exec.texts("args");
  const variables = Object.fromEntries(
    exec.sections("env").map((each) => [each.text("name"), each.text("value") ?? ""]),
  );

  return async ({ server, ca }) => {
    const clusterInfo = {
      server,
      "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
      "tls-server-name": cluster.text("tls-server-name"),
      "insecure-skip-tls-verify": cluster.flag("insecure-skip-tls-verify"),
      "proxy-url": cluster.text("proxy-url"),
      config: cluster.sections("extensions").find((each) => each.text("name") === "client.authentication.k8s.io/exec")
        ?.fields.extension,
    };
    const spec = { interactive: false, cluster: exec.flag("provideClusterInfo") ? clusterInfo : undefined };
    const info = JSON.stringify({ apiVersion, kind: "ExecCredential", spec });
    const env = { ...process.env, ...variables, KUBERNETES_EXEC_INFO: info };
    const options = { env, timeout: PLUGIN_TIMEOUT_SECONDS * 1000, killSignal: "SIGKILL" } as const;
    const running = promisify(execFile)(command, args, options);
    running.child.stdin?.end();
    const { stdout } = await running.catch((error: ExecFileException) => {
      throw exec.fault(`${command} ${failureOf(error)}`);
    });

    const reply = parseJson(stdout) as { status?: Record<string, unknown> } | null | undefined;
    const [token, cert, key, expiry] = ["token", "clientCertificateData", "clientKeyData", "expirationTimestamp"]
      .map((name) => reply?.status?.[name])
      .map((value) => (typeof value === "string" && value.trim()) || undefined);
    if (!token && !(cert && key)) {
      throw exec.fault(`${command} printed no ExecCredential with a token, or a certificate and key. Check its args.`);
    }
    const leftMs = Date.parse(expiry ?? "") - Date.now();
    const validForMs = Number.isNaN(leftMs) ? Infinity : Math.max(SHORTEST_VALIDITY_MS, leftMs * RENEW_AT_SHARE);
    return { token, cert, key, validForMs };
  };
}

/** The error's own message holds the arguments and the output, and either may hold a secret. */
function failureOf({ code, signal, killed }: ExecFileException): string {
  if (code === "ENOENT" || code === "EACCES") return `cannot be run (${code}). Install it, or correct command.`;
  const fate = killed && !code ? `gave no answer in ${PLUGIN_TIMEOUT_SECONDS} s` : `failed (${code ?? signal})`;
  return `${fate}. Run it by hand to see why.`;
}

/** The older `auth-provider`, left to the Kubernetes client, which only such a user pays to load. */
export async function authProviderPlugin(provider: Section): Promise<Plugin> {
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const config = new KubeConfig();
  const authProvider = { name: provider.text("name"), config: { ...provider.section("config")?.fields } };
  config.loadFromClusterAndUser(
    { name: "c", server: "https://unused", skipTLSVerify: false },
    { name: "u", authProvider },
  );
  return async () => {
    const options: RequestOptions = {};
    // Its errors quote commands and replies, so only the lack of a token is reported.
    await withDeadline(PLUGIN_TIMEOUT_SECONDS * 1000, NEVER_ABORTED, (deadline) =>
      abortable(config.applyToHTTPSOptions(options), deadline),
    ).catch(() => {});
    const token = (options.headers as Record<string, string> | undefined)?.Authorization?.replace("Bearer ", "").trim();
    if (token) return { token };
    throw provider.fault("it gave no token. Log in again, or use an exec plugin. oidc, gcp and azure are supported.");
  };
}
