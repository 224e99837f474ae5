import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A loopback TCP proxy in front of `target` (a URL), to play a bad network. */
export async function startProxy(target: string) {
  const { protocol, port } = new URL(target);
  const sockets = new Set<Socket>();
  const held: (() => void)[] = [];
  let state: "open" | "cut" | "frozen" = "open";

  function forward(from: Socket, to: Socket) {
    const pass = (step: () => void) => {
      if (!sockets.has(from)) return;
      if (state === "frozen") held.push(step);
      else step();
    };
    sockets.add(from);
    from.setNoDelay();
    from.on("data", (data) => pass(() => to.write(data)));
    from.on("error", () => {}); // "close" follows.
    from.on("close", () =>
      pass(() => {
        sockets.delete(from);
        to.end();
      }),
    );
  }

  const abandoned: Socket[] = [];
  const server = createServer((client) => {
    if (state === "cut") return void client.resetAndDestroy();
    const upstream = connect(Number(port), "127.0.0.1");
    forward(client, upstream);
    forward(upstream, client);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");

  const proxy = {
    url: `${protocol}//127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** Drops every connection, and refuses new ones until `restore`. */
    cut() {
      state = "cut";
      held.length = 0;
      for (const socket of [...sockets, ...abandoned.splice(0)]) socket.destroy();
      sockets.clear();
    },
    /** Holds back all bytes, on old and new connections, until `restore` delivers them. */
    freeze() {
      state = "frozen";
    },
    /** Leaves today's connections open but dead for good, as a NAT that forgot them. New ones work. */
    abandonConnections() {
      abandoned.push(...sockets);
      held.length = 0;
      sockets.clear();
    },
    restore() {
      state = "open";
      for (const step of held.splice(0)) step();
    },
    async close() {
      proxy.cut();
      await once(server.close(), "close");
    },
  };
  return proxy;
}
