import { once } from "node:events";
import { createServer, type Server } from "node:net";
import type { Duplex } from "node:stream";
import { createServer as createTlsServer, type SecureContextOptions } from "node:tls";
import { onAbort } from "../../runtime/abort.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { messageOf } from "../../runtime/text.ts";
import { occasionalWarning, RotatingContext } from "../../serving/rotation.ts";
import { readAuthority, readKeyPair } from "../../serving/tls.ts";
import type { AutoscalerSettings } from "./settings.ts";

const MAX_CONNECTIONS = 1000;

/** Hands over each connection, after mutual TLS where that is set up. Returns the port. */
export async function listen(
  { host, port, tls }: AutoscalerSettings,
  accept: (socket: Duplex) => void,
  runtime: Runtime,
  signal: AbortSignal,
): Promise<number> {
  const server = tls ? await mutualTlsServer(tls, accept, runtime, signal) : createServer({ noDelay: true }, accept);
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new Error(`cannot listen on port ${port}: ${messageOf(error)}. Choose another address with --listen`);
  });
  server.on("error", occasionalWarning(runtime, "A gRPC connection could not be accepted"));
  onAbort(signal, () => server.close());
  return (server.address() as { port: number }).port;
}

async function mutualTlsServer(
  { certFile, keyFile, clientCaFile }: NonNullable<AutoscalerSettings["tls"]>,
  accept: (socket: Duplex) => void,
  runtime: Runtime,
  signal: AbortSignal,
): Promise<Server> {
  const read = async (): Promise<SecureContextOptions> => ({
    ...(await readKeyPair(certFile, keyFile)),
    ca: await readAuthority(clientCaFile, "--grpc-client-ca-file"),
  });
  const context = await read();
  const options = {
    ...context,
    requestCert: true,
    rejectUnauthorized: true,
    ALPNProtocols: ["h2"],
    handshakeTimeout: 10_000,
    noDelay: true,
  };
  const server = createTlsServer(options, accept);
  server.on("tlsClientError", occasionalWarning(runtime, "A gRPC client was refused"));
  new RotatingContext(server, context, runtime).follow("gRPC certificates", read, signal);
  return server;
}
