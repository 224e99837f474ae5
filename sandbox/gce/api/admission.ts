import { forbidden, invalidField, notFound, NotImplemented, statusError } from "../http/errors.ts";
import type { ComputeFault } from "../http/faults.ts";
import type { LoggedCall } from "../http/traffic.ts";
import type { Project } from "../state/project.ts";
import { NAME_PATTERN, type Resource } from "../state/resource.ts";
import type { TokenSource } from "../state/tokens.ts";
import { LIST_PARAMETERS } from "./paging.ts";
import type { Route } from "./route.ts";

export interface ComputeCall extends LoggedCall {
  /** Such as `instances.get`. */
  method: string;
  /** The project's id, even if the client used its number. */
  project: string;
  /** `zones/Z`, `regions/R` or `global`. */
  scope: string;
  zone?: string;
  /** Also set for zonal calls. */
  region?: string;
  /** The resource's name, if the path has one. */
  name?: string;
  write: boolean;
  /** As sent, without the query. */
  path: string;
  query: Record<string, string>;
  body: string;
  /** Absent unless the call had a valid token. */
  tokenSource?: TokenSource;
}

const PARAMETERS: Record<Route["kind"], readonly string[]> = {
  get: [],
  list: LIST_PARAMETERS,
  aggregatedList: [...LIST_PARAMETERS, "includeAllScopes"],
  write: ["requestId"],
};

export function checkParameters(route: Route, query: URLSearchParams): void {
  const known = ["fields", "alt", "prettyPrint", ...PARAMETERS[route.kind], ...(route.parameters ?? [])];
  for (const [name, value] of query) {
    const boolean = ["prettyPrint", "returnPartialSuccess", "includeAllScopes"].includes(name);
    // gcloud capitalises them.
    const badValue = boolean ? !/^([Tt]rue|[Ff]alse)$/.test(value) : name === "alt" && value !== "json";
    if (!known.includes(name) || badValue || query.getAll(name).length > 1) {
      throw new NotImplemented(`the parameter ${name}=${value} of ${route.method}`, 400);
    }
  }
}

/** Checks token, project, permissions, location and name, in that order. */
export function admit(
  route: Route,
  call: ComputeCall,
  project: Project | undefined,
  fault: ComputeFault | undefined,
): Project {
  const { zone, region, name } = call;
  if (!call.tokenSource) throw statusError(401);
  if (fault?.kind === "projectNotFound" && fault.olderText) {
    throw statusError(404, "notFound", `Failed to find project ${call.project}`);
  }
  if (!project || fault?.kind === "projectNotFound") throw notFound(`projects/${call.project}`);
  const missing = route.permissions.find((permission) => !project.allows(permission));
  if (missing) throw forbidden(missing, subjectPath(call));
  if (zone) requireLocation(project, "zone", zone);
  else if (region) requireLocation(project, "region", region);
  if (name && !NAME_PATTERN.test(name)) {
    throw invalidField("name", name, `Must be a match of regex '${NAME_PATTERN.source}'`);
  }
  return project;
}

/** Unlike other missing resources, an unknown zone or region is a 400. */
export function requireLocation(project: Project, kind: "zone" | "region", name: string): Resource {
  const location = project.collection(`${kind}s`).get(name);
  if (!location) throw invalidField(kind, name, `Unknown ${kind}.`);
  return location;
}

/** An injected 403 or 404 gets the text that the real one would have for this call. */
export function withUsualText(fault: ComputeFault, route: Route, call: ComputeCall): ComputeFault {
  if (fault.kind !== "error" || fault.message) return fault;
  const { reason } = statusError(fault.status, fault.reason);
  if (reason === "notFound") return { ...fault, message: notFound(subjectPath(call)).message };
  if (reason !== "forbidden") return fault;
  return { ...fault, message: forbidden(route.permissions[0] ?? route.method, subjectPath(call)).message };
}

/** An error names the resource if there is one, and otherwise the project. */
function subjectPath(call: ComputeCall): string {
  return call.name ? decodeURIComponent(call.path.replace("/compute/v1/", "")) : `projects/${call.project}`;
}

export function requireBody(route: Route, { body }: ComputeCall): void {
  if (route.kind !== "write" || route.verb === "DELETE" || route.bodiless || body !== "") return;
  throw statusError(400, "required", "Required field 'resource' not specified");
}

export function parseBody(text: string): Record<string, unknown> {
  try {
    const body: unknown = JSON.parse(text || "{}");
    if (typeof body === "object" && body && !Array.isArray(body)) return body as Record<string, unknown>;
  } catch {
    // Refused below, like JSON that is not an object.
  }
  throw statusError(400, "parseError", "Invalid JSON payload received.");
}
