import fc from "fast-check";
import { expect, test } from "vitest";
import { formatDuration, parseDuration } from "../../src/config/duration.ts";

test.each([
  ["0", 0],
  ["-0s", 0],
  ["1m30s", 90_000],
  ["1.5h", 5_400_000],
  ["1.1s", 1100],
  [".5s", 500],
  ["1.s", 1000],
  ["+2ms", 2],
  ["-5s", -5000],
  ["1500us", 1.5],
  ["1\u00b5s", 0.001],
  ["1\u03bcs", 0.001],
  ["1000000ns", 1],
])("%s is %d ms", (text, ms) => expect(parseDuration(text)).toBe(ms));

test.each([
  "",
  "-",
  "10",
  "00",
  "1d",
  "5x3s",
  "s",
  ".s",
  "1s2",
  "1 s",
  " 1s",
  "1S",
  "1e3s",
  "1m-1s",
  "2562048h",
  "1constructor",
])("%j is not a duration", (text) => expect(parseDuration(text)).toBeUndefined());

test("units that are zero are not written", () => {
  expect([0, 0.5, 250, 1500, 90_000, 3_630_000, -60_000].map(formatDuration)).toEqual([
    "0s",
    "0.5ms",
    "250ms",
    "1.5s",
    "1m30s",
    "1h30s",
    "-1m",
  ]);
});

test("a formatted duration reads back as itself", () => {
  fc.assert(fc.property(fc.integer(), (ms) => parseDuration(formatDuration(ms)) === ms));
});
