import {
  type DocumentOptions,
  LineCounter,
  parseAllDocuments,
  type ParseOptions,
  type SchemaOptions,
  visit,
} from "yaml";

/**
 * The documents that are not empty, from a text that holds secrets. The parser's messages quote
 * the text, so `fault` is told only where the problem is, as in "not valid YAML at line 1, column 8".
 */
export function parseSecretYaml(
  text: string,
  options: ParseOptions & DocumentOptions & SchemaOptions,
  fault: (problem: string) => Error,
): unknown[] {
  const lineCounter = new LineCounter();
  const documents = parseAllDocuments(text, { ...options, lineCounter, logLevel: "error" }).map((document) => {
    let offset = [...document.errors, ...document.warnings][0]?.pos[0];
    try {
      if (offset === undefined) return document.toJS() as unknown;
    } catch {
      // An alias without an anchor is found only at this stage, and its error has no position.
      visit(document, {
        Alias: (_key, alias) => void (offset ??= alias.resolve(document) ? undefined : alias.range?.[0]),
      });
    }
    const { line, col } = lineCounter.linePos(offset ?? document.range[0]);
    throw fault(`not valid YAML at line ${line}, column ${col}`);
  });
  return documents.filter((document) => document !== null && document !== "");
}
