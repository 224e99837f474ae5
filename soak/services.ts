import type { V1Service } from "@kubernetes/client-node";
import { isKubeError } from "../src/kube/errors.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Dice } from "./dice.ts";
import { NODE_TAG, persist } from "./machines.ts";
import { SUBNETS } from "./network.ts";

export const SERVICES = "/api/v1/namespaces/default/services";
export const SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
export const DESIGN = "gce-ccm.io/load-balancer-design";
/** Every Service admits the first, some admit the second, and none admits the others. All can reach an internal IP. */
export const CLIENTS = { ipv4: "10.1.0.9", ipv6: "fd20:1::9", strangers: ["192.168.0.9", "fd20:2::9"] } as const;
/** This Node always has a Pod of every Service, and its VM never stops. */
export const STEADY_NODE = `${NODE_TAG}-0`;
/** These always have the endpoints design and TCP port 80, and are never deleted. The others move between designs. */
export const STEADY_SERVICES: readonly string[] = ["voice", "cache"];

const EXTERNAL = ["web", "api", "voice"];
const NAMES = [...EXTERNAL, "db", "dns", "cache"];

/** Creates, edits or deletes a Service, and moves its Pods. Every edit is one that must keep its IPv4 address. */
export async function changeService({ admin }: Sandbox, dice: Dice, name: string = dice.pick(NAMES)): Promise<void> {
  const steady = STEADY_SERVICES.includes(name);
  const endpoints = steady || dice.chance(50);
  const type = EXTERNAL.includes(name) ? "External" : "Internal";
  const protocol = steady ? "TCP" : dice.pick(["TCP", "TCP", "UDP"]);
  const spec = {
    type: "LoadBalancer",
    ports: Array.from({ length: dice.between(1, 2) }, (_, index) => ({
      name: `p${index}`,
      protocol: endpoints && index > 0 ? dice.pick(["TCP", "UDP"]) : protocol,
      port: 80 + index * dice.between(1, 9),
    })),
    ipFamilyPolicy: endpoints && dice.chance(50) ? "RequireDualStack" : "SingleStack",
    sessionAffinity: dice.pick(["None", "ClientIP"]),
    externalTrafficPolicy: dice.pick(["Cluster", "Local"]),
    loadBalancerSourceRanges: [
      "10.1.0.0/24",
      `198.51.${dice.between(0, 9)}.0/24`,
      ...(dice.chance(60) ? ["fd20:1::/32"] : []),
    ],
  };
  const annotations = {
    [DESIGN]: endpoints ? "endpoints" : "classic",
    "networking.gke.io/load-balancer-type": type,
    "networking.gke.io/load-balancer-subnet": SUBNETS[type],
    "networking.gke.io/internal-load-balancer-allow-global-access": String(type === "Internal" && dice.chance(30)),
    "cloud.google.com/load-balancer-backend-share": String(dice.chance(30)),
  };
  const slice = {
    metadata: { name, labels: { "kubernetes.io/service-name": name } },
    addressType: "IPv4",
    endpoints: [STEADY_NODE, `${NODE_TAG}-${dice.between(1, 5)}`].map((nodeName, index) => ({
      nodeName,
      addresses: [`10.64.0.${index + 1}`],
    })),
  };
  const deleting = !steady && dice.chance(20);
  const path = `${SERVICES}/${name}`;
  await persist(async () => {
    const service = await admin.get<V1Service>(path);
    try {
      if (!(await admin.createIfAbsent(SLICES, slice))) await admin.merge(`${SLICES}/${name}`, slice);
      if (service === undefined) await admin.create(SERVICES, { metadata: { name, annotations }, spec });
      else if (deleting) await admin.delete(path);
      else await admin.merge(path, { metadata: { annotations }, spec: { ...spec, sessionAffinityConfig: null } });
    } catch (error) {
      if (!isKubeError(error, "notFound", "conflict")) throw error;
    }
  });
}

export async function createServices(sandbox: Sandbox, dice: Dice): Promise<void> {
  for (const name of NAMES) await changeService(sandbox, dice, name);
}
