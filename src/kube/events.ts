import { randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import { logFailure } from "../runtime/bugs.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { KubeClient } from "./client.ts";
import { isKubeError } from "./errors.ts";

/** Well inside the hour for which the API server keeps an event, so a lasting cause stays visible. */
const REPEAT_AFTER_MS = 10 * 60_000;
/** How often a controller meets a lasting cause again, so that its Warning is repeated before the event expires. */
export const REMIND_MS: number = 15 * 60_000;
const MAX_REMEMBERED = 10_000;
const MAX_UNSENT = 10_000;
const MAX_MESSAGE_CHARACTERS = 4000;

export interface EventSubject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  readonly uid: string;
}

export interface EventText {
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
}

interface Series {
  readonly name: string;
  count: number;
  sentAt: number;
}

export function nodeSubject({ name, uid }: { name: string; uid: string }): EventSubject {
  return { apiVersion: "v1", kind: "Node", name, uid };
}

/** Tells the operator on the object. Recording never blocks or fails the caller. */
export class EventRecorder {
  /** A Warning is repeated for as long as its cause lasts; a Normal event reports one occurrence. */
  private readonly warnings = new LRUCache<string, Series>({ max: MAX_REMEMBERED });
  private unsent = 0;

  constructor(
    private readonly client: KubeClient,
    private readonly component: string,
    private readonly runtime: Runtime,
  ) {}

  record(subject: EventSubject, event: EventText, signal: AbortSignal): void {
    const { clock, log } = this.runtime;
    const key = `${subject.uid} ${event.reason} ${event.message}`;
    const series = this.warnings.get(key) ?? {
      name: `${subject.name.slice(0, 200).replace(/[.-]+$/, "")}.${randomBytes(8).toString("hex")}`,
      count: 0,
      sentAt: -Infinity,
    };
    series.count++;
    if (clock.now() - series.sentAt < REPEAT_AFTER_MS) return;
    const first = series.count === 1;
    series.sentAt = clock.now();
    if (event.type === "Warning") {
      this.warnings.set(key, series);
      log.warn(
        { [subject.kind.toLowerCase()]: subject.name, namespace: subject.namespace, reason: event.reason },
        event.message,
      );
    }
    if (this.unsent >= MAX_UNSENT) return;
    this.unsent++;
    this.send(subject, event, series, first, signal)
      .catch((error: unknown) => {
        series.sentAt = -Infinity;
        if (!signal.aborted) logFailure(this.runtime, error, {}, "An event could not be written");
      })
      .finally(() => this.unsent--);
  }

  private async send(
    subject: EventSubject,
    event: EventText,
    { name, count }: Series,
    first: boolean,
    signal: AbortSignal,
  ): Promise<void> {
    const path = `/api/v1/namespaces/${subject.namespace ?? "default"}/events`;
    const lastTimestamp = new Date().toISOString();
    const priority = "background";
    if (!first) {
      try {
        const body = { count, lastTimestamp };
        return await this.client.request({ method: "PATCH", path: `${path}/${name}`, body, priority }, signal);
      } catch (error) {
        if (!isKubeError(error, "notFound")) throw error;
      }
    }
    const body = {
      metadata: { name },
      involvedObject: subject,
      ...event,
      message: event.message.slice(0, MAX_MESSAGE_CHARACTERS),
      source: { component: this.component },
      reportingComponent: this.component,
      firstTimestamp: lastTimestamp,
      lastTimestamp,
      count,
    };
    await this.client.request({ method: "POST", path, body, priority }, signal);
  }
}
