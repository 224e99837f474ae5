import type { V1Service } from "@kubernetes/client-node";
import type { Stage } from "./stage.ts";

const SERVICES = "/api/v1/namespaces/default/services";
const CLIENT = "198.51.100.7";
const PACKETS = [
  ["TCP", 53],
  ["UDP", 53],
  ["TCP", 22],
] as const;

/** One Service with both protocols, which only the endpoints design can serve. */
export async function dnsIsServed({ sandbox, say, table, until }: Stage): Promise<void> {
  const { admin, gce } = sandbox;
  const ports = ["TCP", "UDP"].map((protocol) => ({ name: protocol.toLowerCase(), protocol, port: 53 }));
  say("The Service dns asks for a load balancer with port 53 on both TCP and UDP.");
  await admin.create(SERVICES, { metadata: { name: "dns" }, spec: { type: "LoadBalancer", ports } });
  let ip = "";
  await until("It has an IP", async () => {
    ip = (await admin.get<V1Service>(`${SERVICES}/dns`))?.status?.loadBalancer?.ingress?.[0]?.ip ?? "";
    return ip !== "";
  });
  const rows = PACKETS.map(([protocol, port]) => [
    `${protocol} ${ip}:${port}`,
    gce.reach({ source: CLIENT, ip, protocol, port }).join(",") || "<none>",
  ]);
  table(["A PACKET TO", "REACHES"], rows);
}
