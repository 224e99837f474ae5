export type CamelCase<Name extends string> = Name extends `${infer Head}-${infer Tail}`
  ? `${Head}${Capitalize<CamelCase<Tail>>}`
  : Name;

/** The property that holds a flag or a gce.conf key: `project-id` is `projectId`. */
export function camelCase(name: string): string {
  return name.replace(/-(.)/g, (_, initial: string) => initial.toUpperCase());
}
