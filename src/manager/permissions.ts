import type { ControllerName, Settings } from "../config/settings.ts";
import { PROVIDER_ACCOUNT, SERVICE_ACCOUNTS } from "./identities.ts";

export interface KubeNeed {
  /** The service account that needs it under `--use-service-account-credentials`; otherwise the main identity. */
  readonly account?: string | undefined;
  readonly group: string;
  /** With its subresource: `nodes/status`. */
  readonly resource: string;
  readonly verbs: readonly string[];
  readonly namespace?: string;
  readonly name?: string;
  /** What is lost without it, when the controller manager works all the same. */
  readonly optional?: string;
  /** A verb that does as well as those in `verbs`. */
  readonly otherVerb?: string;
}

export interface ComputeNeed {
  readonly permission: string;
  /** The network's project is the host project of a Shared VPC, and otherwise the cluster's own. */
  readonly project: "cluster" | "network";
  readonly optional?: string;
}

interface ControllerNeeds {
  /** Watches and other reads, which stay on the main identity and which a dry run makes too. */
  readonly reads: readonly KubeNeed[];
  /** Made as the controller's own account. */
  readonly writes: readonly KubeNeed[];
  /** Reads among `writes`, which a dry run makes as the main identity. */
  readonly dryRunReads?: readonly KubeNeed[];
  readonly compute: readonly ComputeNeed[];
}

const LEASES = { group: "coordination.k8s.io", resource: "leases" };
const EVENTS: KubeNeed = { group: "", resource: "events", verbs: ["create", "patch"] };
const PATCH_NODES: KubeNeed = { group: "", resource: "nodes", verbs: ["get", "patch"] };
const PATCH_NODE_STATUS: KubeNeed = { group: "", resource: "nodes/status", verbs: ["patch"] };

const CLUSTER_ID: KubeNeed = {
  group: "",
  resource: "configmaps",
  verbs: ["get"],
  otherVerb: "list",
  namespace: "kube-system",
  name: "ingress-uid",
};

const INVENTORY: readonly ComputeNeed[] = [
  { permission: "compute.instances.get", project: "cluster" },
  {
    permission: "compute.instances.list",
    project: "cluster",
    optional: "each VM costs a call, and custom host names do not match",
  },
  {
    permission: "compute.zones.list",
    project: "cluster",
    optional: "only the local zone is searched, and multizone fails",
  },
  { permission: "compute.projects.get", project: "cluster", optional: "a project number may not be recognised" },
];

const NEEDS: Readonly<Record<ControllerName, ControllerNeeds>> = {
  "cloud-node-controller": { reads: [], writes: [PATCH_NODES, PATCH_NODE_STATUS, EVENTS], compute: [] },
  "cloud-node-lifecycle-controller": {
    reads: [
      {
        ...LEASES,
        verbs: ["list", "watch"],
        namespace: "kube-node-lease",
        optional: "a vanished VM is noticed only once its Node is Ready=Unknown",
      },
    ],
    writes: [{ group: "", resource: "nodes", verbs: ["get", "patch", "delete"] }, EVENTS],
    compute: [],
  },
  "node-ipam-controller": { reads: [], writes: [PATCH_NODES, PATCH_NODE_STATUS, EVENTS], compute: [] },
  "node-route-controller": {
    reads: [],
    writes: [PATCH_NODE_STATUS, EVENTS],
    compute: [
      ...permissionsIn("network", {
        routes: ["create", "delete", "get", "list"],
        // Changing a route or a firewall rule counts as updating its network's policy.
        networks: ["updatePolicy"],
        globalOperations: ["get"],
      }),
      { permission: "compute.networks.get", project: "network", optional: "doctor cannot check the network" },
    ],
  },
  "service-lb-controller": {
    reads: [{ group: "", resource: "services", verbs: ["list", "watch"] }],
    writes: [
      { group: "", resource: "services/status", verbs: ["patch"] },
      EVENTS,
      { ...CLUSTER_ID, account: PROVIDER_ACCOUNT },
      { group: "", resource: "configmaps", verbs: ["create"], namespace: "kube-system", account: PROVIDER_ACCOUNT },
    ],
    dryRunReads: [CLUSTER_ID],
    compute: [
      ...permissionsIn("cluster", {
        addresses: ["create", "createInternal", "delete", "deleteInternal", "get", "list", "use", "useInternal"],
        forwardingRules: ["create", "delete", "get", "list"],
        targetPools: [
          "addHealthCheck",
          "addInstance",
          "create",
          "delete",
          "get",
          "list",
          "removeHealthCheck",
          "removeInstance",
          "use",
        ],
        regionBackendServices: ["create", "delete", "get", "list", "update", "use"],
        httpHealthChecks: ["create", "delete", "get", "list", "update", "useReadOnly"],
        healthChecks: ["create", "delete", "get", "list", "update", "useReadOnly"],
        instanceGroups: ["create", "delete", "get", "list", "update", "use"],
        instances: ["use"],
        globalOperations: ["get"],
        regionOperations: ["get"],
        zoneOperations: ["get"],
      }),
      {
        permission: "compute.regions.get",
        project: "cluster",
        optional: "the region's quotas are not checked before a forwarding rule is replaced",
      },
      ...permissionsIn("network", {
        firewalls: ["create", "delete", "get", "list", "update"],
        networks: ["get", "updatePolicy", "use"],
        subnetworks: ["get", "list", "use"],
        globalOperations: ["get"],
      }),
    ],
  },
};

function permissionsIn(
  project: ComputeNeed["project"],
  verbs: Readonly<Record<string, readonly string[]>>,
): ComputeNeed[] {
  return Object.entries(verbs).flatMap(([resource, each]) =>
    each.map((verb) => ({ permission: `compute.${resource}.${verb}`, project })),
  );
}

/** Every request that the controller manager makes with these settings. Entries may overlap. */
export function kubeNeedsOf({ flags, controllers }: Pick<Settings, "flags" | "controllers">): KubeNeed[] {
  const needs: KubeNeed[] = [{ group: "", resource: "nodes", verbs: ["list", "watch"] }];
  for (const name of controllers) {
    needs.push(...NEEDS[name].reads, ...((flags.dryRun && NEEDS[name].dryRunReads) || []));
    if (flags.dryRun) continue;
    const writes = NEEDS[name].writes.map((need) => ({
      ...need,
      account: flags.useServiceAccountCredentials ? (need.account ?? SERVICE_ACCOUNTS[name]) : undefined,
    }));
    needs.push(...writes);
    for (const account of new Set(writes.flatMap((need) => need.account ?? []))) {
      needs.push(
        { group: "", resource: "serviceaccounts/token", verbs: ["create"], namespace: "kube-system", name: account },
        {
          group: "",
          resource: "serviceaccounts",
          verbs: ["create"],
          namespace: "kube-system",
          optional: "the accounts must exist already",
        },
      );
    }
  }
  if (flags.leaderElect && !flags.dryRun) {
    const { leaderElectResourceNamespace: namespace, leaderElectResourceName: name } = flags;
    needs.push(
      { ...LEASES, verbs: ["create"], namespace },
      { ...LEASES, verbs: ["get", "update"], namespace, name },
      { ...LEASES, verbs: ["list", "watch"], namespace, name, optional: "standbys poll the Lease" },
      { ...EVENTS, namespace, optional: "changes of leader leave no event" },
    );
  }
  if (flags.securePort !== 0) {
    const optional = "/metrics refuses some callers";
    needs.push(
      { group: "authentication.k8s.io", resource: "tokenreviews", verbs: ["create"], optional },
      { group: "authorization.k8s.io", resource: "subjectaccessreviews", verbs: ["create"], optional },
      {
        group: "",
        resource: "configmaps",
        verbs: ["get"],
        namespace: "kube-system",
        name: "extension-apiserver-authentication",
        optional,
      },
    );
  }
  return needs;
}

/** Every IAM permission that these controllers use. Entries may overlap. */
export function computeNeedsOf(controllers: Iterable<ControllerName>): ComputeNeed[] {
  return [...INVENTORY, ...[...controllers].flatMap((name) => NEEDS[name].compute)];
}
