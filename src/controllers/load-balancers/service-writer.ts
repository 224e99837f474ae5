import type { V1Service } from "@kubernetes/client-node";
import { isKubeError } from "../../kube/errors.ts";
import type { ControllerParts } from "../controller.ts";
import { OPERATIONS_PENDING, PORTS_ERROR, type ServiceCache, type ServiceView } from "./services.ts";

/** What a Service should show. A field that is left out stays as it is, and null removes. */
export interface ServiceUpdate {
  readonly addFinalizers?: readonly string[] | undefined;
  readonly removeFinalizers?: readonly string[];
  readonly ip?: string | null | undefined;
  readonly portsError?: boolean;
  readonly journal?: string | null | undefined;
}

/** Writes only what differs, and only through the status subresource, which is all that the built-in role allows. */
export class ServiceWriter {
  constructor(
    private readonly parts: Pick<ControllerParts, "client" | "changes">,
    private readonly services: ServiceCache,
  ) {}

  async update(service: ServiceView, update: ServiceUpdate, signal: AbortSignal): Promise<UpdateResult> {
    const { namespace, name, uid } = service;
    const { client, changes } = this.parts;
    const latest = this.services.get(uid);
    if (latest === undefined) return "gone";
    // A journal tells of writes that are really sent, so a dry run has none.
    const { actions, metadata, status } = patchFor(latest, changes.dryRun ? { ...update, journal: undefined } : update);
    if (metadata === undefined && status === undefined) return "unchanged";
    const change = {
      object: `service/${namespace}/${name}`,
      action: actions.join("; "),
      details: { metadata, status },
    };
    if (actions.length > 0 && !changes.proceed(change)) return "unchanged";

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

/** `actions` names the changes for the log, leaving out the journal, which is only bookkeeping. */
function patchFor(
  service: ServiceView,
  { addFinalizers = [], removeFinalizers = [], ip, portsError, journal }: ServiceUpdate,
): { actions: string[]; metadata?: object; status?: object } {
  const actions: string[] = [];
  let metadata: object | undefined;
  let status: object | undefined;
  const conditions: object[] = [];

  const missing = addFinalizers.filter((name) => !service.finalizers.includes(name));
  if (missing.length > 0) {
    actions.push("Adding finalizers");
    metadata = { finalizers: missing };
  }
  const surplus = removeFinalizers.filter((name) => service.finalizers.includes(name));
  if (surplus.length > 0) {
    actions.push("Removing finalizers");
    metadata = { ...metadata, "$deleteFromPrimitiveList/finalizers": surplus };
  }
  if (ip !== undefined && service.statusIps.join() !== (ip ?? "")) {
    actions.push("Setting the load balancer's IP");
    status = { loadBalancer: { ingress: ip === null ? null : [{ ip }] } };
  }
  if (portsError !== undefined && portsError !== service.hasPortsError) {
    actions.push(`${portsError ? "Setting" : "Clearing"} ${PORTS_ERROR}`);
    const message = portsError ? "One load balancer serves one protocol" : null;
    conditions.push(condition(PORTS_ERROR, "LoadBalancerMixedProtocolNotSupported", message));
  }
  if (journal !== undefined && journal !== (service.journal ?? null)) {
    conditions.push(condition(OPERATIONS_PENDING, "WritingToCompute", journal));
  }
  return { actions, metadata, status: conditions.length > 0 ? { ...status, conditions } : status };
}

function condition(type: string, reason: string, message: string | null): object {
  if (message === null) return { type, $patch: "delete" };
  return { type, status: "True", reason, message, lastTransitionTime: new Date().toISOString() };
}
