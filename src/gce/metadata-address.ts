import { once } from "node:events";
import { connect } from "node:net";
import type { GaxiosOptionsPrepared } from "gaxios";

/** The server is on the VM's own host, so it accepts a connection at once or not at all. */
const CONNECT_TIMEOUT_MS = 1000;

/**
 * An interceptor that sends requests for the origin `usual` to `other`, if only that can be reached.
 * The VM's interfaces would not tell: an IPv6-only VM may still have IPv4 on a container bridge.
 */
export function addressFallback(
  usual: string,
  other: string,
): (request: GaxiosOptionsPrepared) => Promise<GaxiosOptionsPrepared> {
  let chosen: string | undefined;
  return async (request) => {
    if (request.url.origin !== usual) return request;
    chosen ??= (await reachable(usual)) ?? (await reachable(other)) ?? chosen;
    request.url = new URL(request.url.pathname + request.url.search, chosen ?? usual);
    return request;
  };
}

async function reachable(origin: string): Promise<string | undefined> {
  const { hostname, port } = new URL(origin);
  const socket = connect(Number(port || 80), hostname.replace(/^\[(.*)\]$/, "$1"));
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
    return origin;
  } catch {
    return undefined;
  } finally {
    socket.destroy();
  }
}
