import { StringDecoder } from "node:string_decoder";
import { DeadlineError } from "../runtime/abort.ts";
import { backoffMs } from "../runtime/clock.ts";
import {
  HttpClient,
  type HttpReply,
  type HttpRequest,
  type Query,
  ReplyTooLargeError,
  type TlsOptions,
} from "../runtime/http.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { messageOf, parseJson } from "../runtime/text.ts";
import type { Priority } from "../runtime/wait-line.ts";
import { USER_AGENT } from "../runtime/version.ts";
import type { KubeCredentials } from "./credentials.ts";
import { isKubeError, KubeError, kubeErrorOf } from "./errors.ts";
import { type RateLimit, RequestGate } from "./request-gate.ts";

const REQUEST_TIMEOUT_MS = 30_000;
const THROTTLED_ATTEMPTS = 10;
const LONGEST_RETRY_AFTER_MS = 60_000;
/** Small pages keep the peak memory of a list low. */
const PAGE_SIZE = 100;
/** An object may be over a megabyte. A page past this size is asked for again with fewer objects. */
const MAX_PAGE_BYTES = 2 * 1024 * 1024;
/** Twice etcd's limit on an object, with room for JSON's overhead. */
const MAX_WATCH_LINE_CHARACTERS = 16 * 1024 * 1024;

export interface KubeRequest {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  readonly path: string;
  readonly query?: Query;
  readonly body?: unknown;
  /** For PATCH; the default is a JSON merge patch. */
  readonly patchType?: "merge" | "strategic-merge";
  /** "immediate" skips every queue: it is for the leader's Lease and for authentication. */
  readonly priority?: Priority | "immediate";
  readonly timeoutMs?: number;
  readonly maxReplyBytes?: number | undefined;
  /** Replaces the runtime's write guard, for the requests that a standby must make too. */
  readonly guardWrite?: () => void;
  /** False returns a 429 to the caller: to an eviction it is an answer, not throttling. */
  readonly retryThrottled?: boolean;
}

export interface ListPage<T> {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: readonly T[];
}

/** JSON requests to the API server under one identity. */
export class KubeClient {
  private readonly gate: RequestGate;
  private readonly countRequest: (labels: { code: string; method: string }) => void;
  private connection: { tls: TlsOptions; http: HttpClient } | undefined;

  constructor(
    readonly credentials: KubeCredentials,
    private readonly runtime: Runtime,
    limit?: RateLimit | RequestGate,
  ) {
    this.gate = limit instanceof RequestGate ? limit : new RequestGate(runtime.clock, limit);
    this.countRequest = runtime.metrics.counter({
      name: "rest_client_requests_total",
      help: "Requests to the Kubernetes API server.",
      labelNames: ["code", "method"],
    });
  }

  /** A client for another identity that shares this one's limits. */
  as(credentials: KubeCredentials): KubeClient {
    return new KubeClient(credentials, this.runtime, this.gate);
  }

  async request<T>(request: KubeRequest, signal: AbortSignal): Promise<T> {
    const { method, path, priority = "foreground", retryThrottled = true } = request;
    for (let attempt = 1; ; attempt++) {
      const send = (): Promise<HttpReply> => this.sendOnce(request, signal);
      const reply = await (priority === "immediate" ? send() : this.gate.run(priority, signal, send));
      if (reply.status === 401 && attempt === 1) continue;
      if (reply.status === 429 && retryThrottled && attempt < THROTTLED_ATTEMPTS) {
        const waitMs = (reply.retryAfterMs ?? 0) + backoffMs(attempt, 100, 2000);
        await this.runtime.clock.sleep(Math.min(waitMs, LONGEST_RETRY_AFTER_MS), signal);
        continue;
      }
      if (reply.status >= 300) throw kubeErrorOf(`${method} ${path}`, reply.status, reply.text);
      const body = parseJson(reply.text);
      if (body === undefined) throw new KubeError("transient", `${method} ${path}: the reply is not JSON`);
      return body as T;
    }
  }

  /** Undefined when the object does not exist. */
  async get<T>(path: string, signal: AbortSignal): Promise<T | undefined> {
    try {
      return await this.request<T>({ method: "GET", path }, signal);
    } catch (error) {
      if (isKubeError(error, "notFound")) return undefined;
      throw error;
    }
  }

  /** The pages of a consistent, uncached list. */
  async *pages<T>(path: string, query: Query, signal: AbortSignal): AsyncGenerator<ListPage<T>> {
    let next: string | undefined;
    for (let limit = PAGE_SIZE; ;) {
      const maxReplyBytes = limit > 1 ? MAX_PAGE_BYTES : undefined;
      const request = { method: "GET", path, query: { ...query, limit, continue: next }, maxReplyBytes } as const;
      const page = await this.request<ListPage<T>>(request, signal).catch((error: unknown) => {
        if (!(error instanceof KubeError && error.cause instanceof ReplyTooLargeError)) throw error;
      });
      // Pages grow again slowly, since large objects tend to come together.
      limit = page ? Math.min(limit + 1, PAGE_SIZE) : Math.ceil(limit / 4);
      if (page === undefined) continue;
      yield page;
      next = page.metadata.continue;
      if (!next) return;
    }
  }

  async list<T>(path: string, query: Query, signal: AbortSignal): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages<T>(path, query, signal)) items.push(...page.items);
    return items;
  }

  /** Reads a reply of JSON lines until the server ends it or the time is up. */
  async stream(
    request: { path: string; query: Query; timeoutMs: number; restMs?: number | undefined },
    { onOpen, onLine }: { onOpen: () => void; onLine: (line: string) => void },
    signal: AbortSignal,
  ): Promise<void> {
    const { path, timeoutMs, restMs } = request;
    const { http, wire, rejected } = await this.prepare({ method: "GET", ...request }, signal);
    const decoder = new StringDecoder();
    let partial = "";
    const onData = (chunk: Buffer): void => {
      const lines = decoder.write(chunk).split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      if (partial.length > MAX_WATCH_LINE_CHARACTERS) throw new Error("a watch event is too long");
      for (const line of lines) onLine(line);
    };
    const {
      status,
      text,
      retryAfterMs = 0,
    } = await http.send(wire, timeoutMs, signal, { onOpen, onData, restMs }).catch((error: unknown) => {
      this.dropPoolAfter(error);
      throw error;
    });
    if (status === 200) return;
    if (status === 401) rejected();
    const error = kubeErrorOf(`WATCH ${path}`, status, text);
    error.retryAfterMs = Math.min(retryAfterMs, LONGEST_RETRY_AFTER_MS);
    throw error;
  }

  async close(): Promise<void> {
    const http = this.connection?.http;
    this.connection = undefined;
    await http?.close();
  }

  /** After a timeout every pooled connection may be dead, as when a NAT forgets them, and would time out in turn. */
  private dropPoolAfter(error: unknown): void {
    if (error instanceof DeadlineError) void this.close();
  }

  private async sendOnce(request: KubeRequest, signal: AbortSignal): Promise<HttpReply> {
    const { method, path, guardWrite = this.runtime.guardWrite } = request;
    const { http, wire, rejected } = await this.prepare(request, signal);
    if (method !== "GET") guardWrite();
    try {
      const reply = await http.send(wire, request.timeoutMs ?? REQUEST_TIMEOUT_MS, signal);
      this.countRequest({ code: String(reply.status), method });
      if (reply.status === 401) rejected();
      return reply;
    } catch (cause) {
      signal.throwIfAborted();
      this.dropPoolAfter(cause);
      this.countRequest({ code: cause instanceof ReplyTooLargeError ? "200" : "<error>", method });
      throw new KubeError("transient", `${method} ${path}: ${messageOf(cause)}`, { cause });
    }
  }

  private async prepare(
    request: KubeRequest,
    signal: AbortSignal,
  ): Promise<{ http: HttpClient; wire: HttpRequest; rejected: () => void }> {
    const { method, path, query, maxReplyBytes, patchType = "merge" } = request;
    const identity = await this.credentials.identity.get(signal);
    if (this.connection?.tls !== identity.tls) {
      void this.close();
      const { server, proxyUrl } = this.credentials;
      this.connection = { tls: identity.tls, http: new HttpClient(server, { tls: identity.tls, proxyUrl }) };
    }
    const headers = {
      ...identity.headers,
      accept: "application/json",
      "content-type": method === "PATCH" ? `application/${patchType}-patch+json` : "application/json",
      "user-agent": USER_AGENT,
    };
    const body = request.body === undefined ? undefined : JSON.stringify(request.body);
    return {
      http: this.connection.http,
      wire: { method, path, query, headers, body, maxReplyBytes },
      rejected: () => this.credentials.identity.invalidate(identity),
    };
  }
}
