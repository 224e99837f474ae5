import type { ControllerDefinition } from "../definition.ts";
import { EVENTS, type KubeNeed, permissionsIn } from "../needs.ts";
import { LoadBalancerController } from "./controller.ts";
import { loadBalancerInspector } from "./inspect.ts";
import { createServiceCache } from "./services.ts";

/** The account that holds the cluster ID's ConfigMap. */
const PROVIDER_ACCOUNT = "cloud-provider";

const CLUSTER_ID: KubeNeed = {
  group: "",
  resource: "configmaps",
  verbs: ["get"],
  otherVerb: "list",
  namespace: "kube-system",
  name: "ingress-uid",
};

/** Builds a load balancer for each Service of that type. */
export const loadBalancerController: ControllerDefinition = {
  name: "service-lb-controller",
  account: "service-controller",
  eventSource: "service-controller",
  explains: "service",
  needs: {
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
  start(parts) {
    const services = parts.require("Services", createServiceCache);
    const periodMs = parts.settings.flags.loadBalancerSyncPeriodMs;
    return [new LoadBalancerController(parts, services, parts.clientOf(PROVIDER_ACCOUNT), periodMs)];
  },
  inspector: loadBalancerInspector,
};
