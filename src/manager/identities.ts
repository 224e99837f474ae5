import type { ControllerName } from "../config/settings.ts";

/** Holds the cluster ID's ConfigMap. */
export const PROVIDER_ACCOUNT = "cloud-provider";

/** The account in kube-system that each controller acts as. Kubernetes binds a built-in role to each. */
export const SERVICE_ACCOUNTS: Readonly<Record<ControllerName, string>> = {
  "cloud-node-controller": "node-controller",
  "cloud-node-lifecycle-controller": "node-controller",
  "node-ipam-controller": "node-controller",
  "node-route-controller": "route-controller",
  "service-lb-controller": "service-controller",
};
