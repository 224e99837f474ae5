import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import type { Flags } from "../../src/config/flags.ts";
import { certificateSource } from "../../src/serving/tls.ts";

test("run from source, it makes one certificate for localhost", async () => {
  const certificate = certificateSource({ tlsCipherSuites: [] } as unknown as Flags);
  const pair = await certificate();
  expect(new X509Certificate(pair.cert).subjectAltName).toBe("DNS:localhost, IP Address:127.0.0.1");
  expect(await certificate()).toBe(pair);
});
