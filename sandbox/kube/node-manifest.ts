import { randomUUID } from "node:crypto";
import type { V1ContainerImage, V1Node, V1NodeCondition, V1Taint } from "@kubernetes/client-node";
import { Annotation, TaintKey } from "../../src/kube/well-known.ts";

export type Readiness = "True" | "False" | "Unknown";

/** What a kubelet's flags decide about its Node. */
export interface NodeOptions {
  readonly name: string;
  /** `--node-ip`: one address, or two joined by a comma. */
  readonly nodeIp?: string;
  readonly providerID?: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly taints?: readonly V1Taint[];
  /** False plays a kubelet without `--cloud-provider=external`, which sets no taint. */
  readonly externalCloudProvider?: boolean;
  /** Replaces the addresses that the kubelet would report. */
  readonly addresses?: readonly { readonly type: string; readonly address: string }[];
  /** How many container images it reports. They make up most of a real Node's size. */
  readonly images?: number;
  readonly ready?: Readiness;
}

const RESOURCES = { cpu: "4", memory: "16374584Ki", "ephemeral-storage": "98831908Ki", pods: "110" };
const READY_REASONS = {
  True: ["KubeletReady", "kubelet is posting ready status"],
  False: ["KubeletNotReady", "container runtime network not ready"],
  Unknown: ["NodeStatusUnknown", "Kubelet stopped posting node status."],
} as const;

/** The Node as a kubelet first sends it. */
export function nodeManifest(options: NodeOptions): V1Node {
  const { name, nodeIp, externalCloudProvider: external = true } = options;
  const cloudTaint = { key: TaintKey.uninitialized, value: "true", effect: "NoSchedule" };
  const ips = nodeIp?.split(",").map((address) => ({ type: "InternalIP", address })) ?? [];
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: {
      name,
      labels: {
        // A label's value is shorter than a name may be, and must end in a letter or digit.
        "kubernetes.io/hostname": name.slice(0, 63).replace(/[.-]+$/, ""),
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux",
        "beta.kubernetes.io/arch": "amd64",
        ...options.labels,
      },
      annotations: {
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        ...(external && nodeIp && { [Annotation.providedNodeIp]: nodeIp }),
        ...options.annotations,
      },
    },
    spec: { providerID: options.providerID, taints: [...(options.taints ?? []), ...(external ? [cloudTaint] : [])] },
    status: {
      addresses: [...(options.addresses ?? [...ips, { type: "Hostname", address: name }])],
      capacity: RESOURCES,
      allocatable: RESOURCES,
      conditions: [
        condition("MemoryPressure", "False", "KubeletHasSufficientMemory", "memory is sufficient"),
        condition("DiskPressure", "False", "KubeletHasNoDiskPressure", "disk is sufficient"),
        condition("PIDPressure", "False", "KubeletHasSufficientPID", "PIDs are sufficient"),
        readyCondition(options.ready ?? "True"),
      ],
      daemonEndpoints: { kubeletEndpoint: { Port: 10250 } },
      nodeInfo: {
        architecture: "amd64",
        operatingSystem: "linux",
        osImage: "Container-Optimized OS from Google",
        kernelVersion: "6.6.0",
        containerRuntimeVersion: "containerd://2.0.0",
        kubeletVersion: "v1.34.0",
        kubeProxyVersion: "",
        bootID: randomUUID(),
        machineID: randomUUID().replaceAll("-", ""),
        systemUUID: randomUUID(),
      },
      images: Array.from({ length: options.images ?? 0 }, (_, index) => image(index)),
    },
  };
}

export function readyCondition(status: Readiness): V1NodeCondition {
  const [reason, message] = READY_REASONS[status];
  return condition("Ready", status, reason, message);
}

function condition(type: string, status: string, reason: string, message: string): V1NodeCondition {
  const now = new Date();
  return { type, status, reason, message, lastHeartbeatTime: now, lastTransitionTime: now };
}

function image(index: number): V1ContainerImage {
  const repository = `registry.example.com/sandbox/service-${index}`;
  const digest = String(index).padStart(64, "0");
  return { names: [`${repository}@sha256:${digest}`, `${repository}:v1.0.0`], sizeBytes: 50e6 };
}
