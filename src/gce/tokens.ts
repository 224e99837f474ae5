import type { AuthClient } from "google-auth-library";
import type { GceConfig } from "../config/gce-config.ts";
import { abortable, NEVER_ABORTED, withDeadline } from "../runtime/abort.ts";
import { Expiring, type Loaded } from "../runtime/expiring.ts";
import { HttpClient } from "../runtime/http.ts";
import { RateLimiter } from "../runtime/rate-limiter.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { excerpt, messageOf, parseJson } from "../runtime/text.ts";
import { ComputeError } from "./errors.ts";
import { METADATA_DEADLINE_MS } from "./metadata.ts";

const DEADLINE_MS = 30_000;
const RENEW_EARLY_MS = 60_000;
/** A token must outlive the request that carries it. */
const LAST_USE_EARLY_MS = 10_000;

/** The headers that authorise a Compute call. */
export type AuthHeaders = Readonly<Record<string, string>>;

type TokenFetcher = (signal: AbortSignal) => Promise<Loaded<AuthHeaders>>;

/** Picks the source as upstream does: the VM's account, default credentials (`nil`), or a broker. */
export function createTokenSource(config: GceConfig, runtime: Runtime): Expiring<AuthHeaders> {
  const { tokenUrl, tokenBody = "" } = config;
  const { metrics } = runtime;
  const countFetch = metrics.counter({ name: "get_token_count", help: "Access tokens requested." });
  const countFailure = metrics.counter({ name: "get_token_fail_count", help: "Token requests that failed." });
  const [source, fetchToken]: [string, TokenFetcher] =
    tokenUrl === undefined
      ? ["the VM's service account (off GCE, set token-url = nil in gce.conf)", vmToken]
      : tokenUrl === "nil"
        ? ["Application Default Credentials", defaultCredentials]
        : ["token-url", brokerToken(tokenUrl, tokenBody, runtime)];
  return new Expiring(runtime.clock, async () => {
    countFetch();
    try {
      return await withDeadline(DEADLINE_MS, NEVER_ABORTED, fetchToken);
    } catch (error) {
      countFailure();
      // The cause is dropped on purpose: it can hold the request, credentials included.
      throw new ComputeError("unauthenticated", `no access token from ${source}: ${excerpt(messageOf(error))}`);
    }
  });
}

function bearer(token: unknown, lifetimeMs: number): Loaded<AuthHeaders> {
  if (typeof token !== "string" || !/^[!-~]+$/.test(token) || Number.isNaN(lifetimeMs)) {
    throw new Error("the reply holds no token with an expiry");
  }
  const validForMs = Math.max(lifetimeMs / 2, lifetimeMs - RENEW_EARLY_MS);
  return { value: { authorization: `Bearer ${token}` }, validForMs, usableForMs: lifetimeMs - LAST_USE_EARLY_MS };
}

async function vmToken(signal: AbortSignal): Promise<Loaded<AuthHeaders>> {
  const { Compute } = await import("google-auth-library");
  try {
    return await withDeadline(METADATA_DEADLINE_MS, signal, (deadline) => tokenOf(new Compute(), deadline, NaN));
  } catch (error) {
    throw (error as { status?: number }).status === 404 ? new Error("this VM has no service account") : error;
  }
}

async function defaultCredentials(signal: AbortSignal): Promise<Loaded<AuthHeaders>> {
  const { GoogleAuth } = await import("google-auth-library");
  const auth = new GoogleAuth({ scopes: "https://www.googleapis.com/auth/cloud-platform", projectId: "unused" });
  return tokenOf(await abortable(auth.getClient(), signal).catch(withoutSecrets), signal, Infinity);
}

/**
 * `client` must be new: a used one would serve a rejected token again, and would not read a rotated key file.
 * A token that names no expiry gets `defaultExpiry`, where NaN refuses it.
 */
async function tokenOf(client: AuthClient, signal: AbortSignal, defaultExpiry: number): Promise<Loaded<AuthHeaders>> {
  const { token } = await abortable(client.getAccessToken(), signal).catch(withoutSecrets);
  const loaded = bearer(token, (client.credentials.expiry_date ?? defaultExpiry) - Date.now());
  const billed: AuthHeaders = client.quotaProjectId ? { "x-goog-user-project": client.quotaProjectId } : {};
  return { ...loaded, value: { ...loaded.value, ...billed } };
}

/**
 * Replaces the library's errors that quote a secret. A JSON error quotes the key or token file, and
 * a reply that is not JSON is quoted whole by the TypeError that comes of using it as an object.
 */
function withoutSecrets(error: unknown): never {
  if (messageOf(error).includes(" on string ")) throw new Error("the reply holds no token with an expiry");
  throw /JSON/.test(messageOf(error))
    ? new Error("the credentials file, or a token that it points to, is not valid JSON")
    : error;
}

function brokerToken(url: string, body: string, runtime: Runtime): TokenFetcher {
  const broker = new HttpClient(url);
  // Brokers are sized for upstream's rate.
  const limiter = new RateLimiter(0.05, 3, runtime.clock);
  return async (signal) => {
    await limiter.take("foreground", signal);
    const headers = (await vmToken(signal)).value;
    const reply = await broker.send({ method: "POST", path: "", headers, body }, DEADLINE_MS, signal);
    // The reply's text is never quoted, since a broker may echo token-body.
    if (reply.status >= 300) throw new Error(`the broker answered ${reply.status}`);
    const token = parseJson(reply.text) as { accessToken?: unknown; expireTime?: unknown } | undefined;
    return bearer(token?.accessToken, Date.parse(String(token?.expireTime)) - Date.now());
  };
}
