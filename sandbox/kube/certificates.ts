import { generate } from "selfsigned";

/** Both in PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

type Options = NonNullable<Parameters<typeof generate>[1]>;

export function createAuthority(): Promise<KeyPair> {
  return issue("gce-ccm-sandbox", [], {
    extensions: [
      { name: "basicConstraints", cA: true, critical: true },
      { name: "keyUsage", keyCertSign: true, critical: true },
    ],
  });
}

export function serverCertificate(ca: KeyPair): Promise<KeyPair> {
  const altNames = [
    { type: 2, value: "localhost" },
    { type: 2, value: "kubernetes.default.svc" },
    { type: 7, ip: "127.0.0.1" },
  ] as const;
  return issue("localhost", [], {
    ca,
    extensions: [
      { name: "extKeyUsage", serverAuth: true },
      { name: "subjectAltName", altNames: [...altNames] },
    ],
  });
}

export function clientCertificate(ca: KeyPair, user: string, groups: readonly string[] = []): Promise<KeyPair> {
  return issue(user, groups, { ca, extensions: [{ name: "extKeyUsage", clientAuth: true }] });
}

async function issue(name: string, groups: readonly string[], options: Options): Promise<KeyPair> {
  const subject = [
    { name: "commonName", value: name },
    ...groups.map((value) => ({ name: "organizationName", value })),
  ];
  const pems = await generate(subject, { keyType: "ec", algorithm: "sha256", ...options });
  return { cert: pems.cert, key: pems.private };
}
