import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { REFERENCE_PATH, renderReference } from "../../scripts/generate-reference.ts";
import { loadGceConfig } from "../../src/config/gce-config.ts";
import { configFile } from "./files.ts";

test("the reference page is current", async () => {
  expect(await readFile(REFERENCE_PATH, "utf8"), "Run `npm run docs`").toBe(await renderReference());
});

test("the page's gce.conf examples load without a warning", async () => {
  const examples = [...(await renderReference()).matchAll(/```ini\n(.*?)```/gs)];
  expect(examples).not.toEqual([]);
  for (const [, text] of examples) {
    expect((await loadGceConfig(await configFile(text), {})).warnings).toEqual([]);
  }
});
