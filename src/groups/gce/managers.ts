import { randomUUID } from "node:crypto";
import type { protos } from "@google-cloud/compute";
import type { Compute, Operation } from "../../gce/compute.ts";
import { ComputeError, isComputeError } from "../../gce/errors.ts";
import { classifyCreationError, UNCLASSIFIED } from "../creation-errors.ts";
import { GroupNotFoundError } from "../groups.ts";
import { type Client, type GeneratedClients, PAGE_BY_PAGE } from "./clients.ts";
import { type GroupRef, managerPath } from "./names.ts";

export type Manager = protos.google.cloud.compute.v1.IInstanceGroupManager;
export type ManagedInstance = protos.google.cloud.compute.v1.IManagedInstance;

type Send = (client: Client<"InstanceGroupManagersClient">, request: object) => Promise<unknown>;
type BodyMethod =
  "createInstances" | "deleteInstances" | "recreateInstances" | "setInstanceTemplate" | "setTargetPools";

/** The regional client has the zonal one's methods, and differs only in the names of a few request fields. */
const CLIENTS = {
  zones: "InstanceGroupManagersClient",
  regions: "RegionInstanceGroupManagersClient" as "InstanceGroupManagersClient",
} as const;

/** Instance group managers of both scopes. Each write waits for its operation. */
export class Managers {
  constructor(
    private readonly clients: GeneratedClients,
    private readonly compute: Compute,
    private readonly operationTimeoutMs: number | undefined,
  ) {}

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
    const send: Send = (client, request) => client.insert(request);
    return this.write(ref, place(ref), signal, send, { ...manager, name: ref.name });
  }

  patch(ref: GroupRef, changes: Manager, signal: AbortSignal): Promise<void> {
    return this.change(ref, signal, (client, request) => client.patch(request), changes);
  }

  resize(ref: GroupRef, size: number, signal: AbortSignal): Promise<void> {
    return this.change(ref, signal, (client, request) => client.resize({ ...request, size }));
  }

  delete(ref: GroupRef, signal: AbortSignal): Promise<void> {
    return this.change(ref, signal, (client, request) => client.delete(request));
  }

  post(ref: GroupRef, method: BodyMethod, body: object, signal: AbortSignal): Promise<void> {
    return this.change(ref, signal, (client, request) => client[method as "setTargetPools"](request), body);
  }

  private change(ref: GroupRef, signal: AbortSignal, send: Send, body?: object): Promise<void> {
    return orGone(ref, this.write(ref, target(ref), signal, send, body));
  }

  private async write(ref: GroupRef, address: object, signal: AbortSignal, send: Send, body?: object): Promise<void> {
    const request = { ...address, requestId: randomUUID() };
    try {
      const operation: Operation = await this.clients.raw(
        CLIENTS[ref.scope],
        signal,
        (client) => send(client, request),
        body,
      );
      await this.compute.wait(operation, managerPath(ref), signal, this.operationTimeoutMs);
    } catch (error) {
      throw error instanceof ComputeError ? withAdvice(error) : error;
    }
  }
}

function place({ project, scope, location }: GroupRef): { project: string } {
  return { project, [scope === "zones" ? "zone" : "region"]: location };
}

function target(ref: GroupRef): { project: string; instanceGroupManager: string } {
  return { ...place(ref), instanceGroupManager: ref.name };
}

function orGone<T>(ref: GroupRef, call: Promise<T>): Promise<T> {
  return call.catch((error: unknown) => {
    throw isComputeError(error, "notFound")
      ? new GroupNotFoundError(`group ${managerPath(ref)} does not exist`, { cause: error })
      : error;
  });
}

/** Adds the error's code and advice to its message, as they are shown for a member that cannot be created. */
function withAdvice(error: ComputeError): ComputeError {
  const { kind, faults } = error;
  const saying = (message: string): ComputeError => new ComputeError(kind, message, { cause: error, faults });
  if (kind === "outcomeUnknown") return saying(`${error.message}. Run "gce-ccm groups describe" before trying again`);
  const known = classifyCreationError(faults);
  if (known && known.code !== UNCLASSIFIED) return saying(`${known.code}: ${error.message} ${known.advice}`);
  // An operation's upper-case code names the cause. The `reason` of an HTTP error only repeats its status.
  const code = faults.map((fault) => fault.code).find((each) => /^[A-Z_]+$/.test(each));
  return code ? saying(`${code}: ${error.message}`) : error;
}
