import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";

const { code } = transformSync(readFileSync("src/runtime/v8-flags.ts", "utf8"), { loader: "ts" });

/** The young generation's size in a manager that has run `first` and then made much garbage. */
function youngBytes(first: string) {
  const script = `${code}
    import { once } from "node:events";
    import { getHeapSpaceStatistics } from "node:v8";
    import { Worker } from "node:worker_threads";
    setV8Flags("manager");
    ${first};
    const kept = [];
    for (let index = 0; index < 3e6; index++) kept[index % 1e5] = { index };
    console.log(getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space").space_size);`;
  return Number(execFileSync(process.execPath, ["--input-type=module", "--eval", script], { encoding: "utf8" }));
}

test("a worker thread does not make the manager's heap grow", () => {
  expect(youngBytes('await once(new Worker("", { eval: true }), "exit")')).toBeLessThanOrEqual(2 * youngBytes(""));
});
