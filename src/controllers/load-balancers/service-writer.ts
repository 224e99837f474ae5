import type { V1Service } from "@kubernetes/client-node";
import { isKubeError } from "../../kube/errors.ts";
import type { ControllerParts } from "../controller.ts";
import { PORTS_ERROR, type ServiceCache, type ServiceView } from "./services.ts";

/** Writes only what differs, and only through the status subresource, which is all that the built-in role allows. */
export class ServiceWriter {
  constructor(
    private readonly parts: Pick<ControllerParts, "client" | "changes">,
    private readonly services: ServiceCache,
  ) {}

  /** False when the Service is gone, and so must not be given a load balancer. */
  async addFinalizers(service: ServiceView, wanted: readonly string[], signal: AbortSignal): Promise<boolean> {
    const finalizers = wanted.filter((name) => !this.latest(service).finalizers.includes(name));
    return finalizers.length === 0 || this.patch(service, "Adding finalizers", { metadata: { finalizers } }, signal);
  }

  async removeFinalizers(service: ServiceView, unwanted: readonly string[], signal: AbortSignal): Promise<void> {
    const present = unwanted.filter((name) => this.latest(service).finalizers.includes(name));
    if (present.length === 0) return;
    await this.patch(
      service,
      "Removing finalizers",
      { metadata: { "$deleteFromPrimitiveList/finalizers": present } },
      signal,
    );
  }

  async setIp(service: ServiceView, ip: string | undefined, signal: AbortSignal): Promise<void> {
    if (this.latest(service).statusIps.join() === (ip ?? "")) return;
    const status = { loadBalancer: { ingress: ip === undefined ? null : [{ ip }] } };
    await this.patch(service, "Setting the load balancer's IP", { status }, signal);
  }

  async setPortsError(service: ServiceView, present: boolean, signal: AbortSignal): Promise<void> {
    if (this.latest(service).hasPortsError === present) return;
    const fields = present
      ? {
          status: "True",
          reason: "LoadBalancerMixedProtocolNotSupported",
          message: "One load balancer serves one protocol",
          lastTransitionTime: new Date().toISOString(),
        }
      : { $patch: "delete" };
    await this.patch(
      service,
      `${present ? "Setting" : "Clearing"} ${PORTS_ERROR}`,
      { status: { conditions: [{ type: PORTS_ERROR, ...fields }] } },
      signal,
    );
  }

  private latest(service: ServiceView): ServiceView {
    return this.services.get(service.uid) ?? service;
  }

  private async patch(
    { namespace, name, uid }: ServiceView,
    action: string,
    change: { metadata?: object; status?: object },
    signal: AbortSignal,
  ): Promise<boolean> {
    const { client, changes } = this.parts;
    if (this.services.get(uid) === undefined) return false;
    if (!changes.proceed({ object: `service/${namespace}/${name}`, action, details: change })) return true;
    const path = `/api/v1/namespaces/${namespace}/services/${name}/status`;
    const body = { ...change, metadata: { ...change.metadata, uid } };
    try {
      this.services.accept(
        await client.request<V1Service>({ method: "PATCH", path, patchType: "strategic-merge", body }, signal),
      );
      return true;
    } catch (error) {
      // A conflict may also be a race that the API server gave up on, so it is not taken for "gone".
      if (isKubeError(error, "notFound")) return false;
      throw error;
    }
  }
}
