import type { ComputeFault } from "../http/faults.ts";
import type { Collection } from "../state/collection.ts";
import type { Project } from "../state/project.ts";
import type { Latency } from "./latency.ts";
import type { Listed } from "./paging.ts";
import type { QuotaMetric } from "./quotas.ts";

/** A call that has passed the checks of token, project, permissions, location and quota. */
export interface ApiRequest {
  project: Project;
  /** `zones/Z`, `regions/R` or `global`. */
  scope: string;
  /** The `{name}` of the path, or "" if it has none. */
  name: string;
  query: URLSearchParams;
  /** The parsed JSON body, or `{}`. */
  body: Record<string, unknown>;
  fault: ComputeFault | undefined;
  /** For URLs in the body that name another project. */
  findProject(idOrNumber: string): Project | undefined;
}

interface RouteBase {
  /** Such as `instances.get`. */
  method: string;
  verb: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** What follows `projects/P/`, with `{zone}`, `{region}` and `{name}` as placeholders. */
  path: string;
  /** The caller needs all of them. */
  permissions: readonly string[];
  /** Query parameters beyond those that every route of its kind takes. */
  parameters?: readonly string[];
  /** Charged as well as the read or write quota of the route's scope. */
  extraQuota?: QuotaMetric;
}

interface ReadRoute extends RouteBase {
  /** Every field that the real resource has, as a selector. Masks and filters may name no other. */
  fields: string;
  /** Turns each listed item into what the reply shows, where the simulator stores more than Compute tells. */
  shown?(item: Listed): object;
}

export interface GetRoute extends ReadRoute {
  kind: "get";
  handle(request: ApiRequest): object | Promise<object>;
}

export interface ListRoute extends ReadRoute {
  kind: "list";
  /** Such as `compute#instanceList`. Without one, the reply has only its items and a page token. */
  replyKind?: string;
  /** By default `items`. */
  itemsField?: string;
  /** Whether everything comes at once, whatever the request says about pages. */
  pageless?(request: ApiRequest): boolean;
  /** A stored collection, or items in name order. */
  handle(request: ApiRequest): Collection | readonly Listed[];
}

/** Lists the collection of this name in every zone or region. */
export interface AggregatedListRoute extends ReadRoute {
  kind: "aggregatedList";
  replyKind: string;
  /** In name order. */
  across: readonly ("regions" | "zones")[];
  collection: string;
}

export interface Write {
  operationType: string;
  targetLink: string;
  targetId?: string;
  /** Runs when the operation takes effect. An ApiError thrown here fails the operation. */
  apply(): void;
  /** Starts once the write has taken effect. The operation runs until it ends, but holds up no later one. */
  linger?(latency: Latency): Promise<void>;
  /** Runs when the operation finishes, whatever its outcome. */
  settle?(): void;
}

export interface WriteRoute extends RouteBase {
  kind: "write";
  /** Its arguments are all in the URL. Every other write but a DELETE is refused without a body. */
  bodiless?: boolean;
  /** An ApiError thrown here is the HTTP reply, and no operation starts. */
  handle(request: ApiRequest): Write;
}

export type Route = GetRoute | ListRoute | AggregatedListRoute | WriteRoute;
