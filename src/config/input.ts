import { createReadStream } from "node:fs";
import { ConfigError } from "./errors.ts";

const MAX_BYTES = 2 ** 20;

export interface Input {
  /** What messages call it. */
  readonly name: string;
  readonly bytes: Buffer;
}

/** Reads a file that the user named, or standard input for `-`. It stops at 1 MiB, so an endless pipe ends too. */
export async function readInput(path: string): Promise<Input> {
  const name = path === "-" ? "standard input" : path;
  const chunks: Buffer[] = [];
  let length = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      length += chunk.length;
      if (length > MAX_BYTES) break;
    }
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new ConfigError([`${name}: It cannot be read (${code}). Check the path and its permissions.`]);
  }
  if (length > MAX_BYTES) {
    throw new ConfigError([`${name}: It is larger than 1 MiB. Check that it is the right file, or split it.`]);
  }
  return { name, bytes: Buffer.concat(chunks) };
}
