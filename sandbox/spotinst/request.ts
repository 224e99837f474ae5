import { ApiError, NotImplemented } from "../gce/http/errors.ts";
import type { LoggedCall } from "../gce/http/traffic.ts";

export interface SpotinstCall extends LoggedCall {
  method: string;
  path: string;
  query: Record<string, string>;
  body: unknown;
}

/** The API describes no failure but 400, and none of its codes: those used here are invented. */
export function refusal(code: string, message: string): ApiError {
  return new ApiError(400, code, message);
}

/** The value as an object, if it has no field but these. */
export function only<Fields extends object>(value: unknown, ...fields: (keyof Fields & string)[]): Fields {
  const other = Object.keys(object(value)).find((key) => !(fields as string[]).includes(key));
  if (other !== undefined) throw new NotImplemented(`"${other}" here`, 400);
  return value as Fields;
}

export function object(value: unknown): Record<string, unknown> {
  if (typeof value !== "object" || value === null) throw new NotImplemented("a body of this shape", 400);
  return value as Record<string, unknown>;
}

export function count(value: unknown, field: string, least = 0): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= least) return value;
  throw refusal("VALIDATION_ERROR", `${field} must be an integer of at least ${least}`);
}
