// A gRPC server that answers each method at once, with fixed bytes. Arguments: a port, and a JSON file of answers.
import { readFileSync } from "node:fs";
import { type handleUnaryCall, Server, ServerCredentials } from "@grpc/grpc-js";
import { SERVICE } from "./autoscaler-client.ts";

const [port, file = ""] = process.argv.slice(2);
const asIs = (bytes: Buffer): Buffer => bytes;
const server = new Server();
for (const [method, base64] of JSON.parse(readFileSync(file, "utf8")) as [string, string][]) {
  const answer = Buffer.from(base64, "base64");
  const handler: handleUnaryCall<Buffer, Buffer> = (_, respond) => respond(null, answer);
  server.register(`/${SERVICE}/${method}`, handler, asIs, asIs, "unary");
}
server.bindAsync(`127.0.0.1:${port}`, ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
  console.log("Serving the autoscaler");
});
