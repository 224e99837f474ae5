import { backoffMs } from "../../runtime/clock.ts";
import { HttpClient, type HttpReply, type Query } from "../../runtime/http.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { excerpt, messageOf, parseJson } from "../../runtime/text.ts";
import { USER_AGENT } from "../../runtime/version.ts";
import { Semaphore } from "../../runtime/wait-line.ts";
import type { SpotinstCredentials } from "./credentials.ts";
import { SpotinstError } from "./error.ts";

const TIMEOUT_MS = 30_000;
const ATTEMPTS = 4;
const CALLS_AT_ONCE = 8;
const MAX_RETRY_AFTER_MS = 30_000;

export interface SpotinstCall {
  readonly method: "GET" | "PUT" | "DELETE";
  readonly path: string;
  readonly query?: Query;
  readonly body?: object;
}

interface Envelope<T> {
  request?: { id?: string };
  response?: { items?: T[]; errors?: ({ code?: string; message?: string; field?: string } | null)[] };
}

export class SpotinstClient {
  private readonly http: HttpClient;
  private readonly slots = new Semaphore(CALLS_AT_ONCE);

  constructor(
    endpoint: string,
    private readonly credentials: SpotinstCredentials,
    private readonly runtime: Runtime,
  ) {
    this.http = new HttpClient(endpoint);
  }

  /**
   * Returns the reply's items. Spotinst has no request IDs to make a write safe to repeat, so only a 429 retries one.
   */
  async send<T>(call: SpotinstCall, signal: AbortSignal): Promise<T[]> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.slots.run(signal, () => this.attempt<T>(call, signal));
      } catch (error) {
        if (!(error instanceof SpotinstError)) throw error;
        const unanswered = error.status === undefined || error.status >= 500 || error.status === 200;
        if (unanswered && call.method !== "GET") {
          throw new SpotinstError(
            `the outcome is unknown, so look at the group before you try again: ${error.message}`,
            error.status,
            error.codes,
          );
        }
        if (attempt === ATTEMPTS || !(unanswered || error.status === 429)) throw error;
        const askedMs = Math.min(error.retryAfterMs ?? 0, MAX_RETRY_AFTER_MS);
        await this.runtime.clock.sleep(Math.max(askedMs, backoffMs(attempt, 300, 5000)), signal);
      }
    }
  }

  close(): Promise<void> {
    return this.http.close();
  }

  private async attempt<T>({ method, path, query, body }: SpotinstCall, signal: AbortSignal): Promise<T[]> {
    const { token, account: accountId } = this.credentials;
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json", "user-agent": USER_AGENT };
    const request = { method, path, query: { ...query, accountId }, headers, body: body && JSON.stringify(body) };
    const what = `Spotinst API, ${method} ${path}`;
    if (method !== "GET") this.runtime.guardWrite();
    const reply = await this.http.send(request, TIMEOUT_MS, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      throw new SpotinstError(`${what}: ${messageOf(error)}`, undefined, []);
    });
    this.runtime.log.trace({ method, path, status: reply.status }, "Spotinst call");
    const response = (parseJson(reply.text) as Envelope<T> | undefined)?.response;
    if (reply.status === 200 && response && !response.errors?.length) {
      if (method !== "GET") return [];
      // A reply without its list must not read as "there are none".
      if (Array.isArray(response.items)) return response.items;
    }
    throw failureOf(what, { ...reply, text: reply.text.replaceAll(token, "[redacted]") });
  }
}

function failureOf(what: string, { status, text, retryAfterMs }: HttpReply): SpotinstError {
  const { request, response } = (parseJson(text) ?? {}) as Envelope<unknown>;
  const faults = Array.isArray(response?.errors) ? response.errors.filter((fault) => fault !== null) : [];
  const reasons = faults.map(({ code, field, message }) => [code, field, message].filter(Boolean).join(": "));
  const detail = excerpt(reasons.join("; ")) || "with a reply that is not understood";
  const requestId = request?.id ? ` (request ${excerpt(String(request.id))})` : "";
  const advice = status === 401 || status === 403 ? ". Check the Spotinst token and account" : "";
  const codes = faults.flatMap(({ code }) => code ?? []);
  return new SpotinstError(`${what}: ${status} ${detail}${requestId}${advice}`, status, codes, retryAfterMs);
}
