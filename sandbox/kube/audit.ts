import { closeSync, fstatSync, openSync, readSync, statSync } from "node:fs";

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

/** Tests poll the log, so each line is read only once. */
export class AuditLog {
  readonly #path: string;
  #requests: ApiRequest[] = [];
  #position = 0;

  constructor(path: string) {
    this.#path = path;
  }

  requests(): ApiRequest[] {
    const file = openSync(this.#path, "r");
    const bytes = Buffer.alloc(fstatSync(file).size - this.#position);
    readSync(file, bytes, { position: this.#position });
    closeSync(file);
    // What follows the last line break is still being written.
    this.#position += bytes.lastIndexOf("\n") + 1;
    for (const line of bytes.toString().split("\n").slice(0, -1)) this.#requests.push(requestOf(JSON.parse(line)));
    return [...this.#requests];
  }

  /** Forgets the requests so far. No client may be running, or this could skip half a line. */
  clear(): void {
    this.#position = statSync(this.#path).size;
    this.#requests = [];
  }
}

function requestOf({
  user,
  verb,
  requestURI,
  objectRef,
  responseStatus,
  requestReceivedTimestamp,
}: AuditEvent): ApiRequest {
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
}
