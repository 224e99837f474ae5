import { execFileSync } from "node:child_process";

/** The command lines of live processes that contain `text`. */
export function processesNaming(text: string) {
  return execFileSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => line.includes(text));
}
