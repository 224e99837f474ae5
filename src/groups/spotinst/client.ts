import { backoffMs } from "../../runtime/clock.ts";
import { HttpClient, type Query } from "../../runtime/http.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { excerpt, messageOf, parseJson } from "../../runtime/text.ts";
import { USER_AGENT } from "../../runtime/version.ts";
import type { SpotinstCredentials } from "./credentials.ts";
import { SpotinstError } from "./error.ts";

const TIMEOUT_MS = 30_000;
const ATTEMPTS = 4;

export interface SpotinstCall {
  readonly method: "GET" | "PUT" | "DELETE";
  readonly path: string;
  readonly query?: Query;
  readonly body?: object;
}

interface Envelope<T> {
  request?: { id?: string };
  response?: { items?: T[]; errors?: { code?: string; message?: string }[] };
}

export class SpotinstClient {
  private readonly http: HttpClient;

  constructor(
    endpoint: string,
    private readonly credentials: SpotinstCredentials,
    private readonly runtime: Runtime,
  ) {
    this.http = new HttpClient(endpoint);
  }

  /** The reply's items. A write has no request id to make it safe to repeat, so only a 429 has it sent again. */
  async send<T>(call: SpotinstCall, signal: AbortSignal): Promise<T[]> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.attempt<T>(call, signal);
      } catch (error) {
        if (!(error instanceof SpotinstError)) throw error;
        const unanswered = error.status === undefined || error.status >= 500 || error.status === 200;
        if (unanswered && call.method !== "GET") {
          throw new SpotinstError(`the outcome is unknown: ${error.message}`, error.status, error.codes);
        }
        if (attempt === ATTEMPTS || !(unanswered || error.status === 429)) throw error;
        await this.runtime.clock.sleep(backoffMs(attempt, 300, 5000), signal);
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
    const { status, text } = await this.http.send(request, TIMEOUT_MS, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      throw new SpotinstError(`${what}: ${messageOf(error)}`, undefined, []);
    });
    this.runtime.log.trace({ method, path, status }, "Spotinst call");
    const envelope = parseJson(text) as Envelope<T> | undefined;
    const { items = [], errors = [] } = envelope?.response ?? {};
    if (status === 200 && envelope?.response && Array.isArray(items)) return items;
    const faults = Array.isArray(errors) ? errors : [];
    const detail = faults.map(({ code, message }) => `${code}: ${message}`).join("; ") || "the reply gives no reason";
    const requestId = envelope?.request?.id ? ` (request ${excerpt(String(envelope.request.id))})` : "";
    const message = `${what}: ${status} ${excerpt(detail.replaceAll(token, "[redacted]"))}${requestId}`;
    throw new SpotinstError(
      message,
      status,
      faults.map(({ code }) => String(code)),
    );
  }
}
