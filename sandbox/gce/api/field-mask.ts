import { type ApiError, statusError } from "../http/errors.ts";
import { memoize } from "../memoize.ts";

export interface Mask {
  /** Absent when the whole value is selected. */
  children?: Map<string, Mask>;
  /** The masked JSON of stored resources, which never change. */
  rendered?: WeakMap<object, string>;
}

/** Longer texts are not kept, or a mask that selects padding would cost its size for every VM. */
const LONGEST_CACHED_TEXT = 2048;

/** Parses `a,b/c,d(e,f)`, with `*` for any key. */
export const parseMask = memoize((selector: string): Mask => {
  const tokens = selector.match(/[\w-]+|\S/g) ?? [];
  let position = 0;
  const accept = (token: string): boolean => tokens[position] === token && ++position > 0;

  function selection(): Mask {
    const name = tokens[position++] ?? "";
    if (!/^([\w-]+|\*)$/.test(name)) throw badSelection(selector);
    let child: Mask = {};
    if (accept("/")) child = selection();
    else if (accept("(")) {
      child = selections();
      if (!accept(")")) throw badSelection(selector);
    }
    return { children: new Map([[name, child]]) };
  }

  function selections(): Mask {
    let mask = selection();
    while (accept(",")) mask = union(mask, selection());
    return mask;
  }

  const mask = selections();
  if (position < tokens.length) throw badSelection(selector);
  return mask;
});

function union(first: Mask, second: Mask): Mask {
  if (!first.children || !second.children) return {};
  const children = new Map(first.children);
  for (const [name, child] of second.children) {
    const existing = children.get(name);
    children.set(name, existing ? union(existing, child) : child);
  }
  return { children };
}

/** Refuses a name that `known` lacks. Below a leaf of `known`, any name passes. */
export function checkMask(mask: Mask, known: Mask): void {
  if (!mask.children || !known.children) return;
  for (const [name, child] of mask.children) {
    const schema = known.children.get(name) ?? known.children.get("*");
    if (schema) checkMask(child, schema);
    else if (name !== "*") throw badSelection(name);
  }
}

/** The JSON text of what the mask selects. */
export function renderMasked(value: unknown, mask: Mask): string {
  const { children } = mask;
  if (!children || typeof value !== "object" || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map((item) => renderMasked(item, mask)).join(",")}]`;
  const cached = mask.rendered?.get(value);
  if (cached) return cached;

  const members: string[] = [];
  const any = children.get("*");
  for (const [key, member] of Object.entries(value)) {
    const named = children.get(key);
    const child = named && any ? union(named, any) : (named ?? any);
    if (!child || member === undefined) continue;
    const text = renderMasked(member, child);
    // An object of which nothing is selected is left out.
    if (text !== "{}" || !child.children) members.push(`${JSON.stringify(key)}:${text}`);
  }
  const text = `{${members.join(",")}}`;
  if (text.length <= LONGEST_CACHED_TEXT && "selfLink" in value && Object.isFrozen(value)) {
    (mask.rendered ??= new WeakMap()).set(value, text);
  }
  return text;
}

function badSelection(selector: string): ApiError {
  return statusError(400, "invalidParameter", `Invalid field selection ${selector}`);
}
