/** A Compute error. Handlers throw it; it becomes a reply or the failure of an operation. */
export class ApiError extends Error {
  readonly status: number;
  readonly reason: string;

  constructor(status: number, reason: string, message: string) {
    super(message);
    this.status = status;
    this.reason = reason;
  }

  body(): object {
    const { status: code, reason, message } = this;
    const limited = reason === "rateLimitExceeded" || reason === "quotaExceeded";
    const entry = {
      message,
      domain: limited ? "usageLimits" : "global",
      reason,
      ...(reason === "conditionNotMet" && { location: "If-Match", locationType: "header" }),
    };
    const info = ERROR_INFO_REASONS[reason];
    const details = info && [
      { "@type": "type.googleapis.com/google.rpc.ErrorInfo", reason: info, domain: "googleapis.com" },
    ];
    return { error: { code, message, errors: [entry], details } };
  }
}

/** Something the simulator does not implement, or whose real behaviour is not known. */
export class NotImplemented extends ApiError {
  constructor(what: string, status: 400 | 501 = 501) {
    super(status, "notImplemented", `The simulator does not implement ${what}`);
  }
}

const ERROR_INFO_REASONS: Record<string, string> = {
  rateLimitExceeded: "RATE_LIMIT_EXCEEDED",
  insufficientPermissions: "ACCESS_TOKEN_SCOPE_INSUFFICIENT",
};

const USUAL_REASONS: Record<number, string> = {
  400: "invalid",
  401: "authError",
  403: "forbidden",
  404: "notFound",
  409: "alreadyExists",
  412: "conditionNotMet",
  429: "rateLimitExceeded",
};

const USUAL_MESSAGES: Record<string, string> = {
  authError: "Invalid Credentials",
  rateLimitExceeded: "Rate Limit Exceeded",
  insufficientPermissions: "Request had insufficient authentication scopes.",
  conditionNotMet: "Supplied fingerprint does not match current metadata fingerprint.",
  backendError: "Internal error. Please try again or contact Google Support.",
};

/** The error with this status, with the usual reason and text unless they are given. */
export function statusError(status: number, reason?: string, message?: string): ApiError {
  reason ??= USUAL_REASONS[status] ?? "backendError";
  return new ApiError(status, reason, message ?? USUAL_MESSAGES[reason] ?? reason);
}

export function notFound(path: string): ApiError {
  return statusError(404, "notFound", `The resource '${path}' was not found`);
}

export function forbidden(permission: string, path: string): ApiError {
  return statusError(403, "forbidden", `Required '${permission}' permission for '${path}'`);
}

export function invalidField(field: string, value: string, why: string): ApiError {
  return statusError(400, "invalid", `Invalid value for field '${field}': '${value}'. ${why}`);
}
