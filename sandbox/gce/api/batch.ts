import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, request as send, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";

export const BATCH_PATH = "/batch/compute/v1";

const BLANK_LINE = /\r?\n\r?\n/;

/** Serves gcloud's multipart batches. Each part comes back to this server as a call of its own, all at once. */
export async function serveBatch(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const given = /boundary="?([^";]+)/.exec(request.headers["content-type"] ?? "")?.[1];
  if (!given) throw new Error("a batch without a boundary");
  const parts = (await text(request)).split(`--${given}`).slice(1, -1);
  const replies = await Promise.all(parts.map((part) => answer(request, part)));
  const boundary = `batch_${randomUUID()}`;
  response
    .writeHead(200, { "content-type": `multipart/mixed; boundary=${boundary}` })
    .end(`${replies.map((reply) => `--${boundary}\r\n${reply}\r\n`).join("")}--${boundary}--\r\n`);
}

async function answer(batch: IncomingMessage, part: string): Promise<string> {
  const [envelope = "", head = "", ...body] = part.trim().split(BLANK_LINE);
  const [method, path] = head.split(" ");
  const authorization = /^authorization: *(.*)/im.exec(head)?.[1] ?? batch.headers.authorization ?? "";
  const call = send({ host: "127.0.0.1", port: batch.socket.localPort, method, path, headers: { authorization } });
  const [reply] = (await once(call.end(body.join("\n\n")), "response")) as [IncomingMessage];
  return [
    "Content-Type: application/http",
    `Content-ID: <response-${/^content-id:\s*<(.*)>/im.exec(envelope)?.[1] ?? ""}>`,
    "",
    `HTTP/1.1 ${reply.statusCode} ${reply.statusMessage}`,
    `Content-Type: ${reply.headers["content-type"]}`,
    "",
    await text(reply),
  ].join("\r\n");
}
