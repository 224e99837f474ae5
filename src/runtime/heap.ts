import { setFlagsFromString } from "node:v8";

/**
 * V8 sizes its heap for the machine, and would spend 100 MiB on garbage from watches. These two
 * flags take effect at run time and, unlike `--max-old-space-size`, set no limit to run into.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=30");
}
