import fc from "fast-check";
import { expect, test } from "vitest";
import { parseGcfg } from "../../src/config/gcfg.ts";

const afterHeader = (text) => parseGcfg(`[global]\n${text}`).slice(1);

test.each([
  ["key =  a  b \t", "a  b"],
  ["KEY=a=b", "a=b"],
  ["key = a;b", "a"],
  ["key = a # b \\", "a"],
  ['key = " a;#b " ; c', " a;#b "],
  ['key = {"a":"b"}', "{a:b}"],
  ["key = 'a'", "'a'"],
  [String.raw`key = "\\ \" \n \t"`, '\\ " \n \t'],
  [String.raw`key = a\"b`, 'a"b'],
  ["key = a \\\r\n b\\\nc", "a  bc"],
  ["key =", ""],
  ["key ; comment", undefined],
])("%j has the value %j", (text, value) => {
  expect(afterHeader(text)).toEqual([{ line: 2, kind: "key", name: "key", value }]);
});

test.each([
  ['key = "open', /left open/],
  [String.raw`key = a\nb`, /unknown escape/],
  [String.raw`key = a\\b`, /unknown escape/],
  [String.raw`key = "a\qb"`, /unknown escape/],
  ['key = "a\\', /unknown escape/],
  ["project_id = a", /Write "-" instead/],
  ["project.id = a", /Write "-" instead/],
  ["project-id: a", /key = value/],
  ["1st = a", /key = value/],
  ['[global ""]', /section header/],
  ["[global] key = a", /section header/],
  ["[global", /section header/],
])("%j is a fault", (text, problem) => {
  expect(afterHeader(text)).toEqual([{ line: 2, kind: "fault", problem: expect.stringMatching(problem) }]);
});

test("keys before any section are one fault", () => {
  expect(parseGcfg("a = 1\nb = 2").filter(({ kind }) => kind === "fault")).toMatchObject([{ line: 1 }]);
});

test("line numbers count blank, comment and joined lines", () => {
  expect(parseGcfg('; c\n\n[ Global "Sub" ] # c\na = 1\\\n2\nb')).toMatchObject([
    { line: 3, name: "global", subsection: "Sub" },
    { line: 4, value: "12" },
    { line: 6, name: "b" },
  ]);
});

test("any value survives quoting", () => {
  const unit = fc.constantFrom(..."ab \t\n\\\";#='[]\u00e9\u2028");
  fc.assert(
    fc.property(fc.string({ unit }), (value) => {
      expect(afterHeader(`key = ${JSON.stringify(value)} ; comment`)).toMatchObject([{ value }]);
    }),
  );
});
