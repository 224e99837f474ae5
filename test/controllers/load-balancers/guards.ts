import { expect } from "vitest";
import type { ComputeCall } from "../../../sandbox/gce/simulator.ts";
import { eventually } from "../../support/eventually.ts";
import type { useSandbox } from "../../support/sandbox.ts";
import { editingScenes, INTERNAL } from "./scenes.ts";

export const TYPE = "networking.gke.io/load-balancer-type";
export const TIER = "cloud.google.com/network-tier";
export const ADDRESS = "networking.gke.io/load-balancer-ip-addresses";
export const SUBNET = "networking.gke.io/internal-load-balancer-subnet";
export const PAUSED = "gce-ccm.io/paused";
export const REFUSED = "SyncLoadBalancerFailed";
export const KINDS = [
  ["external", {}],
  ["internal", INTERNAL],
] as const;

/** Private sources, so that either kind of load balancer can admit them. */
export const OFFICE = "10.1.0.9";
export const BRANCH = "10.2.0.9";
export const STRANGER = "198.51.100.9";

export const from = (...sources: string[]) => ({
  loadBalancerSourceRanges: sources.map((source) => source.replace(/\d+$/, "0/24")),
});
export const isPublic = (ip: string) => !ip.startsWith("10.");
/** Whether the call names the load balancer, in its path or its body. */
export const concerns = ({ path, body }: ComputeCall, lb: string) => path.includes(lb) || body.includes(lb);

/** `editingScenes`, with the means to judge a load balancer by packets, after every write as well as at the end. */
export function guardedScenes(sandbox: Awaited<ReturnType<typeof useSandbox>>) {
  const scene = editingScenes(sandbox);
  const { gce } = sandbox;
  const regional = (collection: string) => gce.project.collection<any>(`regions/${gce.region}/${collection}`);
  const rule = (lb: string) => regional("forwardingRules").get(lb);
  const reaches = (source: string, ip: string | undefined, port = 80, protocol: "TCP" | "UDP" = "TCP") =>
    ip !== undefined && gce.reach({ source, ip, protocol, port }).length > 0;

  return {
    ...scene,
    rule,
    reaches,
    ruleCount: () => regional("forwardingRules").items.length,
    addressesOf: (lb: string) => regional("addresses").items.filter(({ name }) => name.includes(lb)),
    /** Whether the IP is reserved, or is on the load balancer's rule. */
    holds: (lb: string, ip: string) =>
      rule(lb)?.IPAddress === ip || regional("addresses").items.some(({ address }) => address === ip),
    served: (...packet: Parameters<typeof reaches>) =>
      eventually(() => expect(reaches(...packet), `${packet.join(" ")} gets through`).toBe(true)),
    shut: (...packet: Parameters<typeof reaches>) =>
      eventually(() => expect(reaches(...packet), `${packet.join(" ")} gets through`).toBe(false)),
    /** Tries each claim now and after every write. The function returned ends that, and fails if one was ever false. */
    always(claims: Record<string, () => boolean>) {
      const broken = new Set<string>();
      const check = () => {
        for (const [claim, holds] of Object.entries(claims)) if (!holds()) broken.add(claim);
      };
      check();
      const stop = gce.afterWrite(check);
      return () => {
        stop();
        expect([...broken], "claims that were false at some time").toEqual([]);
      };
    },
    /** Waits for one Warning that has the reason and every one of the texts. */
    warned: (name: string, reason: string, ...texts: string[]) =>
      sandbox.untilEvents(name, "Service", (events) => {
        const warnings = events.filter(({ type }) => type === "Warning");
        const found = warnings.some(
          (event) => event.reason === reason && texts.every((text) => event.message.includes(text)),
        );
        const seen = warnings.map((event) => `${event.reason}: ${event.message}`);
        expect(found, `a Warning ${reason} with [${texts}] among [${seen}]`).toBe(true);
      }),
    /** Pauses the Service, and leaves it as would a leader that held `ip` and ended before it sent one deletion. */
    async leaveUnsent(name: string, lb: string, ip: string, collection: string, doomed: string) {
      await scene.edit(name, { metadata: { annotations: { [PAUSED]: "true" } } });
      await eventually(async () => expect((await scene.service(name)).status.conditions[0].reason).toBe("Paused"));
      const description = JSON.stringify({ "kubernetes.io/service-name": `default/${name}` });
      scene.put("addresses", lb, { address: ip, addressType: "EXTERNAL", networkTier: "PREMIUM", description });
      const path = `projects/${gce.project.id}/regions/${gce.region}/${collection}/${doomed}`;
      const message = JSON.stringify({ writes: [{ kind: "delete", path, id: regional(collection).get(doomed).id }] });
      const journal = { type: "gce-ccm.io/OperationsPending", status: "True", reason: "WritingToCompute", message };
      const conditions = [{ ...journal, lastTransitionTime: new Date().toISOString() }];
      await sandbox.admin.patch(`/api/v1/namespaces/default/services/${name}/status`, { status: { conditions } });
    },
    /** An internal address can be shared. */
    reserve(name: string, address: string) {
      const subnetwork = gce.project.link(`regions/${gce.region}/subnetworks/subnet`);
      const fields = isPublic(address)
        ? { addressType: "EXTERNAL" }
        : { addressType: "INTERNAL", purpose: "SHARED_LOADBALANCER_VIP", subnetwork };
      scene.put("addresses", name, { address, networkTier: "PREMIUM", ...fields });
    },
  };
}
