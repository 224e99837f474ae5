import { join } from "node:path";

/** The program and first arguments that run the built command, with V8 tuned for a process that lives for seconds. */
export const command = () =>
  [
    process.execPath,
    "--use-openssl-ca",
    `--require=${join(import.meta.dirname, "short-lived.cjs")}`,
    process.env.GCE_CCM_TEST_COMMAND!,
  ] as const;
