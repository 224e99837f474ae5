import { ComputeError, type ComputeErrorKind } from "../../gce/errors.ts";
import { messageOf } from "../../runtime/text.ts";

/** The facts about a failed pass that decide when and how to try again. */
export interface Failure {
  readonly message: string;
  readonly kind: ComputeErrorKind | "other";
  /** The collection in which a creation failed. */
  readonly creating?: string | undefined;
}

export class InsertFailedError extends Error {
  constructor(
    readonly collection: string,
    cause: unknown,
  ) {
    super(messageOf(cause), { cause });
  }
}

export function failureOf(error: unknown): Failure {
  if (error instanceof InsertFailedError) return { ...failureOf(error.cause), creating: error.collection };
  return { message: messageOf(error), kind: error instanceof ComputeError ? error.kind : "other" };
}

/** Whether an operation on the resource is still running. */
export function isBusy({ kind }: Failure): boolean {
  return kind === "alreadyExists" || kind === "notReady";
}

/** The collection whose quota is spent, if that is the failure. */
export function waitsForQuota({ kind, creating }: Failure): string | undefined {
  return kind === "quota" ? creating : undefined;
}

/** Thrown to end a pass whose Service has changed, so that nothing is sent for a version that is out of date. */
export class Superseded extends Error {}
