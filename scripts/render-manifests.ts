import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { GENERATED, MANIFESTS } from "./manifests.ts";

for (const [path, make] of Object.entries(GENERATED)) await writeFile(join(MANIFESTS, path), await make());
