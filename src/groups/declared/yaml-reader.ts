import { isAlias, isMap, isNode, isScalar, isSeq, Lexer, LineCounter, parseAllDocuments, Parser, visit } from "yaml";
import { ConfigError } from "../../config/errors.ts";
import { nearestName, quoted } from "../../config/messages.ts";

const MAX_NESTING = 20;
const MAX_ALIASES = 2000;
const MAX_FAULTS = 200;

/** A YAML value. A fault in it is reported at the line of the node `at`. */
export interface Field {
  readonly name: string;
  readonly at: unknown;
  readonly value: unknown;
}
export type Fields = ReadonlyMap<string, Field>;

/** Reads typed values from YAML, and collects the faults with their lines. Aliases are followed, never expanded. */
export class YamlReader {
  private readonly lines = new LineCounter();
  private readonly faults: string[] = [];
  private readonly targets = new Map<unknown, unknown>();
  private readonly mappings = new Map<readonly string[], Map<unknown, Fields>>();

  constructor(private readonly file: string) {}

  /** Throws unless the text is one well-formed document. */
  open(text: string): Field {
    this.checkNesting(text);
    // The library's own check for repeated keys takes quadratic time.
    const documents = parseAllDocuments(text, { lineCounter: this.lines, uniqueKeys: false, prettyErrors: false });
    for (const { pos, message } of documents.flatMap(({ errors, warnings }) => [...errors, ...warnings])) {
      const line = text.slice(this.lines.lineStarts[this.lines.linePos(pos[0]).line - 1], pos[1]);
      const hint = /[\t\u00a0]/.test(line) ? " Replace tabs and no-break spaces with plain spaces." : "";
      this.fault(pos[0], `This is not valid YAML: ${message.slice(0, 200)}.${hint}`);
    }
    const [root, second] = documents.flatMap(({ contents }) =>
      !contents || (isScalar(contents) && contents.value === null) ? [] : [contents],
    );
    if (second) this.fault(second, "A second YAML document starts here. Put every group in one list.");
    const anchors = new Map<string, unknown>();
    visit(root ?? null, {
      Node: (_key, node) => {
        if (isAlias(node)) this.link(node, node.source, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
    this.finish();
    return this.field("The file", root, root);
  }

  /** Throws a ConfigError if there are faults so far, or any in `more`. */
  finish(more: readonly string[] = []): void {
    const faults = [...new Set([...this.faults, ...more])];
    if (faults.length > 0) throw new ConfigError(faults);
  }

  /** `at` is a node or an offset. */
  where(at: unknown): string {
    const offset = isNode(at) ? at.range?.[0] : at;
    return `${this.file}:${this.lines.linePos(typeof offset === "number" ? offset : 0).line || 1}`;
  }

  fault(at: unknown, problem: string): undefined {
    this.faults.push(`${this.where(at)}: ${problem}`);
    if (this.faults.length >= MAX_FAULTS) this.finish([`${this.file}: Reading stopped after ${MAX_FAULTS} faults.`]);
    return undefined;
  }

  /** `parse` returns undefined for a value that is not as `expected`. */
  scalar<T>(field: Field | undefined, expected: string, parse: (value: unknown) => T | undefined): T | undefined {
    return field && ((isScalar(field.value) ? parse(field.value.value) : undefined) ?? this.mismatch(field, expected));
  }

  text(field: Field | undefined, expected: string, isValid: (text: string) => boolean): string | undefined {
    return this.scalar(field, expected, (value) => (typeof value === "string" && isValid(value) ? value : undefined));
  }

  list(field: Field | undefined, limit: number): Field[] | undefined {
    if (!field) return undefined;
    if (!isSeq(field.value)) return this.mismatch(field, "a list");
    const { items } = field.value;
    if (items.length > limit) return this.fault(field.at, `${field.name} may have at most ${limit} entries.`);
    return items.map((item) => this.field(`An entry of ${field.name}`, item, item));
  }

  mapping(field: Field | undefined, known: readonly string[]): Fields | undefined {
    if (!field) return undefined;
    if (!isMap(field.value)) return this.mismatch(field, `a mapping with keys among: ${known.join(", ")}`);
    const read = this.mappings.get(known) ?? new Map<unknown, Fields>();
    const earlier = read.get(field.value);
    if (earlier) return earlier;
    const fields = new Map<string, Field>();
    // The result is cached before it is filled, so that a mapping that merges itself does not recurse for ever.
    this.mappings.set(known, read.set(field.value, fields));
    const merges: Field[] = [];
    for (const { key, value } of field.value.items) {
      const name = isScalar(key) ? (key.source ?? "") : "";
      const entry = this.field(name, key, value);
      const first = fields.get(name);
      if (name === "<<") merges.push(...(isSeq(entry.value) ? (this.list(entry, known.length) ?? []) : [entry]));
      else if (!known.includes(name)) this.fault(key, `Unknown key ${quoted(name)}. ${suggestion(name, known)}`);
      else if (first) this.fault(key, `${name} is already set at ${this.where(first.at)}. Remove one.`);
      else fields.set(name, entry);
    }
    for (const merge of merges) {
      for (const [name, entry] of this.mapping(merge, known) ?? []) if (!fields.has(name)) fields.set(name, entry);
    }
    return fields;
  }

  private field(name: string, at: unknown, value: unknown): Field {
    return { name, at, value: this.targets.get(value) ?? value };
  }

  private link(alias: unknown, name: string, target: unknown): void {
    if (!target) {
      this.fault(alias, `No anchor ${quoted(name)} comes before this alias. Put text that starts with * in quotes.`);
    }
    if (this.targets.set(alias, target).size <= MAX_ALIASES) return;
    this.fault(alias, `There are more than ${MAX_ALIASES} aliases. Split the file.`);
    this.finish();
  }

  private mismatch({ name, at, value }: Field, expected: string): undefined {
    return this.fault(at, `${name} must be ${expected}; it is ${describe(value)}.`);
  }

  /** Refuses deep nesting before the library parses the text, since its recursion could overflow the stack. */
  private checkNesting(text: string): void {
    let line = 1;
    const parser = new Parser(() => line++);
    for (const lexeme of new Lexer().lex(text)) {
      Array.from(parser.next(lexeme));
      if (parser.stack.length > MAX_NESTING) {
        this.finish([
          `${this.file}:${line}: This is nested more than ${MAX_NESTING} deep. Check the brackets and indents.`,
        ]);
      }
    }
  }
}

function suggestion(name: string, known: readonly string[]): string {
  const lowered = known.map((key) => key.toLowerCase());
  const nearest = known[lowered.indexOf(nearestName(name.slice(0, 100), lowered) ?? "")];
  return nearest ? `Did you mean ${nearest}?` : `The keys are: ${known.join(", ")}.`;
}

function describe(node: unknown): string {
  if (isMap(node)) return "a mapping";
  if (isSeq(node)) return "a list";
  if (!isScalar(node) || node.value === null) return "empty";
  return `the ${typeof node.value === "string" ? "text" : typeof node.value} ${quoted(node.source ?? "")}`;
}
