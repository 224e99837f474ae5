const NANOSECONDS: Readonly<Record<string, number>> = {
  ns: 1,
  us: 1e3,
  "\u00b5s": 1e3,
  "\u03bcs": 1e3,
  ms: 1e6,
  s: 1e9,
  m: 60e9,
  h: 3600e9,
};
const TERM = /(\d+(?:\.\d*)?|\.\d+)([^\d.]+)/gy;

/** Reads a Go duration such as `1m30s` or `1.5h`, in milliseconds. */
export function parseDuration(text: string): number | undefined {
  const terms = text.replace(/^[+-]/, "");
  if (terms === "0") return 0;
  let nanoseconds = 0;
  let length = 0;
  for (const [term, amount, unit = ""] of terms.matchAll(TERM)) {
    nanoseconds += Math.round(Number(amount) * (NANOSECONDS[unit] ?? NaN));
    length += term.length;
  }
  const fitsInt64 = nanoseconds < 2 ** 63; // False after an unknown unit too.
  if (length === 0 || length < terms.length || !fitsInt64) return undefined;
  return (text.startsWith("-") ? 0 - nanoseconds : nanoseconds) / 1e6;
}

/** Writes milliseconds as a Go duration, without the units that are zero: `250ms`, `1h30s`. */
export function formatDuration(ms: number): string {
  if (ms < 0) return `-${formatDuration(-ms)}`;
  if (ms === 0) return "0s";
  if (ms < 1000) return `${Number(ms.toFixed(6))}ms`;
  const whole = Math.round(ms);
  const terms = [
    [Math.floor(whole / 3_600_000), "h"],
    [Math.floor(whole / 60_000) % 60, "m"],
    [(whole % 60_000) / 1000, "s"],
  ] as const;
  return terms.map(([amount, unit]) => (amount > 0 ? `${amount}${unit}` : "")).join("");
}
