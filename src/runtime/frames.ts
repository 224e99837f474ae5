import { readFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { getOrInsert } from "./collections.ts";

const BUNDLED_PLACE = /(file:\/\/\S+\.js):(\d+):(\d+)/;

/** Frames that have been mapped already. The program has a fixed number of call sites, so this stays small. */
const mapped = new Map<string, string>();

/**
 * The frames of an error's stack, with places in the bundle turned into places in the source. A map is read
 * for a new frame and dropped again, since `--enable-source-maps` would hold them all from the start.
 */
export function framesOf({ stack = "", message }: Error): string[] {
  const maps = new Map<string, SourceMap | undefined>();
  const inSource = (place: string, url: string, line: string, column: string): string => {
    if (!maps.has(url)) maps.set(url, readMap(url));
    const entry = maps.get(url)?.findEntry(Number(line) - 1, Number(column) - 1);
    if (!entry || !("originalSource" in entry)) return place;
    const path = entry.originalSource.replace(/^.*?\/(?=node_modules\/)|^.*\/(?=src\/)/, "");
    return `${path}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
  };
  return [...stack.replace(message, "").matchAll(/^ +at (.+)$/gm)].map(([, frame = ""]) =>
    getOrInsert(mapped, frame, () => frame.replace(BUNDLED_PLACE, inSource)),
  );
}

/** Undefined when the program was installed without its maps. */
function readMap(url: string): SourceMap | undefined {
  try {
    return new SourceMap(JSON.parse(readFileSync(new URL(`${url}.map`), "utf8")));
  } catch {
    return undefined;
  }
}
