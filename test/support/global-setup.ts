import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bundle } from "../../scripts/bundle.ts";

/** Builds the command for this run alone, so that a test never sees a stale or half-written one. */
export default async function setup() {
  const folder = await mkdtemp(join(tmpdir(), "gce-ccm-build-"));
  await bundle(folder);
  process.env.GCE_CCM_TEST_COMMAND = join(folder, "main.js");
  return () => rm(folder, { recursive: true, force: true });
}
