import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";

// Below the range that kernels give to outgoing connections, one of which could otherwise take the
// port while its server starts or restarts.
const FIRST_PORT = 10_300;
const LAST_PORT = 32_000;

/** A loopback port that nothing listens on, for a program that cannot choose its own. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    const server = createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
      await once(server.close(), "close");
      return port;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
    }
  }
}
