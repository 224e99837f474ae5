import { generateKeyPairSync } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { AUDIT_POLICY } from "./audit.ts";
import { type KeyPair, serverCertificate } from "./certificates.ts";

/** Nothing here uses these, and the API server starts a quarter faster without them. */
const UNUSED_APIS = ["autoscaling/v1", "autoscaling/v2", "batch/v1", "certificates.k8s.io/v1", "resource.k8s.io/v1"];

export interface ApiServerSetup {
  readonly folder: string;
  readonly port: number;
  readonly etcdUrl: string;
  readonly authority: KeyPair;
  readonly auditLog: string | undefined;
  readonly nodeLifecycle: boolean;
}

/** Writes the files that kube-apiserver needs and returns its arguments. */
export async function apiServerArguments(setup: ApiServerSetup): Promise<string[]> {
  async function file(name: string, text: string | Buffer): Promise<string> {
    const path = join(setup.folder, name);
    await writeFile(path, text);
    return path;
  }
  const serving = await serverCertificate(setup.authority);
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const tokenKey = await file("tokens.key", privateKey.export({ type: "sec1", format: "pem" }));
  // These wait for a controller: to create `default`, and to lift the not-ready taint again.
  const unserved = ["ServiceAccount", ...(setup.nodeLifecycle ? [] : ["TaintNodesByCondition"])];

  return [
    `--etcd-servers=${setup.etcdUrl}`,
    "--bind-address=127.0.0.1",
    `--secure-port=${setup.port}`,
    // An Endpoints object may not hold a loopback address.
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.96.0.0/16",
    `--tls-cert-file=${await file("server.crt", serving.cert)}`,
    `--tls-private-key-file=${await file("server.key", serving.key)}`,
    `--client-ca-file=${await file("ca.crt", setup.authority.cert)}`,
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://kubernetes.default.svc",
    `--service-account-key-file=${tokenKey}`,
    `--service-account-signing-key-file=${tokenKey}`,
    `--disable-admission-plugins=${unserved.join(",")}`,
    "--allow-privileged",
    `--runtime-config=${UNUSED_APIS.map((api) => `${api}=false`).join(",")}`,
    ...(setup.auditLog
      ? [
          `--audit-policy-file=${await file("audit-policy.json", JSON.stringify(AUDIT_POLICY))}`,
          `--audit-log-path=${setup.auditLog}`,
          "--audit-log-maxsize=1000",
        ]
      : []),
  ];
}
