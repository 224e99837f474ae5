import { NEVER_ABORTED } from "../runtime/abort.ts";
import type { Clock } from "../runtime/clock.ts";
import { Expiring } from "../runtime/expiring.ts";
import type { TlsOptions } from "../runtime/http.ts";
import type { KubeClient } from "./client.ts";
import type { KubeIdentity } from "./credentials.ts";
import { isKubeError } from "./errors.ts";

const ACCOUNTS_PATH = "/api/v1/namespaces/kube-system/serviceaccounts";
const TOKEN_SECONDS = 3600;
const RENEW_AT_SHARE = 0.8;
const LAST_USE_AT_SHARE = 0.99;

/** A client that acts as a service account in kube-system, which is created on first use if need be. */
export function serviceAccountClient(main: KubeClient, name: string, clock: Clock): KubeClient {
  // These requests skip the queue, whose slots may all be held by requests that wait for this token.
  const post = <T>(path: string, body: object): Promise<T> =>
    main.request<T>({ method: "POST", path, body, priority: "immediate" }, NEVER_ABORTED);
  const requestToken = (): Promise<{ spec: { expirationSeconds: number }; status: { token: string } }> =>
    post(`${ACCOUNTS_PATH}/${name}/token`, { spec: { expirationSeconds: TOKEN_SECONDS } });

  const identity = new Expiring<KubeIdentity>(clock, async () => {
    const { spec, status } = await requestToken().catch(async (error: unknown) => {
      if (!isKubeError(error, "notFound")) throw error;
      await post(ACCOUNTS_PATH, { metadata: { name } }).catch((failure: unknown) => {
        if (!isKubeError(failure, "conflict")) throw failure;
      });
      return requestToken();
    });
    // The client certificate is dropped, or the API server would prefer it to the token and see the main identity.
    const tls: TlsOptions = {
      ...(await main.credentials.identity.get(NEVER_ABORTED)).tls,
      cert: undefined,
      key: undefined,
    };
    const headers = { authorization: `Bearer ${status.token}` };
    const lifetimeMs = spec.expirationSeconds * 1000;
    return {
      value: { tls, headers },
      validForMs: lifetimeMs * RENEW_AT_SHARE,
      usableForMs: lifetimeMs * LAST_USE_AT_SHARE,
    };
  });
  return main.as({ ...main.credentials, identity });
}
