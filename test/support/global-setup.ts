import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bundle } from "../../scripts/bundle.ts";
import { kubernetesBin } from "../../sandbox/programs/kubernetes.ts";

/**
 * Builds the command for this run alone, so that a test never sees a stale or half-written one,
 * and fills the cache of programs, so that no test's time limit covers a download.
 */
export default async function setup() {
  const folder = await mkdtemp(join(tmpdir(), "gce-ccm-build-"));
  await Promise.all([bundle(join(folder, "dist")), kubernetesBin()]);
  process.env.GCE_CCM_TEST_COMMAND = join(folder, "dist/main.js");
  process.env.GCE_CCM_TEST_SCRATCH = folder;
  return () => rm(folder, { recursive: true, force: true });
}
