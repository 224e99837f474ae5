import type { V1Service } from "@kubernetes/client-node";
import { isKubeError } from "../../kube/errors.ts";
import { logChange } from "../../runtime/changes.ts";
import type { ControllerParts } from "../controller.ts";
import { patchFor, type ServiceUpdate } from "./service-updates.ts";
import type { ServiceCache, ServiceView } from "./services.ts";

/** Writes only what differs, and only through the status subresource, which is all that the built-in role allows. */
export class ServiceWriter {
  constructor(
    private readonly parts: Pick<ControllerParts, "client" | "runtime">,
    private readonly services: ServiceCache,
  ) {}

  async update(service: ServiceView, update: ServiceUpdate, signal: AbortSignal): Promise<UpdateResult> {
    const { namespace, name, uid } = service;
    const { client, runtime } = this.parts;
    const latest = this.services.get(uid);
    if (latest === undefined) return "gone";
    const patch = patchFor(latest, update);
    if (patch === undefined) return "unchanged";
    const { metadata, status, change } = patch;
    if (change) logChange(runtime.log, change);

    const path = `/api/v1/namespaces/${namespace}/services/${name}/status`;
    const body = { metadata: { ...metadata, uid }, status };
    try {
      this.services.accept(
        await client.request<V1Service>({ method: "PATCH", path, patchType: "strategic-merge", body }, signal),
      );
      return "written";
    } catch (error) {
      // A conflict may also be a race that the API server gave up on, so it is not taken for "gone".
      if (isKubeError(error, "notFound")) return "gone";
      throw error;
    }
  }
}

export type UpdateResult = "written" | "unchanged" | "gone";
