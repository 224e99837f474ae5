import type { V1Lease } from "@kubernetes/client-node";
import type { KubeClient } from "../../kube/client.ts";
import { isKubeError } from "../../kube/errors.ts";
import { ServiceAnnotation } from "./annotations.ts";
import type { Scheme } from "./scheme.ts";
import { Finalizer, gkeClassOf, type ServiceSettings, type ServiceView } from "./services.ts";

/** The Leases in kube-system that GKE's controller renews while it runs. */
export const GKE_LEASES: readonly string[] = ["l4-lb-controller-gce-lock", "ingress-gce-lock"];
/** A Lease that lapsed this lately may belong to a controller that is only restarting. */
const RESTART_MS = 5 * 60_000;

/** Whether we build for Services that are written for GKE, and if not, why. */
export type GkeStance = "serve" | "flagOff" | "gkeRuns" | "cannotTell";

const OBJECTIONS: Readonly<Record<GkeStance, string | undefined>> = {
  serve: undefined,
  flagOff: "Run gce-ccm with --serve-gke-services to have it built.",
  gkeRuns: "That controller holds its Lease in kube-system, so the Service is left to it.",
  cannotTell: `To learn whether that controller runs, gce-ccm needs to get the Leases ${GKE_LEASES.join(" and ")} in kube-system. Grant that.`,
};

export async function readGkeStance(client: KubeClient, signal: AbortSignal): Promise<GkeStance> {
  const path = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
  try {
    const leases = await Promise.all(GKE_LEASES.map((name) => client.get<V1Lease>(`${path}/${name}`, signal)));
    const isHeld = ({ holderIdentity, renewTime, leaseDurationSeconds = 0 }: NonNullable<V1Lease["spec"]>): boolean =>
      Boolean(holderIdentity) &&
      !(Date.parse(String(renewTime)) + leaseDurationSeconds * 1000 + RESTART_MS < Date.now());
    return leases.some((lease) => lease?.spec && isHeld(lease.spec)) ? "gkeRuns" : "serve";
  } catch (error) {
    if (isKubeError(error, "denied")) return "cannotTell";
    throw error;
  }
}

/** Whether the Service's class or annotation asks for one of GKE's controllers. */
export function asksForGke(settings: ServiceSettings, scheme: Scheme): boolean {
  return gkeClassOf(settings) !== undefined || (scheme === "external" && asksForBackendService(settings));
}

export function asksForBackendService({ annotations }: ServiceSettings): boolean {
  return annotations[ServiceAnnotation.rbs] === "enabled";
}

/** Whether the Service is GKE's controllers' to look after. */
export function isHandedOff(service: ServiceView, scheme: Scheme, stance: GkeStance): boolean {
  const { finalizers, settings } = service;
  if (finalizers.includes(Finalizer.endpoints)) return false;
  // Upstream builds for the legacy classes under the classic finalizers, so for those a finalizer proves nothing.
  const mayBeUpstreams = gkeClassOf(settings) !== undefined && stance !== "serve";
  if (finalizers.includes(Finalizer[scheme]) && !mayBeUpstreams) return false;
  return isClaimed(service, scheme) || (asksForGke(settings, scheme) && stance !== "serve");
}

/** Why nothing is built for a Service that no other controller has claimed. */
export function whyNotServed(service: ServiceView, scheme: Scheme, stance: GkeStance): string | undefined {
  if (isClaimed(service, scheme) || !asksForGke(service.settings, scheme)) return undefined;
  const sign = gkeClassOf(service.settings) ? "loadBalancerClass" : `annotation ${ServiceAnnotation.rbs}`;
  return OBJECTIONS[stance] && `Its ${sign} asks for GKE's controller, so nothing is done. ${OBJECTIONS[stance]}`;
}

function isClaimed({ finalizers }: ServiceView, scheme: Scheme): boolean {
  const claim = scheme === "internal" ? /^gke\.networking\.io\/l4-ilb-v2$/ : /^gke\.networking\.io\/l4-netlb-v[23]$/;
  return finalizers.some((name) => claim.test(name));
}
