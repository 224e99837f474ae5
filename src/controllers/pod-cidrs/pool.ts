import { type IpRange, overlaps, parseRange, rangeOf } from "../../config/ip-range.ts";
import type { PodNetwork } from "../../config/pod-network.ts";
import type { NodeView } from "../../kube/nodes.ts";
import { Blocks } from "./blocks.ts";

const SERVICES = "the Services' range";

type PoolNode = Pick<NodeView, "uid" | "name" | "podCidrs">;

interface Holding {
  readonly name: string;
  readonly ranges: readonly IpRange[];
  /** Promised to a Node whose write may or may not have landed. */
  readonly reserved: boolean;
}

/**
 * Which blocks are taken, derived from the Nodes alone. A reservation ends only when its Node shows
 * a pod CIDR or is deleted, never because a write failed: such a write may still land.
 */
export class PodCidrPool {
  readonly families: readonly Blocks[];
  /** By Node UID. */
  private readonly holdings = new Map<string, Holding>();

  constructor({ clusterCidrs, serviceCidrs, nodeMaskSizes }: Omit<PodNetwork, "allocator">) {
    this.families = clusterCidrs.map((cidr) => new Blocks(cidr, nodeMaskSizes[cidr.family]));
    this.hold(SERVICES, { name: SERVICES, ranges: serviceCidrs.map(rangeOf), reserved: false });
  }

  /** Follows one change of the Node cache. Returns what that Node no longer holds. */
  observe(current: PoolNode | undefined, previous: PoolNode | undefined): readonly IpRange[] {
    if (current === undefined) return previous ? this.release(previous.uid) : [];
    if (current.podCidrs.length === 0 || this.holdings.get(current.uid)?.reserved === false) return [];
    const ranges = current.podCidrs.flatMap((text) => parseRange(text) ?? []);
    const reserved = this.release(current.uid);
    this.hold(current.uid, { name: current.name, ranges, reserved: false });
    return reserved.filter(({ text }) => !ranges.some((range) => range.text === text));
  }

  /** A block of each family, the same ones each time that a Node asks. Undefined when any family has none left. */
  reserve(node: PoolNode): readonly string[] | undefined {
    const known = this.holdings.get(node.uid);
    // Another allocator may have given the block away since, and then it must not be written again.
    if (known && this.overlapsOf(node).length === 0) return known.ranges.map(({ text }) => text);
    if (this.exhausted) return undefined;
    const ranges = this.families.flatMap((blocks) => parseRange(blocks.nextFree() ?? "") ?? []);
    this.release(node.uid);
    this.hold(node.uid, { name: node.name, ranges, reserved: true });
    return ranges.map(({ text }) => text);
  }

  /** The first cluster CIDR that has no free block. */
  get exhausted(): Blocks | undefined {
    return this.families.find(({ used, count }) => used === count);
  }

  /** Whoever else has addresses that this Node has or was promised. */
  overlapsOf({ uid }: PoolNode): string[] {
    const own = this.holdings.get(uid)?.ranges ?? [];
    const neighbours = new Set(own.flatMap((range) => this.families.flatMap((blocks) => blocks.holdersOf(range))));
    return [...neighbours].flatMap((holder) => {
      const other = this.holdings.get(holder);
      if (holder === uid || other === undefined || other.reserved) return [];
      return other.ranges.some((range) => own.some((mine) => overlaps(range, mine))) ? other.name : [];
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
