/** Lines for a POSIX shell that set `variables` and put `bin` first on the PATH. */
export function shellExports(variables: Readonly<Record<string, string>>, bin: string): string {
  return [
    ...Object.entries(variables).map(([name, value]) => `export ${name}=${quote(value)}`),
    `export PATH=${quote(bin)}:"$PATH"`,
  ].join("\n");
}

function quote(text: string): string {
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}
