import { setFlagsFromString } from "node:v8";

/** The HTTP parser is WebAssembly. Optimising it costs a tenth of a second and 8 MiB, which its little work never repays. */
const PLAIN_PARSER = ["--no-wasm-tier-up", "--no-wasm-dynamic-tiering"];

/**
 * V8 sizes its heap for the machine, and would spend 100 MiB on garbage from watches. These two
 * flags take effect at run time and, unlike `--max-old-space-size`, set no limit to run into.
 */
const SMALL_HEAP = ["--semi-space-growth-factor=1", "--heap-growing-percent=30"];
/** Waking other threads costs more than collecting so small a young generation. */
const ONE_COLLECTOR = ["--no-parallel-scavenge"];
/** Our time is spread over many small functions. Inlining them costs the compiler more CPU and memory than it saves. */
const NO_INLINING = ["--no-turbo-inlining"];

const FLAGS = {
  manager: [...SMALL_HEAP, ...ONE_COLLECTOR, ...NO_INLINING, ...PLAIN_PARSER],
  command: PLAIN_PARSER,
} as const;

/** Once a flag has changed, V8 rejects the compiled code that Node ships for its own modules. These are the large ones. */
const LOADED_FIRST = [
  "node:https",
  "node:http2",
  "node:crypto",
  "node:zlib",
  "node:child_process",
  "node:worker_threads",
];

export function setV8Flags(program: keyof typeof FLAGS): void {
  for (const name of LOADED_FIRST) process.getBuiltinModule(name);
  const set = (): void => FLAGS[program].forEach((flag) => setFlagsFromString(flag));
  set();
  // V8 raises the growth factor to 2 for the whole process whenever it makes a new thread's heap.
  process.on("worker", (worker) => worker.once("online", set));
}
