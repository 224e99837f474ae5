import type { V1PolicyRule } from "@kubernetes/client-node";
import type { Admin } from "./admin.ts";

const RBAC = "/apis/rbac.authorization.k8s.io/v1";
const NAMESPACE = "kube-system";
const TOKEN_LIFE_SECONDS = 30 * 24 * 3600;
const EVERYTHING: readonly V1PolicyRule[] = [
  { apiGroups: ["*"], resources: ["*"], verbs: ["*"] },
  { nonResourceURLs: ["*"], verbs: ["*"] },
];

export interface ServiceAccount {
  /** As the API server and its audit log name it. */
  readonly user: string;
  readonly token: string;
}

/** A Role, or without a namespace a ClusterRole. */
export interface Grant {
  readonly namespace?: string | undefined;
  readonly rules: readonly V1PolicyRule[];
}

/** Creates an account in `kube-system`, with a ClusterRole of the same name that holds `rules`. */
export function createServiceAccount(
  admin: Admin,
  name: string,
  rules: readonly V1PolicyRule[] = EVERYTHING,
): Promise<ServiceAccount> {
  return createGrantedAccount(admin, name, [{ rules }]);
}

/** As `createServiceAccount`, with at most one grant for the cluster and one for each namespace. */
export async function createGrantedAccount(
  admin: Admin,
  name: string,
  grants: readonly Grant[] = [{ rules: EVERYTHING }],
): Promise<ServiceAccount> {
  const metadata = { name };
  const accounts = `/api/v1/namespaces/${NAMESPACE}/serviceaccounts`;
  for (const { namespace, rules } of grants) {
    const [kind, path] = namespace ? ["Role", `namespaces/${namespace}/role`] : ["ClusterRole", "clusterrole"];
    await admin.create(`${RBAC}/${path}s`, { metadata, rules });
    await admin.create(`${RBAC}/${path}bindings`, {
      metadata,
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind, name },
      subjects: [{ kind: "ServiceAccount", namespace: NAMESPACE, name }],
    });
  }
  await admin.create(accounts, { metadata });
  const { status } = await admin.create<{ status: { token: string } }>(`${accounts}/${name}/token`, {
    spec: { expirationSeconds: TOKEN_LIFE_SECONDS },
  });
  return { user: `system:serviceaccount:${NAMESPACE}:${name}`, token: status.token };
}
