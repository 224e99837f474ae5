import { invalidField, notFound } from "../http/errors.ts";
import type { Project } from "./project.ts";
import type { Resource } from "./resource.ts";

/** Where a URL is read: a partial one means `project`. */
export interface UrlContext {
  readonly project: Project;
  findProject(idOrNumber: string): Project | undefined;
}

/** The parts of a full or partial URL, whose resource need not exist. */
export function parseReference(
  context: UrlContext,
  field: string,
  url: unknown,
  collection: string,
): { project: Project; scope: string; name: string } {
  const [, projectId, scope = "", kind, name = ""] =
    /(?:^|\/)(?:projects\/([^/]+)\/)?(global|(?:zones|regions)\/[^/]+)\/([^/]+)\/([^/]+)$/.exec(
      String(url).replace(/^https?:\/\/.*?(?=\/projects\/)/, ""),
    ) ?? [];
  if (kind !== collection) throw invalidField(`resource.${field}`, String(url), "The URL is malformed.");
  const project = projectId === undefined ? context.project : context.findProject(projectId);
  if (!project) throw notFound(`projects/${projectId}`);
  return { project, scope, name };
}

/** The resource that a full or partial URL in a request names. */
export function referenced<Item extends Resource>(
  context: UrlContext,
  field: string,
  url: unknown,
  collection: string,
): Item {
  const { project, scope, name } = parseReference(context, field, url, collection);
  return project.collection<Item>(`${scope}/${collection}`).require(name);
}
