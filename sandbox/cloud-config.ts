import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";

/** Keys of `[global]`. A list repeats its key, and `undefined` leaves one out. */
export type CloudConfigKeys = Readonly<Record<string, string | boolean | readonly string[] | undefined>>;

/** Writes a new gce.conf into `folder` and returns its path. */
export async function writeCloudConfig(folder: string, keys: CloudConfigKeys): Promise<string> {
  const lines = Object.entries(keys).flatMap(([key, value = []]) =>
    // JSON quotes text with the same escapes as the file's dialect.
    [value].flat().map((item) => `${key} = ${JSON.stringify(item)}\n`),
  );
  const path = join(folder, `gce-${randomUUID().slice(0, 8)}.conf`);
  await writeFile(path, ["[global]\n", ...lines]);
  return path;
}
