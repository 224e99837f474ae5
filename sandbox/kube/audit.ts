import { readFile } from "node:fs/promises";

export interface ApiRequest {
  readonly user: string;
  readonly verb: string;
  readonly write: boolean;
  /** `nodes`, `nodes/status`; absent for a path such as `/healthz`. */
  readonly resource?: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly uri: string;
  readonly status: number;
  /** RFC 3339 with microseconds, so it sorts as text. The log itself is in order of completion. */
  readonly receivedAt: string;
}

interface AuditEvent {
  readonly user: { readonly username?: string };
  readonly verb: string;
  readonly requestURI: string;
  readonly requestReceivedTimestamp: string;
  readonly objectRef?: Partial<Record<"resource" | "subresource" | "namespace" | "name", string>>;
  readonly responseStatus: { readonly code: number };
}

const READS = ["get", "list", "watch"];

/** Records each request once, leaving out the sandbox's own, which are an administrator's. */
export const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [
    { level: "None", userGroups: ["system:masters"] },
    { level: "Metadata", verbs: ["watch"], omitStages: ["ResponseComplete"] },
    { level: "Metadata", omitStages: ["ResponseStarted"] },
  ],
};

export async function readAuditLog(path: string): Promise<ApiRequest[]> {
  // What follows the last line break is still being written.
  const lines = (await readFile(path, "utf8")).split("\n").slice(0, -1);
  return lines.map((line) => {
    const { user, verb, requestURI, objectRef, responseStatus, requestReceivedTimestamp } = JSON.parse(
      line,
    ) as AuditEvent;
    return {
      user: user.username ?? "",
      verb,
      write: !READS.includes(verb),
      resource: objectRef && [objectRef.resource, objectRef.subresource].filter(Boolean).join("/"),
      namespace: objectRef?.namespace,
      name: objectRef?.name,
      uri: requestURI,
      status: responseStatus.code,
      receivedAt: requestReceivedTimestamp,
    };
  });
}
