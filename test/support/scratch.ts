import { mkdtempSync } from "node:fs";
import { join } from "node:path";

/** An empty folder, which is removed when the whole run ends. */
export const scratch = () => mkdtempSync(join(process.env.GCE_CCM_TEST_SCRATCH!, "folder-"));
