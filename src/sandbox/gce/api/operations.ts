import { randomUUID } from "node:crypto";
import { STATUS_CODES } from "node:http";
import { ApiError, invalidField } from "../http/errors.ts";
import { pause } from "../http/listen.ts";
import type { Collection } from "../state/collection.ts";
import { newId, type Resource, timestamp } from "../state/resource.ts";
import type { Latency } from "./latency.ts";
import type { ApiRequest, Write } from "./route.ts";

export const OPERATION_FIELDS =
  "kind,id,name,selfLink,creationTimestamp,description,zone,region,clientOperationId,operationType," +
  "operationGroupId,targetLink,targetId,status,statusMessage,user,progress,insertTime,startTime,endTime," +
  "error,warnings,httpErrorStatusCode,httpErrorMessage,setCommonInstanceMetadataOperationMetadata," +
  "instancesBulkInsertOperationMetadata";

const UUID = /^(?![0-]+$)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

function operationsIn({ project, scope }: ApiRequest): Collection {
  return project.collection(`${scope}/operations`);
}

export class Operations {
  readonly #latency: Latency;
  readonly #rejected: string[];
  readonly #byRequestId = new Map<string, () => Resource>();
  readonly #running = new Map<string, Promise<void>>();

  constructor(latency: Latency, rejected: string[]) {
    this.#latency = latency;
    this.#rejected = rejected;
  }

  /** A repeated `requestId` gives the first operation as it is now, and `prepare` does not run. */
  start(request: ApiRequest, prepare: () => Write): Resource {
    const { project, scope } = request;
    const requestId = request.query.get("requestId") ?? undefined;
    if (requestId !== undefined && !UUID.test(requestId)) {
      throw invalidField("requestId", requestId, "Must be a valid, non-zero UUID.");
    }
    const key = `${project.id} ${requestId}`;
    const earlier = this.#byRequestId.get(key);
    if (earlier) return earlier();

    const { apply, settle, ...target } = prepare();
    const operations = operationsIn(request);
    const name = `operation-${Date.now()}-${randomUUID()}`;
    const operation = {
      kind: "compute#operation",
      id: newId(),
      name,
      ...target,
      ...(scope !== "global" && { [scope.startsWith("zones/") ? "zone" : "region"]: project.link(scope) }),
      clientOperationId: requestId,
      status: "RUNNING",
      progress: 0,
      insertTime: timestamp(),
      startTime: timestamp(),
      selfLink: project.link(`${scope}/operations/${name}`),
    };
    if (requestId) this.#byRequestId.set(key, () => operations.require(name));
    const finished = pause(this.#latency.operationMs).then(() => {
      const done = {
        ...operation,
        ...this.#outcome(request, apply),
        status: "DONE",
        progress: 100,
        endTime: timestamp(),
      };
      settle?.();
      operations.put(done);
      this.#running.delete(name);
    });
    this.#running.set(name, finished);
    return operations.put(operation);
  }

  async wait(request: ApiRequest): Promise<Resource> {
    operationsIn(request).require(request.name);
    const finished = this.#running.get(request.name);
    if (finished && request.fault?.kind !== "waitReturnsEarly") {
      await Promise.race([finished, pause(this.#latency.longestWaitMs)]);
    }
    return operationsIn(request).require(request.name);
  }

  #outcome({ fault }: ApiRequest, apply: () => void): object {
    if (fault?.kind === "operationFails") {
      return failure(fault.status ?? 503, fault.code ?? "INTERNAL_ERROR", fault.message ?? "The operation failed.");
    }
    try {
      apply();
      return {};
    } catch (error) {
      if (error instanceof ApiError) {
        const code = error.reason.replace(/[A-Z]/g, "_$&").toUpperCase();
        return failure(error.status, code, error.message);
      }
      this.#rejected.push(`An operation threw ${String(error)}`);
      return failure(500, "INTERNAL_ERROR", String(error));
    }
  }
}

function failure(status: number, code: string, message: string): object {
  return {
    error: { errors: [{ code, message }] },
    httpErrorStatusCode: status,
    httpErrorMessage: STATUS_CODES[status]?.toUpperCase(),
  };
}
