import { excerpt, messageOf, parseJson } from "../runtime/text.ts";
import { mayBeSameProject } from "./names.ts";

export type ComputeErrorKind =
  /** A 404 that names the resource that was asked for. The only proof of absence. */
  | "notFound"
  /** Any other 404: the project or another resource is missing, or the reply is not Compute's. */
  | "unresolved"
  | "unauthenticated"
  | "denied"
  | "rateLimited"
  | "quota"
  | "alreadyExists"
  | "staleFingerprint"
  | "inUse"
  | "notReady"
  | "invalid"
  | "transient"
  /** A write was sent, and we could not learn whether it took effect. */
  | "outcomeUnknown";

/** One entry of a reply's `errors`: `code` is the reason, or an operation's upper-case code. */
export interface ComputeFault {
  readonly code: string;
  readonly message: string;
}

export class ComputeError extends Error {
  override readonly name = "ComputeError";
  readonly faults: readonly ComputeFault[];

  constructor(
    readonly kind: ComputeErrorKind,
    message: string,
    options?: { cause?: unknown; faults?: readonly ComputeFault[] },
  ) {
    super(message, options);
    this.faults = options?.faults ?? [];
  }
}

export function isComputeError(error: unknown, ...kinds: ComputeErrorKind[]): error is ComputeError {
  return error instanceof ComputeError && kinds.includes(error.kind);
}

/** A handler for `catch` that turns errors of these kinds into undefined, and throws any other error again. */
export function ignoring(...kinds: ComputeErrorKind[]): (error: unknown) => undefined {
  return (error) => {
    if (!isComputeError(error, ...kinds)) throw error;
  };
}

export function outcomeUnknown(resource: string, cause: unknown): ComputeError {
  const message = `the outcome of the change to ${resource} is unknown: ${messageOf(cause)}`;
  return new ComputeError("outcomeUnknown", message, { cause });
}

/** Keyed by code in lower case without underscores, as replies and operations spell them differently. */
const KIND_BY_CODE = new Map<string, ComputeErrorKind>([
  ["ratelimitexceeded", "rateLimited"],
  ["userratelimitexceeded", "rateLimited"],
  ["resourceoperationrateexceeded", "rateLimited"],
  ["quotaexceeded", "quota"],
  ["resourcenotready", "notReady"],
  ["resourceinusebyanotherresource", "inUse"],
  // A 409, but not about the resource's own name.
  ["ipinusebyanotherresource", "invalid"],
]);

const KIND_BY_STATUS: Readonly<Record<number, ComputeErrorKind>> = {
  400: "invalid",
  401: "unauthenticated",
  403: "denied",
  409: "alreadyExists",
  412: "staleFingerprint",
  429: "rateLimited",
  501: "invalid",
};

/** `resource` is the path of what the call was about, starting with `projects/`. */
export function classify(resource: string, status: number, faults: readonly ComputeFault[]): ComputeError {
  const detail = excerpt(faults.map((fault) => fault.message || fault.code).join("; "));
  const byCode = faults.map(({ code }) => KIND_BY_CODE.get(code.replaceAll("_", "").toLowerCase())).find(Boolean);
  const byStatus =
    status === 404 ? (namesResource(faults, resource) ? "notFound" : "unresolved") : KIND_BY_STATUS[status];
  const message = `Compute API, ${decodeURIComponent(resource)}: ${status} ${detail}`;
  return new ComputeError(byCode ?? byStatus ?? "transient", message, { faults });
}

interface ErrorBody {
  error?: { message?: unknown; errors?: { reason?: unknown; message?: unknown }[] };
}

export function errorOfReply(resource: string, status: number, text: string): ComputeError {
  const error = (parseJson(text) as ErrorBody | undefined)?.error;
  const entries = Array.isArray(error?.errors) && error.errors.length > 0 ? error.errors : [{}];
  const faults = entries.map((entry) => ({
    code: String(entry?.reason ?? ""),
    message: String(error?.message ?? entry?.message ?? "(the reply is not a Compute API error)"),
  }));
  return classify(resource, status, faults);
}

/** Only the text tells a missing VM from a missing project. The project may come back as id or number. */
function namesResource(faults: readonly ComputeFault[], resource: string): boolean {
  const [, project = "", ...wanted] = decodeURIComponent(resource).split("/");
  return faults.some(({ code, message }) => {
    const [, named, rest = ""] = /'projects\/([^'/]+)(?:\/([^']+))?' was not found/.exec(message) ?? [];
    return (
      /^(notFound|RESOURCE_NOT_FOUND)$/.test(code) &&
      named !== undefined &&
      mayBeSameProject(named, project) &&
      rest === wanted.join("/")
    );
  });
}
