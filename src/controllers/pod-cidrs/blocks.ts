import type { Cidr } from "../../runtime/cidr.ts";
import { formatRange, type IpRange, overlaps, rangeOf, sizeOf } from "../../runtime/ip-range.ts";

/** One cluster CIDR cut into blocks, with who holds each. A range holds every block that it touches. */
export class Blocks {
  readonly cluster: IpRange;
  readonly count: number;
  private readonly size: bigint;
  private readonly holders = new Map<number, readonly string[]>();
  private next = 0;

  constructor(
    cluster: Cidr,
    private readonly prefixLength: number,
  ) {
    this.cluster = rangeOf(cluster);
    this.size = sizeOf(cluster.family, prefixLength);
    this.count = 2 ** (prefixLength - cluster.prefixLength);
  }

  get used(): number {
    return this.holders.size;
  }

  get full(): boolean {
    return this.used === this.count;
  }

  /** The search goes on from the last block given out, so that a freed block is reused as late as possible. */
  nextFree(): string | undefined {
    if (this.full) return undefined;
    while (this.holders.has(this.next)) this.next = (this.next + 1) % this.count;
    const first = this.cluster.first + BigInt(this.next) * this.size;
    this.next = (this.next + 1) % this.count;
    return formatRange(this.cluster.family, first, this.prefixLength);
  }

  hold(holder: string, range: IpRange): void {
    for (const index of this.indexesOf(range)) this.holders.set(index, [...(this.holders.get(index) ?? []), holder]);
  }

  release(holder: string, range: IpRange): void {
    for (const index of this.indexesOf(range)) {
      const others = this.holders.get(index)?.filter((other) => other !== holder) ?? [];
      if (others.length > 0) this.holders.set(index, others);
      else this.holders.delete(index);
    }
  }

  holdersOf(range: IpRange): string[] {
    return [...this.indexesOf(range)].flatMap((index) => this.holders.get(index) ?? []);
  }

  private *indexesOf(range: IpRange): Generator<number> {
    if (!overlaps(range, this.cluster)) return;
    const indexOf = (address: bigint): number => Number((address - this.cluster.first) / this.size);
    const last = Math.min(this.count - 1, indexOf(range.last));
    for (let index = Math.max(0, indexOf(range.first)); index <= last; index++) yield index;
  }
}
