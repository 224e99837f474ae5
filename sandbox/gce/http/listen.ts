import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout } from "node:timers/promises";
import { NotImplemented } from "./errors.ts";
import { errorReply } from "./reply.ts";

export type Handler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

export interface Listener {
  /** `127.0.0.1:PORT` */
  host: string;
  close(): Promise<void>;
}

/** Serves on a free loopback port. Whatever the handler throws is a 501, noted in `rejected`. */
export async function listen(handler: Handler, rejected: string[]): Promise<Listener> {
  // Idle connections stay open, so that no client meets a reset that a test did not ask for.
  const server = createServer({ keepAliveTimeout: 0, maxHeaderSize: 65_536 }, (request, response) => {
    handler(request, response).catch((error: unknown) => {
      if (request.errored) return;
      rejected.push(`${request.method} ${request.url}: ${String(error)}`);
      const { status, headers, body } = errorReply(new NotImplemented(`this: ${String(error)}`));
      response.writeHead(status, headers).end(body);
    });
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  return {
    host: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

/** The path exactly as sent (a URL parser would tidy `..` away), and the query. */
export function requestTarget(request: IncomingMessage): { path: string; query: URLSearchParams } {
  const [path = "", ...rest] = (request.url ?? "").split("?");
  return { path, query: new URLSearchParams(rest.join("?")) };
}

/** A delay that does not keep the process alive once the simulator is closed. */
export async function pause(ms: number): Promise<void> {
  if (ms > 0) await setTimeout(ms, undefined, { ref: false });
}
