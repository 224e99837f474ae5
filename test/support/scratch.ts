import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";

/** Call at the top of a test file. Gives a maker of empty folders, all removed after its tests. */
export function useScratchFolders() {
  const root = mkdtempSync(join(tmpdir(), "gce-ccm-test-"));
  afterAll(() => rmSync(root, { recursive: true, force: true }));
  return () => mkdtempSync(join(root, "folder-"));
}
