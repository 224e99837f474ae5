/** The INI dialect of Go's gcfg, which gce.conf is written in. */

export type GcfgLine = { readonly line: number } & (
  | { readonly kind: "section"; readonly name: string; readonly subsection: string | undefined }
  /** `value` is `undefined` for a key with no `=`. */
  | { readonly kind: "key"; readonly name: string; readonly value: string | undefined }
  /** `problem` never repeats the file's text, which may be a secret. */
  | { readonly kind: "fault"; readonly problem: string }
);

const SECTION = /^\[\s*(\p{L}[\p{L}\d-]*)\s*(?:"((?:[^"\\]|\\["\\])+)"\s*)?\]\s*(?:[;#]|$)/u;
const KEY = /^(\p{L}[\p{L}\d-]*)\s*(?:=(.*)|[;#]|$)/su;
const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\", '"': '"', n: "\n", t: "\t" };

/** The lines that say something, in order, with names in lower case. It goes on after a fault. */
export function parseGcfg(source: string): GcfgLine[] {
  const parsed: GcfgLine[] = [];
  const lines = source.split(/\r\n?|\n/).entries();
  const nextLine = (): string => lines.next().value?.[1] ?? "";
  let inSection = false;

  for (const [index, raw] of lines) {
    const line = index + 1;
    const text = raw.trimStart();
    const fault = (problem: string): void => void parsed.push({ line, kind: "fault", problem });
    if (/^([;#]|$)/.test(text)) continue;

    if (text.startsWith("[")) {
      inSection = true;
      const [, name, subsection] = SECTION.exec(text) ?? [];
      if (name === undefined) fault("This is not a section header. Write [global], alone on its line.");
      else parsed.push({ line, kind: "section", name: name.toLowerCase(), subsection });
      continue;
    }

    const [, name, rest] = KEY.exec(text) ?? [];
    if (name === undefined) {
      fault(
        /^\p{L}[\p{L}\d-]*[_.][\w.-]*\s*=/u.test(text)
          ? 'A key cannot hold "_" or ".". Write "-" instead, as in project-id.'
          : 'This is not a setting. Write "key = value", or start a comment with ";".',
      );
      continue;
    }
    if (!inSection) fault("This key comes before any section. Put [global] above it.");
    inSection = true;
    const value = rest === undefined ? undefined : readValue(rest, nextLine);
    if (typeof value === "object") fault(value.problem);
    else parsed.push({ line, kind: "key", name: name.toLowerCase(), value });
  }
  return parsed;
}

function readValue(start: string, nextLine: () => string): string | { problem: string } {
  let text = start.trimStart();
  let value = "";
  /** White space counts only once something follows it. */
  let space = "";
  let inQuotes = false;

  for (let at = 0; at < text.length; at++) {
    const character = text.charAt(at);
    if (!inQuotes && (character === ";" || character === "#")) break;
    if (!inQuotes && /\s/.test(character)) {
      space += character;
      continue;
    }
    value += space;
    space = "";
    if (character === '"') {
      inQuotes = !inQuotes;
    } else if (character !== "\\") {
      value += character;
    } else if (!inQuotes && at === text.length - 1) {
      text = nextLine();
      at = -1;
    } else {
      const escaped = text.charAt(++at);
      const meaning = inQuotes || escaped === '"' ? ESCAPES[escaped] : undefined;
      if (meaning === undefined) {
        return { problem: "A backslash starts an unknown escape. To keep it, double it and put the value in quotes." };
      }
      value += meaning;
    }
  }
  return inQuotes ? { problem: 'A quote is left open. Close it on this line, or write \\" to keep it.' } : value;
}
