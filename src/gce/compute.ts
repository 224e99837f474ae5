import { randomUUID } from "node:crypto";
import type { protos } from "@google-cloud/compute";
import { DeadlineError, withDeadline } from "../runtime/abort.ts";
import { backoffMs, type Clock } from "../runtime/clock.ts";
import type { Lane } from "../runtime/rate-limiter.ts";
import { classify, ComputeError, isComputeError, outcomeUnknown } from "./errors.ts";
import { lastSegment, pathOfUrl } from "./names.ts";
import { type ComputeCall, type ComputeReply, type ComputeTransport, resourceOf } from "./transport.ts";

/** The server holds a wait for up to two minutes. */
const WAIT_TIMEOUT_MS = 135_000;
export const OPERATION_DEADLINE_MS = 10 * 60_000;
/** This allows five million resources. A server that sends more is looping, so the list fails. */
const MAX_PAGES = 10_000;
const INCOMPLETE_WARNINGS = new Set(["UNREACHABLE", "PARTIAL_SUCCESS"]);

export type Operation = protos.google.cloud.compute.v1.IOperation;

export interface ReadOptions {
  /** The fields of the resource (of each item, for a list) to return. */
  readonly fields?: string;
  readonly priority?: Lane;
}

export interface ListOptions extends ReadOptions {
  readonly filter?: string | undefined;
  readonly maxResults?: number | undefined;
  /** For lists that are custom methods. */
  readonly post?: { readonly body?: unknown };
}

export interface Page<T> {
  readonly items: readonly T[];
  readonly sentAt: number;
}

interface ListBody<T> {
  items?: T[];
  nextPageToken?: string;
  warning?: { code?: string };
}

interface AggregatedBody<T> {
  items?: Record<string, Record<string, T[] | undefined> & Pick<ListBody<T>, "warning">>;
  nextPageToken?: string;
  unreachables?: string[];
}

/** Compute's conventions for reading, paging and writing, over the transport. */
export class Compute {
  constructor(
    readonly transport: ComputeTransport,
    private readonly clock: Clock,
  ) {}

  /** Undefined only for a 404 that names this very resource. */
  async get<T>(path: string, options: ReadOptions, signal: AbortSignal): Promise<T | undefined> {
    const { fields, priority } = options;
    const result = await this.transport.trySend<T>({ method: "GET", path, query: { fields }, priority }, signal);
    if (!("error" in result)) return result.body;
    if (result.error.kind === "notFound") return undefined;
    throw result.error;
  }

  /** Ends only after the last page: a list that cannot be completed throws. */
  async *pages<T>(path: string, options: ListOptions, signal: AbortSignal): AsyncGenerator<Page<T>> {
    const { filter, maxResults, priority, post } = options;
    // A mask drops whatever it does not name, and a page without its token looks like the last.
    const fields = options.fields && `items(${options.fields}),nextPageToken,warning/code`;
    const call = {
      method: post ? "POST" : "GET",
      path,
      query: { filter, fields, maxResults },
      body: post?.body,
      priority,
    } as const;
    for await (const { body, sentAt } of this.replies<ListBody<T>>(call, signal)) {
      const { items = [], warning } = body;
      if (!Array.isArray(items) || INCOMPLETE_WARNINGS.has(warning?.code ?? "")) throw incomplete(path);
      yield { items, sentAt };
    }
  }

  /** Lists a collection in every zone and region, except those that are down, which `unreachable` names. */
  async aggregatedList<T>(
    path: string,
    itemFields: string,
    signal: AbortSignal,
  ): Promise<{ items: T[]; unreachable: string[] }> {
    const collection = lastSegment(path);
    const fields = `items/*(${collection}(${itemFields}),warning/code),nextPageToken,unreachables`;
    const items: T[] = [];
    const unreachable = new Set<string>();
    for await (const { body } of this.replies<AggregatedBody<T>>(
      { method: "GET", path, query: { fields, returnPartialSuccess: true } },
      signal,
    )) {
      for (const scope of body.unreachables ?? []) unreachable.add(lastSegment(scope));
      for (const [scope, found] of Object.entries(body.items ?? {})) {
        if (INCOMPLETE_WARNINGS.has(found.warning?.code ?? "")) unreachable.add(lastSegment(scope));
        items.push(...(found[collection] ?? []));
      }
    }
    return { items, unreachable: [...unreachable] };
  }

  async list<T>(path: string, options: ListOptions, signal: AbortSignal): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages<T>(path, options, signal)) items.push(...page.items);
    return items;
  }

  /** Sends a write and waits until its operation has succeeded. The `requestId` makes retries safe. */
  async write(call: ComputeCall, signal: AbortSignal): Promise<Operation> {
    return this.wait(await this.start(call, signal), resourceOf(call.path), signal, undefined, call.priority);
  }

  /** Sends a write, and leaves the waiting to the caller. */
  async start(call: ComputeCall, signal: AbortSignal): Promise<Operation> {
    const query = { requestId: randomUUID(), ...call.query };
    return (await this.transport.send<Operation>({ ...call, query }, signal)).body;
  }

  /** `resource` is the path of what the operation is about. */
  async wait(
    started: Operation,
    resource: string,
    signal: AbortSignal,
    timeoutMs: number = OPERATION_DEADLINE_MS,
    priority?: Lane,
  ): Promise<Operation> {
    const operation = await withDeadline(timeoutMs, signal, (deadline) =>
      this.untilDone(started, priority, deadline),
    ).catch((error: unknown) => {
      signal.throwIfAborted();
      throw error instanceof DeadlineError || error instanceof ComputeError ? outcomeUnknown(resource, error) : error;
    });
    // DONE is not success: a failure arrives inside a 200.
    if (!operation.error) return operation;
    const faults = (operation.error.errors ?? []).map(({ code, message }) => ({
      code: code ?? "",
      message: message ?? "",
    }));
    throw classify(resource, operation.httpErrorStatusCode ?? 500, faults);
  }

  private async *replies<Body extends { nextPageToken?: string }>(
    call: ComputeCall,
    signal: AbortSignal,
  ): AsyncGenerator<ComputeReply<Body>> {
    let pageToken: string | undefined;
    for (let count = 0; count < MAX_PAGES; count++) {
      const reply = await this.transport.send<Body>({ ...call, query: { ...call.query, pageToken } }, signal);
      yield reply;
      const { nextPageToken } = reply.body;
      if (!nextPageToken) return;
      if (nextPageToken === pageToken) break;
      pageToken = nextPageToken;
    }
    throw incomplete(call.path);
  }

  private async untilDone(started: Operation, priority: Lane | undefined, signal: AbortSignal): Promise<Operation> {
    if (started.status === "DONE") return started;
    if (!started.selfLink) throw new ComputeError("transient", "the reply is not an operation");
    const call = {
      method: "POST",
      path: `${pathOfUrl(started.selfLink)}/wait`,
      timeoutMs: WAIT_TIMEOUT_MS,
      priority,
    } as const;
    for (let round = 1; ; round++) {
      // A wait that the server holds open looks just like a dead connection, so the first waits get short deadlines.
      const patienceMs = Math.min(this.transport.limits.timeoutMs * 2 ** round, WAIT_TIMEOUT_MS);
      const result = await withDeadline(patienceMs, signal, (deadline) =>
        this.transport.trySend<Operation>(call, deadline),
      ).catch((error: unknown) => {
        if (signal.aborted || !(error instanceof DeadlineError)) throw error;
      });
      if (result === undefined) continue;
      if (!("error" in result) && result.body.status === "DONE") return result.body;
      if ("error" in result && !isComputeError(result.error, "transient", "rateLimited")) throw result.error;
      // Under load a wait returns at once, unfinished.
      await this.clock.sleep(backoffMs(round, 200, 5000), signal);
    }
  }
}

function incomplete(path: string): ComputeError {
  return new ComputeError("transient", `Compute API, ${path}: the list is incomplete`);
}
