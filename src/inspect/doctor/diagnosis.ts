export type CheckName =
  | "configuration"
  | "metadata"
  | "compute"
  | "network"
  | "iam"
  | "kubernetes"
  | "rbac"
  | "nodes"
  | "pod-network"
  | "orphans";

/** One line of the report. Only a fault fails the run. */
export type Diagnosis =
  | { readonly check: CheckName; readonly status: "ok"; readonly message: string }
  | {
      readonly check: CheckName;
      readonly status: "warning" | "fault" | "unchecked";
      readonly message: string;
      readonly fix: string;
    };

/** What a check found, and what it obtained for the checks that build on it. */
export interface CheckResult<T> {
  readonly diagnoses: readonly Diagnosis[];
  readonly value?: T;
}

export function ok(check: CheckName, message: string): Diagnosis {
  return { check, status: "ok", message };
}

export function warning(check: CheckName, message: string, fix: string): Diagnosis {
  return { check, status: "warning", message, fix };
}

export function fault(check: CheckName, message: string, fix: string): Diagnosis {
  return { check, status: "fault", message, fix };
}

export function unchecked(check: CheckName, message: string, fix: string): Diagnosis {
  return { check, status: "unchecked", message, fix };
}

export function blocked(...checks: CheckName[]): Diagnosis[] {
  return checks.map((check) => unchecked(check, "It depends on a check that failed", "Correct the faults above."));
}

/** A missing right is a fault, unless `optional` says what is lost without it. */
export function lacking(check: CheckName, message: string, optional: string | undefined, fix: string): Diagnosis {
  return optional === undefined ? fault(check, message, fix) : warning(check, `${message}, so ${optional}`, fix);
}

/** One need for each key. Where they overlap, a required one wins. */
export function distinct<T extends { readonly optional?: string | undefined }>(
  needs: readonly T[],
  keyOf: (need: T) => string,
): T[] {
  const byKey = new Map<string, T>();
  for (const need of needs) {
    if (!byKey.has(keyOf(need)) || need.optional === undefined) byKey.set(keyOf(need), need);
  }
  return [...byKey.values()];
}
