import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import type { Compute, Operation } from "../../gce/compute.ts";
import { ComputeError } from "../../gce/errors.ts";
import { pathOfUrl } from "../../gce/names.ts";
import type { ComputeCall } from "../../gce/transport.ts";
import { classifyCreationError, UNCLASSIFIED } from "../creation-errors.ts";
import type * as Generated from "./generated.ts";

type ClientName = keyof typeof Generated;
export type Client<Name extends ClientName> = InstanceType<(typeof Generated)[Name]>;

/** For the `…Async` lists, which page either way, but without this print a warning. */
export const PAGE_BY_PAGE = { autoPaginate: false };

interface CallContext {
  readonly signal: AbortSignal;
  /** The request's body. It bypasses the client, which drops empty lists, and then a body with nothing left in it. */
  readonly body?: object | undefined;
  /** The last reply as Compute sent it, before the client filled in defaults. */
  reply?: unknown;
}

/** Google's generated clients, which ignore signals and time-outs, made to send through our transport. */
export class GeneratedClients {
  private readonly context = new AsyncLocalStorage<CallContext>();
  private readonly clients = new Map<ClientName, unknown>();

  constructor(
    private readonly compute: Compute,
    private readonly operationTimeoutMs: number | undefined,
  ) {}

  async call<Name extends ClientName, T>(
    name: Name,
    signal: AbortSignal,
    use: (client: Client<Name>) => Promise<T>,
  ): Promise<T> {
    const client = await this.client(name);
    return this.context.run({ signal }, () => use(client));
  }

  /** For a single call whose reply is wanted as it came. */
  async raw<Name extends ClientName, T>(
    name: Name,
    signal: AbortSignal,
    use: (client: Client<Name>) => Promise<unknown>,
    body?: object,
  ): Promise<T> {
    const client = await this.client(name);
    const context: CallContext = { signal, body };
    await this.context.run(context, () => use(client));
    return context.reply as T;
  }

  /** Every page. */
  collect<Name extends ClientName, T>(
    name: Name,
    signal: AbortSignal,
    list: (client: Client<Name>) => AsyncIterable<T>,
  ): Promise<T[]> {
    return this.call(name, signal, async (client) => {
      const items: T[] = [];
      for await (const item of list(client)) items.push(item);
      return items;
    });
  }

  /** Sends a write about the resource at `path`, and waits until its operation has succeeded. `body` goes out as it is. */
  async write<Name extends ClientName>(
    name: Name,
    path: string,
    signal: AbortSignal,
    send: (client: Client<Name>, requestId: string) => Promise<unknown>,
    body?: object,
  ): Promise<void> {
    try {
      const operation = await this.raw<Name, Operation>(name, signal, (client) => send(client, randomUUID()), body);
      await this.compute.wait(operation, path, signal, this.operationTimeoutMs);
    } catch (error) {
      throw error instanceof ComputeError ? withAdvice(error) : error;
    }
  }

  private async client<Name extends ClientName>(name: Name): Promise<Client<Name>> {
    const generated = await import("./generated.ts");
    const authClient = { fetch: this.fetch.bind(this), getRequestHeaders: async () => new Headers() };
    const client =
      this.clients.get(name) ??
      new generated[name]({ authClient: authClient as never, universeDomain: "googleapis.com" });
    this.clients.set(name, client);
    return client as Client<Name>;
  }

  /** The client's host is dropped for our endpoint. Our errors have no `code`, so google-gax never retries them. */
  private async fetch(
    address: string,
    init: { method: ComputeCall["method"] },
  ): Promise<Pick<Response, "ok" | "status" | "arrayBuffer">> {
    const context = this.context.getStore();
    if (context === undefined) throw new ComputeError("invalid", "a generated client was used outside `call`");
    const url = new URL(address);
    const path = pathOfUrl(url.pathname).replaceAll("%3A", ":");
    const call = { method: init.method, path, query: Object.fromEntries(url.searchParams), body: context.body };
    const reply = await this.compute.transport.send(call, context.signal);
    context.reply = reply.body;
    return {
      ok: true,
      status: 200,
      arrayBuffer: async () => new TextEncoder().encode(JSON.stringify(reply.body)).buffer as ArrayBuffer,
    };
  }
}

/** The same kind and faults, with the cause named as it is for a member that cannot be created. */
function withAdvice(error: ComputeError): ComputeError {
  const { kind, faults } = error;
  const saying = (message: string): ComputeError => new ComputeError(kind, message, { cause: error, faults });
  if (kind === "outcomeUnknown") return saying(`${error.message}. Run "gce-ccm groups describe" before trying again`);
  const known = classifyCreationError(faults);
  if (known && known.code !== UNCLASSIFIED) return saying(`${known.code}: ${error.message} ${known.advice}`);
  // An operation's code, in upper case, names the cause; a reply's reason only repeats its status.
  const code = faults.map((fault) => fault.code).find((each) => /^[A-Z_]+$/.test(each));
  return code ? saying(`${code}: ${error.message}`) : error;
}
