import { nearestName, quoted } from "../config/messages.ts";
import { InvalidInputError } from "../runtime/errors.ts";

/** Throws unless the value has the right type. `name` is what the error calls it. */
export type Check = (value: unknown, name: string) => void;
/** By the name of a field or a parameter. Parameters are in their order. */
export type Checks = Readonly<Record<string, Check>>;

type MethodOf<T> = { [Key in keyof T]: T[Key] extends (...args: never[]) => unknown ? Key : never }[keyof T];
/** The checks for every method of T. A method that is added to T does not compile until it has checks. */
export type Signatures<T> = Readonly<Record<MethodOf<T>, Checks>>;

export function must(expected: string, holds: (value: unknown) => boolean): Check {
  return (value, name) => {
    if (!holds(value)) throw new InvalidInputError(`${name} must be ${expected}; it is ${describe(value)}`);
  };
}

export const string: Check = must("a string", (value) => typeof value === "string");
export const number: Check = must("a number", (value) => typeof value === "number");
export const boolean: Check = must("a boolean", (value) => typeof value === "boolean");
export const callable: Check = must("a function", (value) => typeof value === "function");
export const wholeNumber: Check = must("a whole number", Number.isInteger);

export function oneOf(...choices: string[]): Check {
  return must(choices.map(quoted).join(" or "), (value) => choices.includes(value as string));
}

export function optional(check: Check): Check {
  return (value, name) => (value === undefined ? undefined : check(value, name));
}

export function arrayOf(check: Check): Check {
  return (value, name) => {
    must("an array", Array.isArray)(value, name);
    for (const [index, item] of (value as unknown[]).entries()) check(item, `${name}[${index}]`);
  };
}

/** An object with these fields, and perhaps others. */
export function objectWith(fields: Checks, expected: string = "an object"): Check {
  return (value, name) => {
    must(expected, isRecord)(value, name);
    for (const [key, check] of Object.entries(fields)) check((value as Record<string, unknown>)[key], `${name}.${key}`);
  };
}

/**
 * Options, each of which may be left out. A misspelt key is refused, as it would silently have no effect.
 * Other keys pass, since TypeScript lets a caller hand over an object that has more, unless `closed` is set.
 */
export function optionsOf(fields: Checks, closed: boolean = false): Check {
  const known = Object.keys(fields);
  const checkFields = objectWith(
    Object.fromEntries(Object.entries(fields).map(([key, check]) => [key, optional(check)])),
  );
  return optional((value, name) => {
    checkFields(value, name);
    const unknown = Object.keys(value as object).find(
      (key) => !known.includes(key) && (closed || nearestName(key, known)),
    );
    if (unknown === undefined) return;
    throw new InvalidInputError(`${name} has the unknown key ${quoted(unknown)}. The keys are: ${known.join(", ")}`);
  });
}

/** The methods of `target`, each of which rejects before it starts if an argument fails its check. */
export function checked<T extends object>(target: T, signatures: Signatures<T>): Pick<T, MethodOf<T>> {
  const methods = Object.entries<Checks>(signatures).map(([method, parameters]) => [
    method,
    async (...args: unknown[]): Promise<unknown> => {
      for (const [index, [name, check]] of Object.entries(parameters).entries()) {
        check(args[index], `${method}: ${name}`);
      }
      return Reflect.apply(Reflect.get(target, method) as () => unknown, target, args);
    },
  ]);
  return Object.fromEntries(methods) as Pick<T, MethodOf<T>>;
}

/** Arrays, signals and promises are objects too, and are what callers pass by mistake. */
function isRecord(value: unknown): boolean {
  return typeof value === "object" && value !== null && describe(value) === "an object";
}

/** A string is never shown, since it may be a key or a token in the wrong place. */
function describe(value: unknown): string {
  if (value === undefined || value === null || typeof value === "number") return String(value);
  if (Array.isArray(value)) return "an array";
  if (value instanceof Promise) return "a promise, which needs an await";
  if (value instanceof AbortSignal) return "an AbortSignal, which goes in { signal }";
  return typeof value === "object" ? "an object" : `a ${typeof value}`;
}
