import type { ResourceStore } from "./collection.ts";
import type { Resource } from "./resource.ts";

export interface LinkParts {
  readonly project: string;
  /** `zones/Z`, `regions/R` or `global`. */
  readonly scope: string;
  readonly collection: string;
  readonly name: string;
}

/** Reads a link that a stored resource holds, whichever host it names. */
export function parseLink(link: string | undefined): LinkParts | undefined {
  const [, project, scope = "", collection = "", name = ""] =
    /(?:^|\/)projects\/([^/]+)\/(global|(?:zones|regions)\/[^/]+)\/([^/]+)\/([^/]+)$/.exec(link ?? "") ?? [];
  return project === undefined ? undefined : { project, scope, collection, name };
}

/** What a stored link leads to now, if anything. Links in requests go through `referenced`, which refuses bad ones. */
export function resourceAt<Item extends Resource>(
  projects: { find(idOrNumber: string): ResourceStore | undefined },
  link: string | undefined,
): Item | undefined {
  const parts = parseLink(link);
  const collection = parts && projects.find(parts.project)?.collections.get(`${parts.scope}/${parts.collection}`);
  return collection?.get(parts?.name ?? "") as Item | undefined;
}
