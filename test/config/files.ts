import { randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";
import { ConfigError } from "../../src/config/errors.ts";

const folder = mkdtempSync(join(tmpdir(), "gce-ccm-config-"));
afterAll(() => rm(folder, { recursive: true }));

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
