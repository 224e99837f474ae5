import { invalidField, NotImplemented } from "../http/errors.ts";
import type { ComputeFault } from "../http/faults.ts";
import { indexAfter } from "../state/collection.ts";
import type { Resource } from "../state/resource.ts";
import type { Mask } from "./field-mask.ts";
import { compileFilter } from "./filter.ts";

export const LIST_PARAMETERS = ["filter", "maxResults", "orderBy", "pageToken", "returnPartialSuccess"];

const LARGEST_PAGE = 500;
const NEWEST_FIRST = "creationTimestamp desc";

export type Listed = Pick<Resource, "name" | "creationTimestamp">;

export interface Page {
  /** Only scopes with items on this page are present. */
  items: Map<string, Listed[]>;
  count: number;
  filteredOut: number;
  nextPageToken?: string;
}

/** A list resumes after the last item served, so it sees whatever has changed ahead of that. */
interface Cursor {
  scope: string;
  key: string;
  afterEmptyPage?: boolean;
}

/** One page across `scopes`, which are in name order, as are their items. */
export function readPage(
  scopes: ReadonlyMap<string, readonly Listed[]>,
  query: URLSearchParams,
  known: Mask,
  fault: ComputeFault | undefined,
  pageless = false,
): Page {
  const filter = query.get("filter");
  const wanted = filter ? compileFilter(filter, known) : undefined;
  const newestFirst = isNewestFirst(query);
  const keyOf = newestFirst ? ageKey : (item: Listed): string => item.name;
  const size = pageless
    ? Infinity
    : Math.min(pageSize(query), fault?.kind === "shortPages" ? fault.size : LARGEST_PAGE);
  const omitted = new Set(fault?.kind === "omit" ? fault.names : []);
  const start = decodeToken(pageless ? null : query.get("pageToken"));
  const page: Page = { items: new Map(), count: 0, filteredOut: 0 };
  if (!pageless && fault?.kind === "emptyPages" && !start.afterEmptyPage) {
    return { ...page, nextPageToken: encodeToken({ ...start, afterEmptyPage: true }) };
  }

  let last: Cursor = { scope: start.scope, key: start.key };
  for (const [scope, byName] of scopes) {
    if (scope < start.scope) continue;
    const items = newestFirst ? byName.toSorted((a, b) => (ageKey(a) < ageKey(b) ? -1 : 1)) : byName;
    const served: Listed[] = [];
    for (let index = scope === start.scope ? indexAfter(items, start.key, keyOf) : 0; index < items.length; index++) {
      const item = items[index] as Listed;
      if (wanted && !wanted(item)) page.filteredOut++;
      else if (!omitted.has(item.name)) {
        if (page.count === size) return { ...page, nextPageToken: encodeToken(last) };
        if (served.push(item) === 1) page.items.set(scope, served);
        page.count++;
        last = { scope, key: keyOf(item) };
      }
    }
  }
  return page;
}

function pageSize(query: URLSearchParams): number {
  const text = query.get("maxResults") ?? String(LARGEST_PAGE);
  if (!/^\d+$/.test(text)) throw invalidField("maxResults", text, "Must be an unsigned integer.");
  const size = Number(text);
  if (size < 1 || size > LARGEST_PAGE) throw new NotImplemented(`maxResults=${text}`, 400);
  return size;
}

function isNewestFirst(query: URLSearchParams): boolean {
  const order = query.get("orderBy") || "name";
  if (order === "name") return false;
  if (order !== NEWEST_FIRST) throw invalidField("orderBy", order, "Unsupported order.");
  if (query.get("filter")) throw invalidField("orderBy", order, "Cannot be combined with a filter.");
  return true;
}

function ageKey({ creationTimestamp, name }: Listed): string {
  return `${9e15 - (Date.parse(creationTimestamp ?? "") || 0)} ${name}`;
}

/** Valid base64 that a client must escape: unescaped, the plus signs arrive as spaces. */
const TOKEN_PREFIX = "++//";

function encodeToken(cursor: Cursor): string {
  const json = JSON.stringify(cursor);
  return TOKEN_PREFIX + btoa(json.length % 3 === 0 ? `${json} ` : json);
}

function decodeToken(token: string | null): Cursor {
  if (!token) return { scope: "", key: "" };
  try {
    const cursor = JSON.parse(atob(token.slice(TOKEN_PREFIX.length))) as Cursor;
    if (encodeToken(cursor) === token) return cursor;
  } catch {
    // Refused below, like any other token that was not issued here.
  }
  throw invalidField("pageToken", token, "Supplied restart token is invalid.");
}
