import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ConfigError } from "../../src/config/errors.ts";
import { scratch } from "../support/scratch.ts";

const folder = scratch();

export async function configFile(content: string | Buffer) {
  const path = join(folder, `${randomUUID()}.conf`);
  await writeFile(path, content);
  return path;
}

export const example = (name: string) => fileURLToPath(new URL(`../fixtures/gce-conf/${name}.conf`, import.meta.url));

export async function faultsOf(loading: Promise<unknown>) {
  const error = await loading.then(
    () => new Error("The configuration was accepted"),
    (thrown) => thrown,
  );
  if (error instanceof ConfigError) return error.faults;
  throw error;
}
