/** Names on Nodes. They are stored in users' clusters, so none may ever change. */
export const Label = {
  instanceType: "node.kubernetes.io/instance-type",
  zone: "topology.kubernetes.io/zone",
  region: "topology.kubernetes.io/region",
  betaInstanceType: "beta.kubernetes.io/instance-type",
  betaZone: "failure-domain.beta.kubernetes.io/zone",
  betaRegion: "failure-domain.beta.kubernetes.io/region",
  provisioningModel: "gce-ccm.io/provisioning-model",
  unmanaged: "gce-ccm.io/unmanaged",
  controlPlane: "node-role.kubernetes.io/control-plane",
  excludeFromLoadBalancers: "node.kubernetes.io/exclude-from-external-load-balancers",
  gkeNodePoolSubnet: "cloud.google.com/gke-node-pool-subnet",
  gkeUnmanaged: "components.gke.io/gke-unmanaged-node",
} as const;

export type LabelKey = (typeof Label)[keyof typeof Label];

export const Annotation = {
  instanceId: "gce-ccm.io/instance-id",
  /** Transient: the VM whose addresses the first write of an initialisation gave the Node. */
  providerIdPending: "gce-ccm.io/provider-id-pending",
  /** Transient: see the pool allocator. */
  podCidrPending: "gce-ccm.io/pod-cidr-pending",
  rollingUpdate: "gce-ccm.io/rolling-update",
  kopsNeedsUpdate: "kops.k8s.io/needs-update",
  scaleDownDisabled: "cluster-autoscaler.kubernetes.io/scale-down-disabled",
  providedNodeIp: "alpha.kubernetes.io/provided-node-ip",
} as const;

export type AnnotationKey = (typeof Annotation)[keyof typeof Annotation];

export const TaintKey = {
  uninitialized: "node.cloudprovider.kubernetes.io/uninitialized",
  shutdown: "node.cloudprovider.kubernetes.io/shutdown",
  outOfService: "node.kubernetes.io/out-of-service",
  scheduledForUpdate: "gce-ccm.io/scheduled-for-update",
  toBeDeleted: "ToBeDeletedByClusterAutoscaler",
  deletionCandidate: "DeletionCandidateOfClusterAutoscaler",
  podCidrMismatch: "gce-ccm.io/pod-cidr-mismatch",
} as const;
