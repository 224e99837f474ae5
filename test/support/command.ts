/**
 * The program and first arguments that run the built command. Optimising the HTTP parser, which is WebAssembly,
 * would be a fifth of the CPU time of a process that lives for seconds.
 */
export const command = () =>
  [process.execPath, "--no-wasm-tier-up", "--no-wasm-dynamic-tiering", process.env.GCE_CCM_TEST_COMMAND!] as const;
