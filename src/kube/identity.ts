import { X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import type { Loaded } from "../runtime/expiring.ts";
import type { HttpRequest, TlsOptions } from "../runtime/http.ts";
import { messageOf } from "../runtime/text.ts";
import type { Plugin } from "./credential-plugins.ts";
import type { Context, Section } from "./kubeconfig.ts";

export const REREAD_MS = 10_000;

export interface KubeIdentity {
  /** The same object until a certificate changes, which is what makes a client reconnect. */
  readonly tls: TlsOptions;
  readonly headers: HttpRequest["headers"];
}

/** What a context's files and plugin give now. */
export async function readIdentity(context: Context, server: string, plugin?: Plugin): Promise<Loaded<KubeIdentity>> {
  const { cluster, user } = context;
  const trust = await readTrust(cluster);
  const issued = await plugin?.({ server, ca: trust.ca });
  const cert = (await readPem(user, "client-certificate")) ?? issued?.cert;
  const key = (await readPem(user, "client-key")) ?? issued?.key;
  if (!cert !== !key) throw user.fault("a client certificate and its key go together. Give both.");
  try {
    if (cert) createSecureContext({ cert, key });
  } catch (error) {
    throw user.fault(`the client certificate and key are unusable (${messageOf(error)}). Give a matching PEM pair.`);
  }
  const token = (await user.read("tokenFile")) ?? user.text("token") ?? issued?.token;
  const headers = { ...authorization(user, token), ...impersonation(user) };
  return { value: { tls: { ...trust, cert, key }, headers }, validForMs: issued?.validForMs ?? REREAD_MS };
}

async function readTrust(cluster: Section): Promise<TlsOptions & { ca: string | undefined }> {
  const ca = await readPem(cluster, "certificate-authority");
  const insecure = cluster.flag("insecure-skip-tls-verify");
  if (ca && insecure) throw cluster.fault("insecure-skip-tls-verify would ignore the authority. Remove one of them.");
  try {
    if (ca) void new X509Certificate(ca);
  } catch {
    throw cluster.fault("certificate-authority holds no PEM certificate. Give the cluster's ca.crt.");
  }
  return { ca, servername: cluster.text("tls-server-name"), rejectUnauthorized: !insecure };
}

async function readPem(section: Section, key: string): Promise<string | undefined> {
  const data = section.text(`${key}-data`);
  if (data === undefined) return section.read(key);
  if (section.text(key)) throw section.fault(`${key} and ${key}-data are both set. Remove one.`);
  const pem = new TextDecoder().decode(Buffer.from(data, "base64"));
  if (pem.includes("-----BEGIN ")) return pem;
  throw section.fault(`${key}-data is not base64 of PEM. Export it with \`kubectl config view --raw\`.`);
}

function authorization(user: Section, token: string | undefined): KubeIdentity["headers"] {
  const username = user.text("username");
  if (token && username) throw user.fault("a token and a username are both set. Remove one.");
  if (token && /[^!-~]/.test(token)) {
    throw user.fault("the token holds a space, a line break or a character outside ASCII. Give the token alone.");
  }
  if (token) return { authorization: `Bearer ${token}` };
  if (!username) return {};
  return { authorization: `Basic ${Buffer.from(`${username}:${user.text("password") ?? ""}`).toString("base64")}` };
}

function impersonation(user: Section): KubeIdentity["headers"] {
  const extra = user.section("as-user-extra");
  const wanted: [header: string, values: (string | undefined)[]][] = [
    ["user", [user.text("as")]],
    ["uid", [user.text("as-uid")]],
    ["group", user.texts("as-groups")],
    ...Object.keys(extra?.fields ?? {}).map((key): [string, string[]] => [
      `extra-${encodeURIComponent(key)}`,
      extra?.texts(key) ?? [],
    ]),
  ];
  const headers: Record<string, string[]> = {};
  for (const [name, values] of wanted) {
    // A header is sent as Latin-1, and the API server reads its bytes as UTF-8.
    const encoded = values.flatMap((value) => (value ? Buffer.from(value).toString("latin1") : []));
    if (encoded.length > 0) headers[`impersonate-${name}`] = encoded;
  }
  if (Object.keys(headers).length > 0 && !headers["impersonate-user"]) {
    throw user.fault("as-groups, as-uid and as-user-extra need a user to act as. Set as.");
  }
  return headers;
}
