import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { Agent, type Dispatcher, ProxyAgent } from "undici";
import { withDeadline } from "./abort.ts";
import { proxyFor } from "./proxy.ts";

/** Far above the largest real reply, an unmasked page of 500 VMs (about 50 MB). */
const MAX_REPLY_BYTES = 256 * 1024 * 1024;
const decompress = promisify(gunzip);

export interface TlsOptions {
  readonly ca?: string | Buffer;
  readonly cert?: string | Buffer | undefined;
  readonly key?: string | Buffer;
  readonly servername?: string;
  readonly rejectUnauthorized?: boolean;
}

export interface HttpRequest {
  readonly method: string;
  /** Appended to the base URL. */
  readonly path: string;
  readonly query?: Query | undefined;
  readonly headers: Readonly<Record<string, string | string[]>>;
  readonly body?: string | undefined;
}

export type Query = Readonly<Record<string, string | number | boolean | undefined>>;

export interface HttpReply {
  readonly status: number;
  readonly text: string;
  readonly retryAfterMs: number | undefined;
}

/** Pooled connections to one server, through `proxyUrl` or else the proxy that the environment names for it. */
export class HttpClient {
  private readonly base: URL;
  private readonly dispatcher: Dispatcher;

  constructor(baseUrl: string, options: { tls?: TlsOptions; proxyUrl?: string | undefined } = {}) {
    this.base = new URL(baseUrl);
    const { tls = {} } = options;
    const proxyUrl = options.proxyUrl || proxyFor(this.base, process.env);
    const pool = { keepAliveTimeout: 50_000, headersTimeout: 0, bodyTimeout: 0 };
    if (proxyUrl) this.dispatcher = new ProxyAgent({ ...pool, uri: proxyUrl, requestTls: tls });
    else this.dispatcher = new Agent({ ...pool, connect: tls });
  }

  /** The deadline covers the whole exchange, body included. */
  send(request: HttpRequest, timeoutMs: number, signal: AbortSignal): Promise<HttpReply> {
    return withDeadline(timeoutMs, signal, async (deadline) => readReply(await this.open(request, deadline)));
  }

  open(request: HttpRequest, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const { method, headers, body } = request;
    const prefix = request.path === "" ? this.base.pathname : this.base.pathname.replace(/\/$/, "");
    const path = prefix + request.path + (queryString(request.query) || this.base.search);
    return this.dispatcher.request({ origin: this.base.origin, path, method, headers, body, signal });
  }

  /** Lets requests under way finish. */
  close(): Promise<void> {
    return this.dispatcher.close();
  }
}

export async function readReply(response: Dispatcher.ResponseData): Promise<HttpReply> {
  const { statusCode: status, headers, body } = response;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_REPLY_BYTES) throw new Error(`the reply is over ${MAX_REPLY_BYTES} bytes`);
  }
  let bytes = Buffer.concat(chunks);
  if (headers["content-encoding"] === "gzip") {
    bytes = await decompress(bytes, { maxOutputLength: MAX_REPLY_BYTES });
  }
  const retryAfterMs = Number(headers["retry-after"]) * 1000;
  return { status, text: bytes.toString(), retryAfterMs: retryAfterMs >= 0 ? retryAfterMs : undefined };
}

function queryString(query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${encodeURIComponent(value)}`,
  );
  return pairs.length === 0 ? "" : `?${pairs.join("&")}`;
}
