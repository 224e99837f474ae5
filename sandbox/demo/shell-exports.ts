/** Lines for a POSIX shell that set `variables` and put `bins` first on the PATH. */
export function shellExports(variables: Readonly<Record<string, string>>, bins: readonly string[]): string {
  return [
    ...Object.entries(variables).map(([name, value]) => `export ${name}=${quote(value)}`),
    `export PATH=${quote(bins.join(":"))}:"$PATH"`,
  ].join("\n");
}

export function quote(text: string): string {
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}
