import { OPERATION_DEADLINE_MS } from "../../gce/compute.ts";
import { parseJson } from "../../runtime/text.ts";
import type { ForwardingRule } from "./resources.ts";
import type { ResourceStore } from "./store.ts";

/** How long a write with an unknown outcome delays a Service's deletion. Operations usually end sooner than this. */
const USUAL_OPERATION_MS = 45_000;

/** A write that may have been sent, and whose operation may still be running. */
export interface PendingWrite {
  readonly kind: string;
  readonly path: string;
  /** For a deletion, the resource's id. A later resource of the same name has another id, and is not affected. */
  readonly id?: string | undefined;
  /** No journal recorded this write. We infer from the resources that an earlier controller may have sent it. */
  readonly assumed?: boolean;
}

export function pendingWrite({ kind, path }: Pick<PendingWrite, "kind" | "path">, store: ResourceStore): PendingWrite {
  return { kind, path, id: kind === "delete" ? store.peek<{ id?: string }>(path)?.id : undefined };
}

interface Recorded {
  readonly writes: readonly PendingWrite[];
  readonly previousRule?: ForwardingRule | undefined;
  readonly previousRules?: readonly ForwardingRule[] | undefined;
}

/**
 * An operation outlives the leader that started it, and our IAM roles cannot list operations. So the writes of each
 * stage are recorded on the Service before they are sent. A new leader treats each as still running until it sees the
 * effect or the operation's deadline has passed. Meanwhile it polls those resources. It keeps an address whose
 * forwarding rule may be being deleted, and does not rely on an address that may be being deleted itself. The journal
 * also holds the forwarding rule that is being replaced, so that any leader can put it back.
 */
export class Journal {
  previousRule: ForwardingRule | undefined;
  /** The same for the endpoints design, which has several. */
  previousRules: readonly ForwardingRule[];
  /** Writes whose end we have not seen, each with the time when we learnt of it. */
  private readonly unfinished = new Map<string, { write: PendingWrite; since: number }>();

  constructor(text: string | undefined, now: number) {
    const { writes, previousRule, previousRules = [] } = parseJournal(text);
    this.previousRule = previousRule;
    this.previousRules = previousRules;
    for (const write of writes) this.add(write, now);
  }

  /** Whether a forwarding rule that served is deleted, or about to be, and its successor is not there yet. */
  get isReplacing(): boolean {
    return this.previousRule !== undefined || this.previousRules.length > 0;
  }

  forgetRules(): void {
    this.previousRule = undefined;
    this.previousRules = [];
  }

  get paths(): string[] {
    return [...this.unfinished.values()].map(({ write }) => write.path);
  }

  add(write: PendingWrite, now: number): void {
    if (!this.unfinished.has(keyOf(write))) this.unfinished.set(keyOf(write), { write, since: now });
  }

  /** Forgets a creation that failed on a quota. No earlier attempt is running, or the name would have been taken. */
  drop(write: PendingWrite): void {
    this.unfinished.delete(keyOf(write));
  }

  /** Drops the writes that have taken effect or run out of time, and any that are not for these resources. */
  settle(resources: readonly string[], existing: (path: string) => { id?: unknown } | undefined, now: number): void {
    for (const [key, { write, since }] of this.unfinished) {
      const found = existing(write.path);
      const tookEffect =
        write.kind === "create"
          ? found !== undefined
          : write.kind === "delete" && (found === undefined || (write.id !== undefined && found.id !== write.id));
      const expired = now - since > (write.assumed ? USUAL_OPERATION_MS : OPERATION_DEADLINE_MS);
      if (tookEffect || expired || !resources.includes(write.path)) this.unfinished.delete(key);
    }
  }

  mayDelete(path: string): boolean {
    return [...this.unfinished.values()].some(({ write }) => write.kind === "delete" && write.path === path);
  }

  /** Whether a creation may still be running. Most recorded creations were never sent, so they count only briefly. */
  mayCreate(now: number): boolean {
    return [...this.unfinished.values()].some(
      ({ write, since }) => write.kind === "create" && now - since < USUAL_OPERATION_MS,
    );
  }

  /** How soon to read the resources again: often at first, and twice a minute later. */
  pollInMs(now: number): number {
    const ageMs = Math.min(...[...this.unfinished.values()].map(({ since }) => now - since));
    return ageMs === Infinity ? Infinity : ageMs < USUAL_OPERATION_MS + 5000 ? 1000 + ageMs / 10 : 30_000;
  }

  /** The journal as it is stored on the Service, with the `upcoming` writes added. Null when it is empty. */
  text(upcoming: readonly PendingWrite[] = []): string | null {
    const all = [...[...this.unfinished.values()].map(({ write }) => write), ...upcoming];
    const writes = [...new Map(all.map((write) => [keyOf(write), write])).values()];
    return writes.length > 0 || this.isReplacing ? JSON.stringify({ writes, ...rulesIn(this) }) : null;
  }

  /** Whether `text` already warns of these writes, which saves writing the Service again. */
  isRecordedIn(text: string | undefined, upcoming: readonly PendingWrite[]): boolean {
    const stored = parseJournal(text);
    const recorded = new Set(stored.writes.map(keyOf));
    const hasRule = JSON.stringify(rulesIn(stored)) === JSON.stringify(rulesIn(this));
    return hasRule && upcoming.every((write) => recorded.has(keyOf(write)));
  }
}

/** Text that is not a journal counts as an empty one. */
export function parseJournal(text: string | undefined): Recorded {
  const { writes, previousRule, previousRules } = ((text && parseJson(text)) || {}) as Partial<Recorded>;
  return {
    writes: Array.isArray(writes) ? writes.filter((write) => typeof write?.path === "string") : [],
    previousRule: typeof previousRule?.IPAddress === "string" ? previousRule : undefined,
    previousRules: Array.isArray(previousRules) ? previousRules.filter(isEndpointsRule) : [],
  };
}

/** Anyone who may write the Service's status can write the journal, and the name becomes part of a path. */
function isEndpointsRule(rule: ForwardingRule | undefined): boolean {
  return typeof rule?.IPAddress === "string" && /^a[0-9a-f]{31}-ep-[46]-[0-9a-f]{6}$/.test(String(rule.name));
}

function rulesIn({ previousRule, previousRules }: Omit<Recorded, "writes">): Omit<Recorded, "writes"> {
  return { previousRule, previousRules: previousRules?.length ? previousRules : undefined };
}

function keyOf({ kind, path, id }: PendingWrite): string {
  return `${kind} ${path} ${id}`;
}
