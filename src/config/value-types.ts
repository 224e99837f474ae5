import { isIP } from "node:net";
import { formatDuration, parseDuration } from "./duration.ts";

/** How the text of a flag or of a gce.conf key becomes a value. */
export interface ValueType<T> {
  /** The placeholder in `--help`. */
  readonly label: string;
  /** What a valid value looks like; it completes "Give ...". */
  readonly expected: string;
  /** Gives `undefined` for text that is not valid. */
  readonly parse: (text: string) => T | undefined;
}

/** Milliseconds. The property of a flag of this type ends in `Ms`. */
export interface DurationType extends ValueType<number> {
  readonly label: "duration";
}

/** Node.js fires a timer of 2^31 ms or more at once. */
export const MAX_PERIOD_MS = 24 * 24 * 3_600_000;

export const text: ValueType<string> = { label: "string", expected: "text", parse: (raw) => raw };

export const path: ValueType<string> = { ...text, label: "path" };

export function matching(pattern: RegExp, expected: string): ValueType<string> {
  return { label: "string", expected, parse: (raw) => (pattern.test(raw) ? raw : undefined) };
}

/** Letter case is free; the value is the choice as it is spelt here. */
export function oneOf<const T extends string>(...choices: T[]): ValueType<T> {
  return {
    label: "string",
    expected: choices.join(", ").replace(/, (?!.*,)/, " or "),
    parse: (raw) => choices.find((choice) => choice.toLowerCase() === raw.toLowerCase()),
  };
}

export const boolean: ValueType<boolean> = {
  label: "",
  expected: "true or false",
  parse(raw) {
    if (/^(1|t|T|TRUE|true|True)$/.test(raw)) return true;
    return /^(0|f|F|FALSE|false|False)$/.test(raw) ? false : undefined;
  },
};

const GO_INTEGER = /^[+-]?(0x(_?[\da-f])+|0b(_?[01])+|0o?(_?[0-7])+|0|[1-9](_?\d)*)$/i;

export function integer(min: number, max = 2 ** 31 - 1): ValueType<number> {
  return {
    label: "int",
    expected: `a whole number from ${min} to ${max}`,
    parse(raw) {
      if (!GO_INTEGER.test(raw)) return undefined;
      const size = Number(raw.replace(/[-+_]/g, "").replace(/^0(?=\d)/, "0o"));
      const value = raw.startsWith("-") ? 0 - size : size;
      return value >= min && value <= max ? value : undefined;
    },
  };
}

export const rate: ValueType<number> = {
  label: "number",
  expected: "a number above 0, such as 20 or 0.5",
  parse: (raw) => (Number.isFinite(Number(raw)) && Number(raw) > 0 ? Number(raw) : undefined),
};

export const duration: DurationType = {
  label: "duration",
  expected: "a duration with a unit, such as 30s or 1h30m",
  parse: parseDuration,
};

export const period: DurationType = {
  label: "duration",
  expected: `a duration from 1ms to ${formatDuration(MAX_PERIOD_MS)}, with a unit, such as 30s`,
  parse(raw) {
    const ms = parseDuration(raw);
    return ms !== undefined && ms >= 1 && ms <= MAX_PERIOD_MS ? ms : undefined;
  },
};

export const ipAddress: ValueType<string> = {
  label: "ip",
  expected: "an IP address, such as 0.0.0.0 or ::1",
  parse: (raw) => (isIP(raw) === 0 ? undefined : raw),
};

const CSV_FIELD = /(?:"((?:[^"]|"")*)"|([^",]*))(?:,|$)/gy;

/** One CSV record. Spaces around an item, and empty items, are dropped. */
export const list: ValueType<readonly string[]> = {
  label: "list",
  expected: "a comma-separated list, with quotes only around whole items",
  parse(raw) {
    const fields = [...raw.matchAll(CSV_FIELD)];
    if (fields.map(([field]) => field).join("") !== raw) return undefined;
    return fields
      .map(([, inQuotes, bare = ""]) => (inQuotes?.replaceAll('""', '"') ?? bare).trim())
      .filter((item) => item !== "");
  },
};

/** An http or https URL with no user name or password. */
export function parseHttpUrl(raw: string): URL | undefined {
  if (!/^https?:\/\/\S+$/i.test(raw) || !URL.canParse(raw)) return undefined;
  const url = new URL(raw);
  return url.username === "" && url.password === "" ? url : undefined;
}

export const serverUrl: ValueType<string> = {
  label: "url",
  expected: "a URL with no user name, password or query, such as https://10.0.0.2:6443",
  parse(raw) {
    const url = raw.includes("://") ? raw : `https://${raw}`;
    return parseHttpUrl(url) && !/[?#]/.test(url) ? url : undefined;
  },
};
