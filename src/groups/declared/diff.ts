import { printable } from "../../runtime/text.ts";
import type { WantedGroup } from "./declaration.ts";
import type { PlannedGroup } from "./observe.ts";
import type { FieldValue } from "./plan.ts";

const ACTIONS: Readonly<Record<PlannedGroup["action"], { mark: string; total: string }>> = {
  create: { mark: "+", total: "to create" },
  update: { mark: "~", total: "to update" },
  "replace-required": { mark: "!", total: "to replace by hand" },
  nothing: { mark: "=", total: "unchanged" },
  unknown: { mark: "?", total: "unreadable" },
};

export function labelOf({ name, project, location }: WantedGroup): string {
  return `${name} (${project}, ${location})`;
}

export function diffText(plans: readonly PlannedGroup[]): string {
  const lines = plans.flatMap(({ wanted, action, changes, dangers, notes }) => [
    `${ACTIONS[action].mark} ${labelOf(wanted)}: ${action}`,
    ...changes.map(
      ({ field, from, to }) => `    ${field}: ${from === undefined ? "" : `${shown(from)} -> `}${shown(to)}`,
    ),
    ...dangers.map((danger) => `    Needs --yes: ${danger}`),
    ...notes.map((note) => `    Note: ${note}`),
  ]);
  const totals = Object.entries(ACTIONS).flatMap(([name, { total }]) => {
    const count = plans.filter(({ action }) => action === name).length;
    return count > 0 ? `${count} ${total}` : [];
  });
  return [...lines, "", `Plan: ${totals.join(", ") || "no groups"}.`].map(printable).join("\n");
}

export function diffData(plans: readonly PlannedGroup[]): object[] {
  return plans.map(({ wanted: { name, project, location }, ...plan }) => ({ name, project, location, ...plan }));
}

function shown(value: FieldValue): string {
  if (typeof value === "object") return `[${value.join(", ")}]`;
  return /^[-\w./:]+$/.test(String(value)) ? String(value) : JSON.stringify(value);
}
