import { parseResourcePath } from "../../gce/names.ts";
import type { Clock } from "../../runtime/clock.ts";
import type { Backends } from "./backends.ts";

const IN_USE_FOR_MS = 60 * 60_000;
/** A failed attempt to replace an instance group interrupts its zone's traffic, so it is rarely repeated. */
const IRREPLACEABLE_FOR_MS = 24 * 60 * 60_000;
const FIRST_MEMBER_RETRY_MS = { missing: 1000, refused: 30_000 };
const LONGEST_MEMBER_RETRY_MS = 5 * 60_000;

export interface MemberRefusal {
  /** "missing" is a VM that Compute could not find, which is routine while VMs are recreated. */
  readonly kind: "missing" | "refused";
  readonly message: string;
  readonly retryAt: number;
}

/** What Compute has refused, so that the Services' passes neither repeat it in vain nor give up for good. */
export class Refusals {
  /** For each shared resource that Compute would not delete as it is in use, when we sent that deletion. */
  private readonly inUse = new Map<string, number>();
  private releasedAt = -Infinity;
  private readonly irreplaceable = new Map<string, number>();
  /** By collection and member. */
  private readonly members = new Map<string, MemberRefusal & { member: string; vmId?: string; count: number }>();

  constructor(private readonly clock: Clock) {}

  /**
   * Whether Compute has lately refused to delete this shared resource because it is in use. The deletion is tried again
   * after an hour, or as soon as a resource that may have referred to it has changed since the attempt was sent.
   */
  isInUse(path: string): boolean {
    const sentAt = this.inUse.get(path) ?? -Infinity;
    return sentAt > this.releasedAt && this.clock.now() - sentAt < IN_USE_FOR_MS;
  }

  foundInUse(path: string, sentAt: number): void {
    this.inUse.set(path, sentAt);
  }

  /** Call this when a resource that can refer to a shared one was changed or deleted, or a person may have done so. */
  referrerChanged(): void {
    this.releasedAt = this.clock.now();
  }

  isIrreplaceable(group: string): boolean {
    return (this.irreplaceable.get(group) ?? 0) > this.clock.now();
  }

  foundIrreplaceable(group: string): void {
    this.irreplaceable.set(group, this.clock.now() + IRREPLACEABLE_FOR_MS);
  }

  /** The last refusal of this VM by any pool or group of this kind, even if it is due to be tried again. */
  ofMember(path: string, member: string): MemberRefusal | undefined {
    return this.members.size === 0 ? undefined : this.members.get(keyOf(path, member));
  }

  refusedMember(path: string, member: string, vmId: string | undefined, why: Omit<MemberRefusal, "retryAt">): void {
    const key = keyOf(path, member);
    const count = (this.members.get(key)?.count ?? 0) + 1;
    const delayMs = Math.min(FIRST_MEMBER_RETRY_MS[why.kind] * 2 ** (count - 1), LONGEST_MEMBER_RETRY_MS);
    this.members.set(key, { ...why, member, vmId, count, retryAt: this.clock.now() + delayMs });
  }

  /** The first time after `since` at which some VM is due to be tried again. */
  nextMemberRetryAt(since: number): number {
    return [...this.members.values()].reduce(
      (first, { retryAt }) => (retryAt > since ? Math.min(first, retryAt) : first),
      Infinity,
    );
  }

  /** Lets every refused VM be tried again at once, for when a person may have removed the cause. */
  retryMembers(): void {
    const now = this.clock.now();
    for (const [key, entry] of this.members) this.members.set(key, { ...entry, retryAt: Math.min(entry.retryAt, now) });
  }

  /** Forgets the refusals of VMs that have left the backends or have been recreated. */
  forgetReplacedVms({ members }: Backends): void {
    for (const [key, { member, vmId }] of this.members) if (members.get(member) !== vmId) this.members.delete(key);
  }
}

function keyOf(path: string, member: string): string {
  const { collection } = parseResourcePath(path);
  // A backend service refuses a VM as a member of one of its instance groups.
  return `${collection === "backendServices" ? "instanceGroups" : collection} ${member}`;
}
