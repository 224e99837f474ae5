import { expect } from "vitest";
import { frontendIp } from "../../../sandbox/gce/state/ip.ts";
import { canonicalIp } from "../../../src/runtime/cidr.ts";
import { eventually } from "../../support/eventually.ts";
import type { useSandbox } from "../../support/sandbox.ts";
import { guardedScenes } from "./guards.ts";

export const DESIGN = "gce-ccm.io/load-balancer-design";
export const ENDPOINTS = { [DESIGN]: "endpoints" };
export const CLASSIC = { [DESIGN]: "classic" };
export const DUAL = { ipFamilyPolicy: "RequireDualStack" };
/** Private sources, so that either kind of load balancer can admit them. */
export const OFFICE6 = "fd20:1::9";
export const OUTSIDER6 = "fd20:2::9";

const SERVICES = "/api/v1/namespaces/default/services";
const SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";

const portOf = (text: string) => ({ protocol: text.split("/")[0] as "TCP", port: Number(text.split("/")[1]) });

/** A Service's `ports`, from entries such as "UDP/53". */
export const listed = (...entries: string[]) => ({
  ports: entries.map((entry) => ({ name: entry.toLowerCase().replace("/", "-"), ...portOf(entry) })),
});

/** `guardedScenes`, for load balancers that have several rules, families and protocols. */
export function endpointScenes(sandbox: Awaited<ReturnType<typeof useSandbox>>) {
  const scene = guardedScenes(sandbox);
  const { gce, admin } = sandbox;
  const regional = (collection: string) => gce.project.collection<any>(`regions/${gce.region}/${collection}`).items;
  const reached = (source: string, ip: string | undefined, port = "TCP/80") =>
    gce.reach({ source, ip: ip!, ...portOf(port) });
  return {
    ...scene,
    reached,
    open: (...packet: Parameters<typeof reached>) => eventually(() => expect(reached(...packet)).not.toEqual([])),
    rulesOf: (lb: string) => regional("forwardingRules").filter(({ name }) => name.startsWith(lb)),
    isHeld: (ip: string) =>
      [...regional("forwardingRules"), ...regional("addresses")].some(
        (each) => frontendIp(each.IPAddress ?? each.address) === frontendIp(ip),
      ),
    ipsOf: async (name: string): Promise<string[]> =>
      (await scene.service(name)).status.loadBalancer.ingress.map(({ ip }) => ip),
    finalizersOf: async (name: string) => (await scene.service(name)).metadata.finalizers.toSorted(),
    /** Writes the Service's EndpointSlice, as kube-controller-manager would for one Pod on each of these Nodes. */
    async placePods(name: string, ...nodeNames: string[]) {
      const endpoints = nodeNames.map((nodeName, index) => ({ nodeName, addresses: [`10.4.0.${index + 1}`] }));
      const metadata = { name, labels: { "kubernetes.io/service-name": name } };
      const created = await admin.createIfAbsent(SLICES, { metadata, addressType: "IPv4", endpoints });
      if (!created) await admin.merge(`${SLICES}/${name}`, { endpoints });
    },
    /** Reserves an external IPv6 range as a user would, and returns its first address. */
    async reserveIpv6(name: string, subnetwork: string) {
      await fetch(`${gce.apiEndpoint}projects/${gce.project.id}/regions/${gce.region}/addresses`, {
        method: "POST",
        headers: { authorization: `Bearer ${gce.tokens.mint()}` },
        body: JSON.stringify({ name, subnetwork, ipVersion: "IPV6", ipv6EndpointType: "NETLB" }),
      });
      return eventually(() => canonicalIp(scene.resource("addresses", name).address)!);
    },
    async removeAll() {
      const services = await admin.list<any>(SERVICES);
      await Promise.all(
        services.flatMap(({ metadata, spec }) => (spec.type === "LoadBalancer" ? scene.remove(metadata.name) : [])),
      );
    },
  };
}
