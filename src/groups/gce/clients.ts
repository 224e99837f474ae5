import { AsyncLocalStorage } from "node:async_hooks";
import type { Compute } from "../../gce/compute.ts";
import { ComputeError } from "../../gce/errors.ts";
import { pathOfUrl } from "../../gce/names.ts";
import type { ComputeCall } from "../../gce/transport.ts";
import type * as Generated from "./generated.ts";

type ClientName = keyof typeof Generated;
export type Client<Name extends ClientName> = InstanceType<(typeof Generated)[Name]>;

/** The `…Async` list methods read page by page anyway, but print a warning unless they are given this option. */
export const PAGE_BY_PAGE = { autoPaginate: false };

interface CallContext {
  readonly signal: AbortSignal;
  /** The request's body, which is sent as it is. The generated client would drop empty lists, and empty bodies. */
  readonly body?: object | undefined;
  /** The last reply as Compute sent it, before the client filled in defaults. */
  reply?: unknown;
}

/** Google's generated clients, which ignore signals and time-outs, made to send through our transport. */
export class GeneratedClients {
  private readonly context = new AsyncLocalStorage<CallContext>();
  private readonly clients = new Map<ClientName, unknown>();

  constructor(private readonly compute: Compute) {}

  async call<Name extends ClientName, T>(
    name: Name,
    signal: AbortSignal,
    use: (client: Client<Name>) => Promise<T>,
  ): Promise<T> {
    const client = await this.client(name);
    return this.context.run({ signal }, () => use(client));
  }

  /** Makes one call and returns Compute's reply unchanged, without the defaults that the client fills in. */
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

  /** Returns the items of every page of a list. */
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

  private async client<Name extends ClientName>(name: Name): Promise<Client<Name>> {
    const generated = await import("./generated.ts");
    const authClient = { fetch: this.fetch.bind(this), getRequestHeaders: async () => new Headers() };
    const client =
      this.clients.get(name) ??
      new generated[name]({ authClient: authClient as never, universeDomain: "googleapis.com" });
    this.clients.set(name, client);
    return client as Client<Name>;
  }

  /** Sends a client's request to our endpoint. google-gax never retries our errors, because they have no `code`. */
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
