import type { V1ObjectMeta, V1Status } from "@kubernetes/client-node";
import { abortable } from "../runtime/abort.ts";
import { backoffMs, repeat } from "../runtime/clock.ts";
import type { Query } from "../runtime/http.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { messageOf } from "../runtime/text.ts";
import type { KubeClient } from "./client.ts";
import { isKubeError, kubeErrorOf } from "./errors.ts";

/** Resuming is cheap, and a watch that outlives its own time-out is how a dead connection shows. */
const WATCH_SECONDS = 30;
const DEAD_AFTER_EXTRA_MS = 5000;
const DENIED_RETRY_MS = 60_000;
/** A watch that ends this soon without an event is failing, however politely. */
const SHORTEST_HEALTHY_WATCH_MS = 1000;

export interface KubeObject {
  readonly metadata?: V1ObjectMeta;
}

export interface ObjectView {
  readonly uid: string;
  readonly resourceVersion: string;
}

export interface WatchCacheOptions<Raw, View> {
  readonly path: string;
  /** Selectors that narrow the collection. */
  readonly query?: Query | undefined;
  /** The default is the object's name. */
  keyOf?(raw: Raw): string;
  /** Keeps only the fields that we use. `previous` is the last view of the same UID. */
  project(raw: Raw, previous: View | undefined): View;
  readonly watchSeconds?: number;
}

export type WatchHealth =
  { readonly state: "starting" | "failing" | "denied" } | { readonly state: "current"; readonly since: number };

type WatchEvent<Raw> =
  { type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; object: Raw } | { type: "ERROR"; object: V1Status };

/** A projected copy of one collection, kept current by list and watch. */
export class WatchCache<Raw extends KubeObject, View extends ObjectView> {
  /** `current` is undefined after a deletion; a new UID under an old name is a deletion and an addition. */
  readonly changes = new Listeners<[current: View | undefined, previous: View | undefined]>();
  private readonly views = new Map<string, View>();
  private readonly firstList: Promise<void>;
  private listed: () => void = () => {};
  /** Where the watch resumes. Undefined when a list must come first. */
  private version: string | undefined;
  /** Counted apart, so that an outage does not lengthen the wait after the denial that ends it. */
  private failures = { failing: 0, denied: 0 };
  private latestHealth: WatchHealth = { state: "starting" };

  constructor(
    private readonly client: KubeClient,
    private readonly options: WatchCacheOptions<Raw, View>,
    private readonly runtime: Runtime,
  ) {
    this.firstList = new Promise((resolve) => (this.listed = resolve));
  }

  get health(): WatchHealth {
    return this.latestHealth;
  }

  get(key: string): View | undefined {
    return this.views.get(key);
  }

  values(): IterableIterator<View> {
    return this.views.values();
  }

  /** Resolves after the first complete list. */
  synced(signal: AbortSignal): Promise<void> {
    return abortable(this.firstList, signal);
  }

  /** Takes in an object from a direct request, so that the next pass does not act on an older one. */
  accept(raw: Raw): View | undefined {
    const known = this.views.get(this.keyOf(raw));
    // Additions are left to the watch, or a late reply could bring a deleted object back.
    return known && known.uid === raw.metadata?.uid ? this.storeIfNewer(raw) : undefined;
  }

  run(signal: AbortSignal): Promise<void> {
    return repeat(this.runtime.clock, signal, async () => {
      try {
        this.version ??= await this.list(signal);
        await this.watch(this.version, signal);
        this.failures = { failing: 0, denied: 0 };
        return 0;
      } catch (error) {
        signal.throwIfAborted();
        return this.delayAfter(error);
      }
    });
  }

  /** One list and no watch, for a command that only looks. Returns the list's version. */
  async list(signal: AbortSignal): Promise<string> {
    const unseen = new Set(this.views.keys());
    let version = "";
    for await (const page of this.client.pages<Raw>(this.options.path, this.options.query ?? {}, signal)) {
      version = page.metadata.resourceVersion;
      for (const raw of page.items) {
        unseen.delete(this.keyOf(raw));
        // Versions are not compared here: they go back when etcd is restored from a backup.
        this.store(raw);
      }
    }
    for (const key of unseen) this.remove(key);
    this.listed();
    return version;
  }

  private async watch(resourceVersion: string, signal: AbortSignal): Promise<void> {
    const { path, watchSeconds: timeoutSeconds = WATCH_SECONDS } = this.options;
    const { clock } = this.runtime;
    const startedAt = clock.now();
    const query = { ...this.options.query, watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds };
    const onOpen = (): void => {
      if (this.latestHealth.state === "current") return;
      this.latestHealth = { state: "current", since: clock.now() };
    };
    await this.client.stream(
      { path, query, timeoutMs: timeoutSeconds * 1000 + DEAD_AFTER_EXTRA_MS },
      { onOpen, onLine: (line) => this.handle(JSON.parse(line) as WatchEvent<Raw>) },
      signal,
    );
    if (this.version === resourceVersion && clock.now() - startedAt < SHORTEST_HEALTHY_WATCH_MS) {
      throw new Error("the server ended the watch at once");
    }
  }

  private handle(event: WatchEvent<Raw>): void {
    if (event.type === "ERROR") {
      const status = event.object;
      throw kubeErrorOf(`WATCH ${this.options.path}`, status.code ?? 500, JSON.stringify(status));
    }
    if (event.type === "DELETED") this.remove(this.keyOf(event.object));
    else if (event.type !== "BOOKMARK") this.storeIfNewer(event.object);
    this.version = event.object.metadata?.resourceVersion;
  }

  private delayAfter(error: unknown): number {
    const fields = { path: this.options.path, error: messageOf(error) };
    const state = isKubeError(error, "denied") ? "denied" : "failing";
    const expired = isKubeError(error, "expired");
    const routine = expired || (state === "denied" && this.latestHealth.state === state);
    this.runtime.log[routine ? "debug" : "warn"](fields, "A watch failed and will be retried");
    this.latestHealth = { state };
    if (expired) this.version = undefined;
    // An API server that has just started denies everything until it has loaded its roles.
    return backoffMs(++this.failures[state], 100, state === "denied" ? DENIED_RETRY_MS : 5000);
  }

  private storeIfNewer(raw: Raw): View {
    const known = this.views.get(this.keyOf(raw));
    const stale = known && BigInt(known.resourceVersion) >= BigInt(raw.metadata?.resourceVersion ?? 0);
    return stale ? known : this.store(raw);
  }

  private store(raw: Raw): View {
    const key = this.keyOf(raw);
    if (this.views.get(key)?.uid !== raw.metadata?.uid) this.remove(key);
    const previous = this.views.get(key);
    const view = this.options.project(raw, previous);
    this.views.set(key, view);
    this.changes.notify(view, previous);
    return view;
  }

  private remove(key: string): void {
    const previous = this.views.get(key);
    if (this.views.delete(key)) this.changes.notify(undefined, previous);
  }

  private keyOf(raw: Raw): string {
    return this.options.keyOf?.(raw) ?? raw.metadata?.name ?? "";
  }
}
