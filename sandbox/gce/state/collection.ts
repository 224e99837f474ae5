import { notFound } from "../http/errors.ts";
import type { Resource } from "./resource.ts";

/**
 * The resources under one path, kept in name order. They are frozen, and a change replaces the
 * whole resource: that is what lets their JSON be cached.
 */
export class Collection<Item extends Resource = Resource> {
  /** Such as `projects/P/zones/Z/instances`. */
  readonly path: string;
  /** Names whose insert is still running. They are taken, but cannot be read yet. */
  readonly arriving = new Set<string>();
  readonly #items: Item[] = [];
  readonly #complete: (item: Resource) => Resource;

  /** `complete` fills in the fields that Compute derives, however the resource comes to be stored. */
  constructor(path: string, complete: (item: Resource) => Resource = (item) => item) {
    this.path = path;
    this.#complete = complete;
  }

  get items(): readonly Item[] {
    return this.#items;
  }

  get(name: string): Item | undefined {
    const item = this.#items[this.#indexAfter(name) - 1];
    return item?.name === name ? item : undefined;
  }

  /** Throws Compute's 404. */
  require(name: string): Item {
    const item = this.get(name);
    if (!item) throw notFound(`${this.path}/${name}`);
    return item;
  }

  /** Adds the resource, or replaces the one of its name. */
  put(given: Item): Item {
    const item = this.#complete(given) as Item;
    freezeDeeply(item);
    const after = this.#indexAfter(item.name);
    if (this.#items[after - 1]?.name === item.name) this.#items[after - 1] = item;
    else this.#items.splice(after, 0, item);
    return item;
  }

  delete(name: string): void {
    const index = this.#indexAfter(name) - 1;
    if (this.#items[index]?.name === name) this.#items.splice(index, 1);
  }

  #indexAfter(name: string): number {
    return indexAfter(this.#items, name, (item) => item.name);
  }
}

/** The position of the first item whose key is greater than `key`. */
export function indexAfter<Item>(sorted: readonly Item[], key: string, keyOf: (item: Item) => string): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (keyOf(sorted[middle] as Item) <= key) low = middle + 1;
    else high = middle;
  }
  return low;
}

function freezeDeeply(value: unknown): void {
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return;
  Object.values(Object.freeze(value)).forEach(freezeDeeply);
}

/** The part of a project that holds its resources. Code that a project itself calls needs no more. */
export interface ResourceStore {
  readonly collections: ReadonlyMap<string, Collection>;
  collection<Item extends Resource = Resource>(path: string): Collection<Item>;
  link(path: string): string;
}
