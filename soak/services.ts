import type { V1Service } from "@kubernetes/client-node";
import { isKubeError } from "../src/kube/errors.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Dice } from "./dice.ts";
import { persist } from "./machines.ts";

export const SERVICES = "/api/v1/namespaces/default/services";
const NAMES = ["web", "api", "db", "dns"];

/** Creates, edits or deletes a Service. Every edit is one that must keep its IP. */
export async function changeService({ admin }: Sandbox, dice: Dice, name: string = dice.pick(NAMES)): Promise<void> {
  const protocol = dice.pick(["TCP", "TCP", "UDP"]);
  const spec = {
    type: "LoadBalancer",
    ports: Array.from({ length: dice.between(1, 2) }, (_, index) => ({
      name: `p${index}`,
      protocol,
      port: 80 + index * dice.between(1, 9),
    })),
    sessionAffinity: dice.pick(["None", "ClientIP"]),
    externalTrafficPolicy: dice.pick(["Cluster", "Local"]),
    loadBalancerSourceRanges: [`198.51.${dice.between(0, 9)}.0/24`],
  };
  const annotations = {
    "networking.gke.io/load-balancer-type": NAMES.indexOf(name) < 2 ? "External" : "Internal",
    "cloud.google.com/load-balancer-backend-share": String(dice.chance(30)),
  };
  const deleting = dice.chance(20);
  const path = `${SERVICES}/${name}`;
  await persist(async () => {
    const service = await admin.get<V1Service>(path);
    try {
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
