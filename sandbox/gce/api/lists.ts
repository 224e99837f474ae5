import { statusError } from "../http/errors.ts";
import type { ComputeFault } from "../http/faults.ts";
import { Collection } from "../state/collection.ts";
import type { Projects } from "../state/projects.ts";
import { lastSegment, LINK_BASE, type Resource } from "../state/resource.ts";
import { parseMask } from "./field-mask.ts";
import { type Listed, type Page, readPage } from "./paging.ts";
import type { AggregatedListRoute, ApiRequest, ListRoute } from "./route.ts";

export interface Listing {
  body: object;
  page: Page;
}

/** Builds the replies of list calls. */
export class Lists {
  readonly #snapshots = new WeakMap<ComputeFault, Map<Collection, readonly Resource[]>>();

  /** Calls that meet `fault` will list the present state. */
  snapshot(fault: ComputeFault, projects: Projects): void {
    const collections = [...projects.all].flatMap((project) => [...project.collections.values()]);
    this.#snapshots.set(fault, new Map(collections.map((collection) => [collection, [...collection.items]])));
  }

  list(route: ListRoute, request: ApiRequest): Listing {
    const { scope, fault } = request;
    const warning = outage(scope, fault);
    const items = warning ? [] : this.#items(route.handle(request), fault);
    const page = readPage(
      new Map([[scope, items]]),
      request.query,
      parseMask(route.fields),
      fault,
      route.pageless?.(request),
    );
    return {
      page,
      body: {
        ...envelope(route, request, page),
        [route.itemsField ?? "items"]: shownItems(route, page, scope),
        warning,
      },
    };
  }

  aggregatedList(route: AggregatedListRoute, request: ApiRequest): Listing {
    const { project, query, fault } = request;
    const scopes = route.across.flatMap((kind) => project.collection(kind).items.map(({ name }) => `${kind}/${name}`));
    const unreachables = scopes.filter((scope) => outage(scope, fault));
    const [firstUnreachable] = unreachables;
    if (firstUnreachable && query.get("returnPartialSuccess")?.toLowerCase() !== "true") throw statusError(503);
    const reachable = scopes
      .filter((scope) => !unreachables.includes(scope))
      .map((scope) => [scope, this.#items(project.collection(`${scope}/${route.collection}`), fault)] as const);
    const page = readPage(new Map(reachable), query, parseMask(route.fields), fault);
    const entries = scopes.map((scope) => {
      const items = shownItems(route, page, scope);
      const empty = scopeWarning(
        "NO_RESULTS_ON_PAGE",
        `There are no results for scope '${scope}' on this page.`,
        scope,
      );
      return [scope, items ? { [route.collection]: items } : { warning: outage(scope, fault) ?? empty }];
    });
    const partial = firstUnreachable && { unreachables, warning: outage(firstUnreachable, fault) };
    return { page, body: { ...envelope(route, request, page), items: Object.fromEntries(entries), ...partial } };
  }

  #items(source: Collection | readonly Listed[], fault: ComputeFault | undefined): readonly Listed[] {
    if (!(source instanceof Collection)) return source;
    const snapshot = fault && this.#snapshots.get(fault);
    return snapshot ? (snapshot.get(source) ?? []) : source.items;
  }
}

/** The selector of every field that the route's reply can have. */
export function listFields(route: ListRoute | AggregatedListRoute): string {
  const common = "kind,id,selfLink,nextPageToken,warning";
  return route.kind === "list"
    ? `${common},${route.itemsField ?? "items"}(${route.fields})`
    : `${common},unreachables,items/*(warning,${route.collection}(${route.fields}))`;
}

function shownItems({ shown }: ListRoute | AggregatedListRoute, page: Page, scope: string): object[] | undefined {
  const items = page.items.get(scope);
  return shown ? items?.map((item) => shown(item)) : items;
}

function envelope(route: ListRoute | AggregatedListRoute, request: ApiRequest, page: Page): object {
  if (!route.replyKind) return { nextPageToken: page.nextPageToken };
  const path = route.path.replace(/^\w+\/\{(zone|region)\}/, request.scope).replace("{name}", request.name);
  const id = `${request.project.path}/${path}`;
  return { kind: route.replyKind, id, selfLink: LINK_BASE + id, nextPageToken: page.nextPageToken };
}

function outage(scope: string, fault: ComputeFault | undefined): object | undefined {
  if (fault?.kind !== "unreachable" || fault.zones?.includes(lastSegment(scope)) === false) return undefined;
  return scopeWarning(fault.code ?? "UNREACHABLE", `Scope '${scope}' cannot be reached.`, scope);
}

function scopeWarning(code: string, message: string, scope: string): object {
  return { code, message, data: [{ key: "scope", value: scope }] };
}
