import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createSecureContext, getCiphers, type SecureContextOptions, type SecureVersion } from "node:tls";
import { Worker } from "node:worker_threads";
import type { generate } from "selfsigned";
import { ConfigError } from "../config/errors.ts";
import type { Flags } from "../config/flags.ts";
import { messageOf } from "../runtime/text.ts";

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** Checks that the key fits the certificate, so that a half-rotated pair fails here and not in a handshake. */
export async function readKeyPair(certFile: string, keyFile: string): Promise<KeyPair> {
  try {
    const [cert, key] = await Promise.all([readFile(certFile, "utf8"), readFile(keyFile, "utf8")]);
    if (cert === "" || key === "") throw new Error("a file is empty");
    createSecureContext({ cert, key });
    return { cert, key };
  } catch (error) {
    throw new ConfigError([
      `${certFile} and ${keyFile} are not a readable PEM certificate and its key: ${messageOf(error)}. Give a matching pair.`,
    ]);
  }
}

export async function readAuthority(file: string, flag = "--client-ca-file"): Promise<string> {
  try {
    const pem = await readFile(file, "utf8");
    // A secure context takes a broken authority without complaint, and then trusts nobody.
    void new X509Certificate(pem);
    return pem;
  } catch (error) {
    throw new ConfigError([`${file} is not a readable PEM certificate: ${messageOf(error)}. Correct ${flag}.`]);
  }
}

/** Returns how to get the serving certificate as it now is: from its files, or else self-signed. */
export function certificateSource(flags: Flags): () => Promise<KeyPair> {
  const { tlsCertFile, tlsPrivateKeyFile, certDir, tlsCipherSuites } = flags;
  if (tlsCertFile && tlsPrivateKeyFile) return () => readKeyPair(tlsCertFile, tlsPrivateKeyFile);
  const stem = certDir && join(certDir, "cloud-controller-manager");
  if (stem && existsSync(`${stem}.crt`)) return () => readKeyPair(`${stem}.crt`, `${stem}.key`);
  let selfSigned: Promise<KeyPair> | undefined;
  // An EC key is quicker to make. Upstream's key is RSA, though, so a --tls-cipher-suites list
  // that was written for upstream may allow no suite that works with an EC key.
  const keyType = tlsCipherSuites.some((suite) => suite.includes("_RSA_")) ? "rsa" : "ec";
  return () => (selfSigned ??= selfSign(keyType));
}

/** The library would keep 13 MiB in this thread, so it runs in a worker, whose memory is freed when it ends. */
async function selfSign(keyType: "rsa" | "ec"): Promise<KeyPair> {
  const altNames = [
    { type: 2 as const, value: "localhost" },
    { type: 7 as const, ip: "127.0.0.1" },
  ];
  const workerData: Parameters<typeof generate> = [
    [{ name: "commonName", value: "localhost" }],
    { keyType, algorithm: "sha256", extensions: [{ name: "subjectAltName", altNames }] },
  ];
  // The bundle also puts self-sign.js beside this module's chunk.
  const worker = new Worker(new URL("self-sign.js", import.meta.url), { workerData });
  const [pems] = (await once(worker, "message")) as [Awaited<ReturnType<typeof generate>>];
  return { cert: pems.cert, key: pems.private };
}

export function protocolOptions({ tlsCipherSuites, tlsMinVersion }: Flags): SecureContextOptions {
  const minVersion = tlsMinVersion?.replace(/^VersionTLS1(\d)$/, "TLSv1.$1").replace(/\.0$/, "") as
    SecureVersion | undefined;
  const known = new Set(getCiphers().map((name) => name.toUpperCase()));
  const usable = tlsCipherSuites.map(opensslName).filter((name) => known.has(name));
  // Existing clusters list suites that Node.js has dropped. Skipping those is safe, as it allows
  // fewer suites, but an empty list would mean Node.js's defaults and so is refused.
  if (usable.length === 0 && tlsCipherSuites.length > 0) {
    throw new ConfigError([
      "--tls-cipher-suites names no suite that is supported. Use IANA names such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256.",
    ]);
  }
  return { minVersion, ciphers: usable.join(":") || undefined };
}

function opensslName(iana: string): string {
  // TLS 1.3 suites have the same name in both.
  if (!iana.includes("_WITH_")) return iana;
  return iana
    .replace(/^TLS_(RSA_WITH_)?|WITH_|CBC_|(?<=POLY1305)_SHA256/g, "")
    .replace("AES_", "AES")
    .replaceAll("_", "-");
}
