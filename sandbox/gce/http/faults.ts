import type { EffectAt } from "../api/latency.ts";

/** Faults that every endpoint can play. */
export type WireFault =
  /** Compute's error body. Without `reason`, the usual one: 403 is `forbidden`. */
  | { kind: "error"; status: number; reason?: string; message?: string; headers?: Record<string, string> }
  | { kind: "htmlNotFound" }
  /** No reply, until the client gives up. */
  | { kind: "hang" }
  | { kind: "reset" }
  /** The call is carried out; the connection closes halfway through the body. */
  | { kind: "cutOff" }
  /** The call is carried out; the body is complete for HTTP, but is half of the JSON. */
  | { kind: "malformedJson" }
  /** A string is sent as it is, anything else as JSON. The status is 200 unless given. */
  | { kind: "body"; body: unknown; status?: number; headers?: Record<string, string> }
  /** Comes before the state is read, and adds to any other fault. */
  | { kind: "delay"; ms: number };

/** Only list calls meet these. */
export type ListFault =
  | { kind: "omit"; names: readonly string[] }
  /** Lists show the state at the moment of injection. */
  | { kind: "staleList" }
  | { kind: "shortPages"; size: number }
  /** An empty page with a token comes before each real one. */
  | { kind: "emptyPages" }
  /** A 200 that lacks the items of these zones (all, by default) and has a warning. */
  | { kind: "unreachable"; zones?: readonly string[]; code?: "UNREACHABLE" | "PARTIAL_SUCCESS" };

/** Only writes meet these. */
export type WriteFault =
  /** The write is carried out, but the reply is this status (503 by default). */
  | { kind: "lostWrite"; status?: number }
  /** The operation takes this long, whatever the latency says. */
  | { kind: "slowOperation"; ms: number; effectAt?: EffectAt }
  /** Nothing changes, and the operation ends `DONE` with this error. */
  | { kind: "operationFails"; code?: string; status?: number; message?: string };

export type ComputeFault =
  | WireFault
  | ListFault
  | WriteFault
  | { kind: "projectNotFound"; olderText?: boolean }
  /** `operations.wait` answers at once, finished or not. */
  | { kind: "waitReturnsEarly" };
