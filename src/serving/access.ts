import { createHash } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { TLSSocket } from "node:tls";
import type { V1SubjectAccessReview, V1TokenReview, V1UserInfo } from "@kubernetes/client-node";
import { LRUCache } from "lru-cache";
import type { KubeClient } from "../kube/client.ts";
import { NEVER_ABORTED, withDeadline } from "../runtime/abort.ts";
import type { Clock } from "../runtime/clock.ts";
import { getOrInsert } from "../runtime/collections.ts";
import { Expiring, type Loaded } from "../runtime/expiring.ts";
import { Semaphore } from "../runtime/wait-line.ts";

const REVIEW_VALID_MS = 10_000;
const REVIEW_DEADLINE_MS = 5000;
/** Anyone who can reach the port can cause reviews, so their number is bounded. */
const REVIEWS_AT_ONCE = 4;
const MAX_CACHED_REVIEWS = 1000;

const ANONYMOUS: V1UserInfo = { username: "system:anonymous", groups: ["system:unauthenticated"] };

export type Access = "allowed" | "unauthenticated" | "forbidden";

/** Asks the API server who a caller is and what it may read. A review that fails throws. */
export class DelegatedAccess {
  private readonly reviews = new LRUCache<string, Expiring<unknown>>({ max: MAX_CACHED_REVIEWS });
  private readonly slots = new Semaphore(REVIEWS_AT_ONCE);

  constructor(
    private readonly clients: { readonly authentication: KubeClient; readonly authorization: KubeClient },
    private readonly clock: Clock,
  ) {}

  async check(request: IncomingMessage, path: string): Promise<Access> {
    const user = await this.userOf(request);
    if (user === undefined) return "unauthenticated";
    if (user.groups?.includes("system:masters")) return "allowed";
    const { username, groups, uid, extra } = user;
    const spec = { user: username, groups, uid, extra, nonResourceAttributes: { path, verb: "get" } };
    const endpoint = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    const { status } = await this.review<V1SubjectAccessReview>(this.clients.authorization, endpoint, spec);
    return status?.allowed === true ? "allowed" : "forbidden";
  }

  private async userOf({ headers, socket }: IncomingMessage): Promise<V1UserInfo | undefined> {
    // Node.js calls a resumed session authorised even when it never showed a certificate.
    const { subject, raw: shown } = (socket as TLSSocket).getPeerCertificate() ?? {};
    if ((socket as TLSSocket).authorized && typeof subject?.CN === "string") {
      return { username: subject.CN, groups: [subject.O ?? [], "system:authenticated"].flat() };
    }
    // Whoever shows a certificate that is not trusted has failed to authenticate, and is not anonymous.
    if (headers.authorization === undefined) return shown ? undefined : ANONYMOUS;
    const token = /^bearer +(\S+)$/i.exec(headers.authorization)?.[1];
    if (token === undefined) return undefined;
    const endpoint = "/apis/authentication.k8s.io/v1/tokenreviews";
    const { status } = await this.review<V1TokenReview>(this.clients.authentication, endpoint, { token });
    return status?.authenticated === true ? status.user : undefined;
  }

  private review<T extends { status?: unknown }>(
    client: KubeClient,
    path: string,
    spec: object,
  ): Promise<Pick<T, "status">> {
    const key = createHash("sha256").update(JSON.stringify(spec)).digest("base64");
    const load = async (): Promise<Loaded<unknown>> => {
      // A review stores nothing, so standbys and dry runs make them too.
      const request = { method: "POST", path, body: { spec }, priority: "immediate", guardWrite: () => {} } as const;
      const { status } = await withDeadline(REVIEW_DEADLINE_MS, NEVER_ABORTED, (deadline) =>
        this.slots.run(deadline, () => client.request<T>(request, deadline)),
      );
      return { value: { status }, validForMs: REVIEW_VALID_MS };
    };
    const review = getOrInsert(this.reviews, key, () => new Expiring(this.clock, load));
    return review.get(NEVER_ABORTED) as Promise<Pick<T, "status">>;
  }
}
