import type { Route } from "./route.ts";

export interface Target {
  /** As the client wrote it: an id or a number. */
  project: string;
  /** The segments after the project. */
  segments: string[];
}

export interface RouteMatch {
  route: Route;
  zone?: string;
  region?: string;
  name?: string;
}

/** Undefined for a malformed path, which Google's front end refuses before Compute sees it. */
export function parsePath(path: string): Target | undefined {
  const tail = /^\/compute\/v1\/projects\/(.+)$/.exec(path)?.[1] ?? "";
  try {
    const parts = tail.split("/").map(decodeURIComponent);
    if (parts.some((part) => /^\.{0,2}$/.test(part))) return undefined;
    const [project = "", ...segments] = parts;
    return { project, segments };
  } catch {
    return undefined;
  }
}

export class Router {
  readonly #entries: { route: Route; pattern: string[] }[] = [];

  get routes(): Route[] {
    return this.#entries.map(({ route }) => route);
  }

  add(routes: readonly Route[]): void {
    for (const route of routes) this.#entries.push({ route, pattern: route.path.split("/").filter(Boolean) });
  }

  match(verb: string | undefined, segments: readonly string[]): RouteMatch | undefined {
    const entry = this.#entries.find(
      ({ route, pattern }) =>
        route.verb === verb &&
        pattern.length === segments.length &&
        pattern.every((part, index) => part.startsWith("{") || part === segments[index]),
    );
    if (!entry) return undefined;
    const [zone, region, name] = ["{zone}", "{region}", "{name}"].map((part) => segments[entry.pattern.indexOf(part)]);
    return { route: entry.route, zone, region, name };
  }
}
