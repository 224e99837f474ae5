/** Compute's largest page, and its default. */
export const PAGE_SIZE = 500;
/** Compute refuses a filter of about 4 KB. */
const MAX_FILTER_CHARACTERS = 3500;

export interface NamePattern {
  /** A regular expression for whole names. */
  readonly pattern: string;
  /** How many VMs it is expected to match. */
  readonly vms: number;
}

/**
 * Cuts patterns into list filters that each fit in a URL and match about one page. The pages of one list
 * come one after another, whereas several lists can be read at once.
 */
export function nameFilters(patterns: Iterable<NamePattern>): string[] {
  const chunks: { patterns: string[]; characters: number; vms: number }[] = [];
  for (const { pattern, vms } of patterns) {
    let chunk = chunks.at(-1);
    if (!chunk || chunk.vms + vms > PAGE_SIZE || chunk.characters + pattern.length >= MAX_FILTER_CHARACTERS) {
      chunk = { patterns: [], characters: 0, vms: 0 };
      chunks.push(chunk);
    }
    chunk.patterns.push(pattern);
    chunk.characters += pattern.length + 1;
    chunk.vms += vms;
  }
  return chunks.map((chunk) => `name eq "(${chunk.patterns.join("|")})"`);
}
