import { randomUUID } from "node:crypto";
import { STATUS_CODES } from "node:http";
import { ApiError, invalidField, notFound } from "../http/errors.ts";
import { pause } from "../http/listen.ts";
import type { Collection } from "../state/collection.ts";
import { resourceAt } from "../state/links.ts";
import { LINK_BASE, newId, type Resource, timestamp } from "../state/resource.ts";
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

export interface AppliedWrite {
  /** Such as `firewalls.patch`. */
  readonly method: string;
  readonly targetLink: string;
}

/** The two moments of an operation, which the next one on the same resource waits for. */
interface Progress {
  readonly applied: Promise<unknown>;
  readonly finished: Promise<void>;
}

export class Operations {
  readonly #latency: Latency;
  readonly #rejected: string[];
  readonly #byRequestId = new Map<string, () => Resource>();
  readonly #running = new Map<string, Promise<void>>();
  /** The last unfinished operation on each incarnation of a resource. */
  readonly #lastOnTarget = new Map<string, Progress>();
  readonly #listeners = new Set<(write: AppliedWrite) => void>();

  constructor(latency: Latency, rejected: string[]) {
    this.#latency = latency;
    this.#rejected = rejected;
  }

  afterWrite(listener: (write: AppliedWrite) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** A repeated `requestId` gives the first operation as it is now, and `prepare` does not run. */
  start(method: string, request: ApiRequest, prepare: () => Write): Resource {
    const { project, scope } = request;
    const requestId = request.query.get("requestId") ?? undefined;
    if (requestId !== undefined && !UUID.test(requestId)) {
      throw invalidField("requestId", requestId, "Must be a valid, non-zero UUID.");
    }
    const key = `${project.id} ${requestId}`;
    const earlier = this.#byRequestId.get(key);
    if (earlier) return earlier();

    const write = prepare();
    const { operationType, targetLink, targetId } = write;
    const operations = operationsIn(request);
    const name = `operation-${Date.now()}-${randomUUID()}`;
    const operation = {
      kind: "compute#operation",
      id: newId(),
      name,
      operationType,
      targetLink,
      targetId,
      ...(scope !== "global" && { [scope.startsWith("zones/") ? "zone" : "region"]: project.link(scope) }),
      clientOperationId: requestId,
      status: "RUNNING",
      progress: 0,
      insertTime: timestamp(),
      startTime: timestamp(),
      selfLink: project.link(`${scope}/operations/${name}`),
    };
    if (requestId) this.#byRequestId.set(key, () => operations.require(name));
    const finished = this.#schedule(method, request, write, (outcome) => {
      write.settle?.();
      const done = { ...operation, ...outcome, status: "DONE", progress: 100, endTime: timestamp() };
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

  /** Operations on one resource take effect, and end, in the order in which they were accepted. */
  #schedule(method: string, request: ApiRequest, write: Write, finish: (outcome: object) => void): Promise<void> {
    const slow = request.fault?.kind === "slowOperation" ? request.fault : undefined;
    const target = `${write.targetLink} ${write.targetId}`;
    const previous = this.#lastOnTarget.get(target);
    const due = Promise.all([previous?.finished, pause(slow?.ms ?? this.#latency.operationMs)]);
    const effectDue = (slow?.effectAt ?? this.#latency.effectAt) === "start" ? previous?.applied : due;
    let lingering: Promise<void> | undefined;
    const applied = Promise.resolve(effectDue).then(() => {
      const failed = this.#apply(request, write);
      if (failed) return failed;
      lingering = write.linger?.(this.#latency);
      this.#announce({ method, targetLink: write.targetLink });
      return {};
    });
    const finished = Promise.all([applied, due]).then(([outcome]) => {
      if (!lingering) finish(outcome);
      if (this.#lastOnTarget.get(target)?.applied === applied) this.#lastOnTarget.delete(target);
    });
    this.#lastOnTarget.set(target, { applied, finished });
    return finished.then(() => lingering?.then(() => finish({})));
  }

  /** A listener's failed assertion must reach the test, and must not change what the client sees. */
  #announce(write: AppliedWrite): void {
    for (const listener of Array.from(this.#listeners)) {
      try {
        listener(write);
      } catch (error) {
        this.#rejected.push(`After ${write.method} of ${write.targetLink}, a listener threw ${String(error)}`);
      }
    }
  }

  /** Returns the fields of a failed operation, or nothing if the write took effect. */
  #apply(request: ApiRequest, write: Write): object | undefined {
    const { fault } = request;
    if (fault?.kind === "operationFails") {
      return failure(fault.status ?? 503, fault.code ?? "INTERNAL_ERROR", fault.message ?? "The operation failed.");
    }
    try {
      checkIncarnation(request, write);
      write.apply();
      return undefined;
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

/** The resource that a write was accepted for is gone, even if another now has its name. */
function checkIncarnation({ findProject }: ApiRequest, { operationType, targetLink, targetId }: Write): void {
  if (operationType === "insert" || targetId === undefined) return;
  const current = resourceAt({ find: findProject }, targetLink);
  if (current && current.id !== targetId) throw notFound(targetLink.replace(LINK_BASE, ""));
}

function failure(status: number, code: string, message: string): object {
  return {
    error: { errors: [{ code, message }] },
    httpErrorStatusCode: status,
    httpErrorMessage: STATUS_CODES[status]?.toUpperCase(),
  };
}
