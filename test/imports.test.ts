import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, test } from "vitest";

const SOURCE = join(import.meta.dirname, "../src");

/** A folder may import only from the rows below its own. */
const LAYERS = [
  ["cli"],
  ["inspect"],
  ["manager"],
  ["controllers", "groups"],
  ["instances", "serving"],
  ["fleet"],
  ["gce", "kube"],
  ["config"],
  ["runtime"],
];
const layerOf = (path: string[]) => LAYERS.findIndex((folders) => folders.includes(path[0]!));

const imports = readdirSync(SOURCE, { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".ts") && file.includes("/"))
  .flatMap((file) =>
    [...readFileSync(join(SOURCE, file), "utf8").matchAll(/(?:from |import\()"(\.[^"]+\.ts)"/g)].map(([, target]) => ({
      from: file.split("/"),
      to: relative(SOURCE, join(SOURCE, file, "..", target!)).split("/"),
    })),
  );
const shown = (found: typeof imports) => found.map(({ from, to }) => `${from.join("/")} imports ${to.join("/")}`);

test("every folder has a layer", () => {
  expect(new Set(imports.map(({ from }) => from[0]))).toEqual(new Set(LAYERS.flat()));
});

test("imports point down, and only the demo reaches into the sandbox", () => {
  expect(shown(imports.filter(({ from, to }) => from[0] !== to[0] && layerOf(to) <= layerOf(from)))).toEqual([
    "cli/demo.ts imports ../sandbox/demo/demo.ts",
  ]);
});

test("controllers never import each other", () => {
  const between = imports.filter(({ from, to }) =>
    [from, to].every((path) => path[0] === "controllers" && path.length > 2),
  );
  expect(between.length).toBeGreaterThan(0);
  expect(shown(between.filter(({ from, to }) => from[1] !== to[1]))).toEqual([]);
});
