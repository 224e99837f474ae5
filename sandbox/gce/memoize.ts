const MOST_ENTRIES = 2000;

/** Remembers what `compile` made of each text. It starts afresh when full, as filters can vary without end. */
export function memoize<Result>(compile: (text: string) => Result): (text: string) => Result {
  const results = new Map<string, Result>();
  return (text) => {
    const result = results.get(text) ?? compile(text);
    if (results.size >= MOST_ENTRIES) results.clear();
    results.set(text, result);
    return result;
  };
}
