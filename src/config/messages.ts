import { closest, distance } from "fastest-levenshtein";

/** What the checks have found so far. They go on after a fault, so that one run shows them all. */
export interface Findings {
  readonly faults: string[];
  readonly warnings: string[];
}

const MAX_QUOTED_LENGTH = 200;

/** Hides the parts of a URL that may hold secrets. It takes text, as a mistyped URL has them too. */
export function redactUrl(text: string): string {
  const scheme = /^[a-z]+:\/\//i.exec(text)?.[0] ?? "";
  const rest = text.slice(scheme.length);
  const hostStart = rest.lastIndexOf("@") + 1;
  const queryStart = rest.search(/[?#]/);
  // Either the password holds a "?" or the query holds an "@".
  if (queryStart >= 0 && queryStart < hostStart) return `${scheme}[redacted]`;
  const location = rest.slice(hostStart).replace(/([?#]).*/s, "$1[redacted]");
  return `${scheme}${hostStart > 0 ? "[redacted]@" : ""}${location}`;
}

/** The user's text as a message may show it: short, with no URL secrets or control characters. */
export function quoted(text: string): string {
  const safe = redactUrl(text);
  return JSON.stringify(safe.length > MAX_QUOTED_LENGTH ? `${safe.slice(0, MAX_QUOTED_LENGTH)}...` : safe);
}

/** The known name that `name` most likely misspells, if any is near enough. */
export function nearestName(name: string, known: readonly string[]): string | undefined {
  const typed = name.toLowerCase();
  const nearest = closest(typed, known);
  if (distance(typed, nearest) <= Math.ceil(typed.length / 3)) return nearest;
  return typed.length > 3 ? known.find((other) => other.includes(typed)) : undefined;
}
