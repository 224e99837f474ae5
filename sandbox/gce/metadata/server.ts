import { createHash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { NotImplemented } from "../http/errors.ts";
import type { WireFault } from "../http/faults.ts";
import { pause, requestTarget } from "../http/listen.ts";
import { htmlReply, type Reply } from "../http/reply.ts";
import { type LoggedCall, type Remover, Traffic, type TrafficControl } from "../http/traffic.ts";
import type { Tokens } from "../state/tokens.ts";
import { type Directory, isDirectory, lookUp, plainText, recursiveJson } from "./tree.ts";

export interface MetadataCall extends LoggedCall {
  /** What follows `/computeMetadata/v1/`, such as `instance/id`. */
  path: string;
  query: Record<string, string>;
  /** Whether it asks for an access token. */
  token: boolean;
}

export interface MetadataControl extends TrafficControl<MetadataCall, WireFault> {
  /** Replaces the reply for exactly this path, such as `instance/preempted`. Undefined gives 404. */
  override(path: string, value: string | undefined): Remover;
}

const PREFIX = "/computeMetadata/v1/";
const TOKEN_PATH = /^instance\/service-accounts\/[^/]+\/token$/;
const TOKEN_RENEWAL_MS = 300_000;
const CHANGE_POLL_MS = 20;
const PARAMETERS = ["recursive", "wait_for_change", "last_etag", "timeout_sec", "scopes"];

export class MetadataServer {
  readonly control: MetadataControl;
  readonly #traffic: Traffic<MetadataCall>;
  readonly #overrides = new Map<string, string | undefined>();
  readonly #tree: () => Directory;
  readonly #tokens: Tokens;
  #token = "";

  constructor(tree: () => Directory, tokens: Tokens, rejected: string[]) {
    this.#tree = tree;
    this.#tokens = tokens;
    this.#traffic = new Traffic(rejected);
    this.control = {
      ...this.#traffic.control,
      override: (path, value) => {
        this.#overrides.set(path, value);
        return () => void this.#overrides.delete(path);
      },
    };
  }

  handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const target = requestTarget(request);
    const path = target.path.startsWith(PREFIX) ? target.path.slice(PREFIX.length) : target.path;
    const call = { path, query: Object.fromEntries(target.query), token: TOKEN_PATH.test(path), time: Date.now() };
    response.setHeader("metadata-flavor", "Google").setHeader("server", "Metadata Server for VM");
    return this.#traffic.serve({ call, response, answer: () => this.#answer(request, call) });
  }

  async #answer(request: IncomingMessage, call: MetadataCall): Promise<Reply> {
    const { headers, method } = request;
    const { query } = call;
    if (method !== "GET") throw new NotImplemented(`${method} on the metadata server`);
    const unknown = Object.keys(query).find((name) => !PARAMETERS.includes(name));
    if (unknown) throw new NotImplemented(`the metadata parameter ${unknown}`, 400);
    if (call.path === "/") return valueReply("computeMetadata/\n");
    if (headers["metadata-flavor"] !== "Google" || headers["x-forwarded-for"]) return htmlReply(403, "Forbidden");
    if (!/^\d+$/.test(query.timeout_sec ?? "0")) return htmlReply(400, "Bad Request");

    let reply = this.#read(request, call);
    if (query.wait_for_change !== "true") return reply;
    const seen = query.last_etag ?? reply.headers.etag;
    const deadline = performance.now() + Number(query.timeout_sec ?? Infinity) * 1000;
    while (
      reply.status === 200 &&
      reply.headers.etag === seen &&
      performance.now() < deadline &&
      !request.socket.destroyed
    ) {
      await pause(CHANGE_POLL_MS);
      reply = this.#read(request, call);
    }
    return reply;
  }

  #read(request: IncomingMessage, { path, query, token }: MetadataCall): Reply {
    const names = path === "" ? [] : path.replace(/\/$/, "").split("/");
    const overridden = this.#overrides.has(path);
    const entry = overridden ? this.#overrides.get(path) : lookUp(this.#tree(), names);
    if (entry === undefined) return htmlReply(404, "Not Found");
    if (overridden) return valueReply(plainText(entry));
    if (token) return this.#tokenReply();
    const asDirectory = path === "" || path.endsWith("/");
    if (!isDirectory(entry)) return asDirectory ? htmlReply(404, "Not Found") : valueReply(plainText(entry));
    if (!asDirectory) {
      const location = `http://${request.headers.host}${request.url?.replace(/\?|$/, "/$&")}`;
      return { status: 301, headers: { location }, body: "" };
    }
    return query.recursive === "true"
      ? valueReply(recursiveJson(entry, names.at(-1) ?? "") ?? "", "application/json")
      : valueReply(plainText(entry));
  }

  #tokenReply(): Reply {
    if (this.#tokens.remainingMs(this.#token) < TOKEN_RENEWAL_MS) this.#token = this.#tokens.issue("metadata").value;
    const seconds = Math.round(this.#tokens.remainingMs(this.#token) / 1000);
    const body = { access_token: this.#token, expires_in: seconds, token_type: "Bearer" };
    return valueReply(JSON.stringify(body), "application/json");
  }
}

function valueReply(body: string, type = "application/text"): Reply {
  const etag = createHash("sha256").update(body).digest("hex").slice(0, 16);
  return { status: 200, headers: { "content-type": type, etag }, body };
}
