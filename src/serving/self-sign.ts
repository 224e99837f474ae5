// A program of its own, which prints a new certificate and key. Loaded into the controller manager,
// the library would hold 13 MB for good.
import { generate } from "selfsigned";

const altNames = [
  { type: 2 as const, value: "localhost" },
  { type: 7 as const, ip: "127.0.0.1" },
];
const { cert, private: key } = await generate([{ name: "commonName", value: "localhost" }], {
  keyType: process.argv[2] === "rsa" ? "rsa" : "ec",
  algorithm: "sha256",
  extensions: [{ name: "subjectAltName", altNames }],
});
process.stdout.write(JSON.stringify({ cert, key }));
