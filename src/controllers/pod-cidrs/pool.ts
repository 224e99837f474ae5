import { isDeepStrictEqual } from "node:util";
import { type IpRange, overlaps, parseRange, rangeOf } from "../../runtime/ip-range.ts";
import type { PodNetwork } from "../../config/pod-network.ts";
import type { NodeView } from "../../kube/nodes.ts";
import type { Ownership } from "../../fleet/ownership.ts";
import { Blocks } from "./blocks.ts";
import { type PoolState, wantsBlocks } from "./plan.ts";

const SERVICES = "the Services";

type PoolNode = Pick<NodeView, "uid" | "name" | "resourceVersion" | "podCidrs">;

interface Holding {
  readonly name: string;
  readonly ranges: readonly IpRange[];
  /** For a reservation: the newest version of the Node on which a write of ours may land. */
  readonly reservedAt?: bigint;
}

/**
 * Which blocks are taken, derived from the Nodes alone. A reservation never ends because a write
 * failed, as such a write may still land.
 */
export class PodCidrPool {
  readonly families: readonly Blocks[];
  /** By Node UID. */
  private readonly holdings = new Map<string, Holding>();

  constructor({ clusterCidrs, serviceCidrs, nodeMaskSizes }: Omit<PodNetwork, "allocator">) {
    this.families = clusterCidrs.map((cidr) => new Blocks(cidr, nodeMaskSizes[cidr.family]));
    this.hold(SERVICES, { name: SERVICES, ranges: serviceCidrs.map(rangeOf) });
  }

  /** Follows one change of the Node cache. Returns what that Node no longer holds. */
  observe(current: PoolNode | undefined, previous: PoolNode | undefined): readonly IpRange[] {
    if (current === undefined) return previous ? this.release(previous.uid) : [];
    const known = this.holdings.get(current.uid);
    // When etcd is restored, a Node's resource version goes back and it may lose its pod CIDRs. Its Pods still use
    // those blocks, so they stay reserved for it.
    if (
      known &&
      previous &&
      current.podCidrs.length === 0 &&
      (previous.podCidrs.length > 0 || BigInt(current.resourceVersion) < BigInt(previous.resourceVersion))
    ) {
      this.holdings.set(current.uid, { ...known, reservedAt: BigInt(current.resourceVersion) });
    }
    const unchanged = known?.reservedAt === undefined && isDeepStrictEqual(current.podCidrs, previous?.podCidrs);
    if (current.podCidrs.length === 0 || (known && unchanged)) return [];
    const ranges = current.podCidrs.flatMap((text) => parseRange(text) ?? []);
    const before = this.release(current.uid);
    this.hold(current.uid, { name: current.name, ranges });
    return before.filter(({ text }) => !ranges.some((range) => range.text === text));
  }

  /** A block of each family, the same ones each time that a Node asks. Undefined when any family has none left. */
  reserve(node: PoolNode): readonly string[] | undefined {
    const { ranges: held = [], reservedAt = 0n } = this.holdings.get(node.uid) ?? {};
    // A reserved block that another allocator has since given away is not offered again. It stays held, since an
    // earlier write of ours may still land.
    const usable = held.filter((range) => this.ownersOf(range, node.uid).length === 0);
    const kept = this.families.map(({ cluster }) => usable.find(({ family }) => family === cluster.family));
    if (this.families.some((blocks, index) => blocks.full && !kept[index])) return undefined;
    const offer = this.families.flatMap((blocks, index) => kept[index] ?? parseRange(blocks.nextFree() ?? "") ?? []);
    const version = BigInt(node.resourceVersion);
    this.release(node.uid);
    this.hold(node.uid, {
      name: node.name,
      ranges: [...new Set([...held, ...offer])],
      reservedAt: version > reservedAt ? version : reservedAt,
    });
    return offer.map(({ text }) => text);
  }

  /** What the planner needs. A Node that wants blocks has them reserved by this call. */
  stateFor(node: NodeView, ownership: Ownership): PoolState {
    const offer = wantsBlocks(node, ownership) ? this.reserve(node) : undefined;
    return { offer, exhausted: this.exhausted?.cluster.text, overlaps: this.overlapsOf(node) };
  }

  /** Ends the reservation of a Node that no longer wants it, once no write can land. Returns whether it did. */
  withdraw(node: PoolNode): boolean {
    const reservedAt = this.holdings.get(node.uid)?.reservedAt;
    if (reservedAt === undefined || BigInt(node.resourceVersion) <= reservedAt) return false;
    this.release(node.uid);
    return true;
  }

  holds({ uid }: PoolNode): boolean {
    return this.holdings.has(uid);
  }

  /** The first cluster CIDR that has no free block. */
  get exhausted(): Blocks | undefined {
    return this.families.find(({ full }) => full);
  }

  /** Whoever else has addresses that this Node has or was promised. */
  overlapsOf({ uid }: PoolNode): string[] {
    const own = this.holdings.get(uid)?.ranges ?? [];
    return [...new Set(own.flatMap((range) => this.ownersOf(range, uid)))];
  }

  private ownersOf(range: IpRange, except: string): string[] {
    return [...new Set(this.families.flatMap((blocks) => blocks.holdersOf(range)))].flatMap((holder) => {
      const other = this.holdings.get(holder);
      if (holder === except || other === undefined || other.reservedAt !== undefined) return [];
      return other.ranges.some((theirs) => overlaps(theirs, range)) ? other.name : [];
    });
  }

  private hold(holder: string, holding: Holding): void {
    this.holdings.set(holder, holding);
    for (const blocks of this.families) for (const range of holding.ranges) blocks.hold(holder, range);
  }

  private release(holder: string): readonly IpRange[] {
    const ranges = this.holdings.get(holder)?.ranges ?? [];
    this.holdings.delete(holder);
    for (const blocks of this.families) for (const range of ranges) blocks.release(holder, range);
    return ranges;
  }
}
