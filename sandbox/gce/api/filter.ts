import { invalidField } from "../http/errors.ts";
import type { Mask } from "./field-mask.ts";
import { memoize } from "../memoize.ts";

export type Predicate = (resource: object) => boolean;

const LONGEST_FILTER_BYTES = 4096;
const UNFILTERABLE_FIELDS = ["tags", "networkInterfaces"];
const QUOTED = /^(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')/;
/** Look-arounds and back-references, which JavaScript has and RE2 lacks. */
const NOT_RE2 = /(?<!\\)(?:\\\\)*(?:\(\?<?[=!]|\\[1-9k])/;

/** Compiles a list filter in either syntax. `known` holds the resource's fields. */
export function compileFilter(filter: string, known: Mask): Predicate {
  try {
    if (Buffer.byteLength(filter) > LONGEST_FILTER_BYTES) throw new SyntaxError("too long");
    const { predicate, fields } = parse(filter);
    if (fields.some((field) => !known.children?.has(field) || UNFILTERABLE_FIELDS.includes(field))) {
      throw new SyntaxError("unknown field");
    }
    return predicate;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw invalidField("filter", filter, "Invalid list filter expression.");
  }
}

const parse = memoize((filter: string): { predicate: Predicate; fields: string[] } => {
  const fields: string[] = [];
  let rest = filter.trim();

  function accept(pattern: RegExp): RegExpExecArray | null {
    const match = pattern.exec(rest);
    if (match) rest = rest.slice(match[0].length).trimStart();
    return match;
  }

  function expect(pattern: RegExp): string {
    const match = accept(pattern);
    if (!match) throw new SyntaxError(`expected ${pattern.source}`);
    return match[0];
  }

  function quoted(): string | undefined {
    const match = accept(QUOTED);
    return match?.[1] ?? match?.[2];
  }

  function field(): (resource: object) => unknown {
    const path = expect(/^[a-zA-Z][\w.-]*/).split(".");
    fields.push(path[0] ?? "");
    return (resource) =>
      path.reduce<unknown>((value, key) => (value as Record<string, unknown> | undefined)?.[key], resource);
  }

  /** Ends at a space, or at the parenthesis that closes the term. */
  function barePattern(): string {
    let pattern = "";
    let depth = 0;
    for (const [piece] of rest.matchAll(/\\.|\[[^\]]*\]|./gs)) {
      if (piece === "(") depth++;
      if (/^\s$/.test(piece) || (piece === ")" && depth-- === 0)) break;
      pattern += piece;
    }
    if (!pattern) throw new SyntaxError("expected a pattern");
    rest = rest.slice(pattern.length).trimStart();
    return pattern;
  }

  function patternTerm(): Predicate {
    const read = field();
    const wanted = expect(/^(eq|ne)(?=\s)/) === "eq";
    const source = quoted() ?? barePattern();
    if (NOT_RE2.test(source)) throw new SyntaxError("not RE2");
    const pattern = new RegExp(`^(?:${new RegExp(source).source})$`);
    return (resource) => pattern.test(String(read(resource) ?? "")) === wanted;
  }

  function patternTerms(): Predicate {
    if (!rest.startsWith("(")) return patternTerm();
    const terms: Predicate[] = [];
    while (accept(/^\(/)) {
      terms.push(patternTerm());
      expect(/^\)/);
    }
    return (resource) => terms.every((term) => term(resource));
  }

  function comparison(): Predicate {
    if (accept(/^\(/)) {
      const inner = conjunction();
      expect(/^\)/);
      return inner;
    }
    const read = field();
    const operator = expect(/^(!=|<=|>=|[=<>:])/);
    const value = quoted()?.replace(/\\(.)/g, "$1") ?? expect(/^[^\s()"']+/);
    return (resource) => compare(read(resource), operator, value);
  }

  // In AIP-160, OR binds more tightly than AND.
  function disjunction(): Predicate {
    const terms = [comparison()];
    while (accept(/^OR\b/)) terms.push(comparison());
    return (resource) => terms.some((term) => term(resource));
  }

  function conjunction(): Predicate {
    const terms = [disjunction()];
    while (accept(/^AND\b/) || rest.startsWith("(")) terms.push(disjunction());
    return (resource) => terms.every((term) => term(resource));
  }

  const predicate = /^[(\s]*[\w.-]+\s+(eq|ne)\s/.test(rest) ? patternTerms() : conjunction();
  expect(/^$/);
  return { predicate, fields };
});

function compare(actual: unknown, operator: string, value: string): boolean {
  if (actual === undefined) return operator === "!=";
  const [left, right] = typeof actual === "number" ? [actual, Number(value)] : [String(actual), value];
  switch (operator) {
    case ":":
      return value === "*" || left === right;
    case "=":
      return left === right;
    case "!=":
      return left !== right;
    case "<":
      return left < right;
    case "<=":
      return left <= right;
    case ">":
      return left > right;
    default:
      return left >= right;
  }
}
