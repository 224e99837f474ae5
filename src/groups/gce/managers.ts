import type { protos } from "@google-cloud/compute";
import { isComputeError } from "../../gce/errors.ts";
import { GroupNotFoundError } from "../groups.ts";
import { type Client, type GeneratedClients, PAGE_BY_PAGE } from "./clients.ts";
import { type GroupRef, managerPath } from "./names.ts";

export type Manager = protos.google.cloud.compute.v1.IInstanceGroupManager;
export type ManagedInstance = protos.google.cloud.compute.v1.IManagedInstance;

type ManagersClient = Client<"InstanceGroupManagersClient">;
type BodyMethod =
  "createInstances" | "deleteInstances" | "recreateInstances" | "setInstanceTemplate" | "setTargetPools";

/** The regional client has the zonal one's methods, and differs only in the names of a few request fields. */
const CLIENTS = {
  zones: "InstanceGroupManagersClient",
  regions: "RegionInstanceGroupManagersClient" as "InstanceGroupManagersClient",
} as const;

/** Instance group managers of both scopes. Each write waits for its operation. */
export class Managers {
  constructor(private readonly clients: GeneratedClients) {}

  /** As Compute sent it. */
  get(ref: GroupRef, signal: AbortSignal): Promise<Manager> {
    return orGone(
      ref,
      this.clients.raw(CLIENTS[ref.scope], signal, (client) => client.get(target(ref))),
    );
  }

  instances(ref: GroupRef, signal: AbortSignal): Promise<ManagedInstance[]> {
    return orGone(
      ref,
      this.clients.collect(CLIENTS[ref.scope], signal, (client) =>
        client.listManagedInstancesAsync(target(ref), PAGE_BY_PAGE),
      ),
    );
  }

  insert(ref: GroupRef, manager: Manager, signal: AbortSignal): Promise<void> {
    const { instanceGroupManager: name, ...place } = target(ref);
    return this.clients.write(
      CLIENTS[ref.scope],
      managerPath(ref),
      signal,
      (client, requestId) => client.insert({ ...place, requestId }),
      { ...manager, name },
    );
  }

  patch(ref: GroupRef, changes: Manager, signal: AbortSignal): Promise<void> {
    return this.write(ref, signal, (client, request) => client.patch(request), changes);
  }

  resize(ref: GroupRef, size: number, signal: AbortSignal): Promise<void> {
    return this.write(ref, signal, (client, request) => client.resize({ ...request, size }));
  }

  delete(ref: GroupRef, signal: AbortSignal): Promise<void> {
    return this.write(ref, signal, (client, request) => client.delete(request));
  }

  post(ref: GroupRef, method: BodyMethod, body: object, signal: AbortSignal): Promise<void> {
    return this.write(ref, signal, (client, request) => client[method as "setTargetPools"](request), body);
  }

  private write(
    ref: GroupRef,
    signal: AbortSignal,
    send: (client: ManagersClient, request: object) => Promise<unknown>,
    body?: object,
  ): Promise<void> {
    return orGone(
      ref,
      this.clients.write(
        CLIENTS[ref.scope],
        managerPath(ref),
        signal,
        (client, requestId) => send(client, { ...target(ref), requestId }),
        body,
      ),
    );
  }
}

function target({ project, scope, location, name }: GroupRef): { project: string; instanceGroupManager: string } {
  return { project, [scope === "zones" ? "zone" : "region"]: location, instanceGroupManager: name };
}

function orGone<T>(ref: GroupRef, call: Promise<T>): Promise<T> {
  return call.catch((error: unknown) => {
    throw isComputeError(error, "notFound")
      ? new GroupNotFoundError(`group ${managerPath(ref)} does not exist`, { cause: error })
      : error;
  });
}
