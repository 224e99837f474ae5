/** Values are HCL expressions. An undefined one leaves its attribute out. */
export type Attributes = Readonly<Record<string, string | undefined>>;

const ESCAPES: Readonly<Record<string, string>> = { '"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** A literal that evaluates to `text`, with no interpolation or directive. */
export function hclString(text: string): string {
  const escaped = text.replace(/[$%]+\{?|["\\\p{Cc}\u2028-\u202e\u2066-\u2069\ufeff]/gu, (match) => {
    if (match === "${" || match === "%{") return match[0] + match;
    if (match === "$" || match === "%") return match;
    // Within a run of `$` or `%`, HCL's escape by doubling is ambiguous, so Unicode escapes are used.
    return ESCAPES[match] ?? match.replace(/[^{]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`);
  });
  return `"${escaped}"`;
}

export function hclList(texts: readonly string[]): string {
  return `[${texts.map(hclString).join(", ")}]`;
}

/** Laid out as `terraform fmt` does. */
export function hclBlock(header: string, attributes: Attributes, ...blocks: string[]): string {
  const entries = Object.entries(attributes).filter(([, value]) => value !== undefined);
  const width = Math.max(...entries.map(([name]) => name.length));
  const assignments = entries.map(([name, value]) => `${name.padEnd(width)} = ${value}`).join("\n");
  return `${header} {\n${[assignments, ...blocks].join("\n\n").replace(/^(?=.)/gm, "  ")}\n}`;
}
