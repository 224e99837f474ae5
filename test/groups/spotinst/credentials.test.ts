import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { loadSpotinstCredentials } from "../../../src/groups/spotinst/credentials.ts";
import { scratch } from "../../support/scratch.ts";

const INI = "[default]\ntoken = secret\naccount = act-1\n";
const JSON_FILE = '{"token": "secret", "account": "act-1"}';
const PROD = { SPOTINST_CREDENTIALS_PROFILE: "prod" };

function load(content: string | Buffer, env = {}) {
  const HOME = scratch();
  mkdirSync(join(HOME, ".spotinst"));
  writeFileSync(join(HOME, ".spotinst", "credentials"), content);
  return loadSpotinstCredentials({ HOME, ...env });
}

test.for<[string, string, object, string, string | undefined]>([
  ["INI is read from the home folder", INI, {}, "secret", "act-1"],
  ["JSON is read, with a BOM too", `\ufeff${JSON_FILE}`, {}, "secret", "act-1"],
  ["a BOM, CRLF and capitals change nothing", "\ufeff[Default]\r\nTOKEN=secret \r\n", {}, "secret", undefined],
  ["the variables win over the file", INI, { SPOTINST_TOKEN: "t\n", SPOTINST_ACCOUNT: "act-2" }, "t", "act-2"],
  ["the default profile fills gaps", `${INI}[prod]\naccount = act-2`, PROD, "secret", "act-2"],
  ["an indented header starts a profile", `${INI}  [prod]\ntoken = other`, {}, "secret", "act-1"],
  ["a header with a comment starts a profile", `${INI}[prod] # live\ntoken = other`, {}, "secret", "act-1"],
  ["a colon may stand for the equals sign", `${INI}[prod]\naccount: act-2`, PROD, "secret", "act-2"],
  ["a profile's name may have dots", `${INI}[a.b]\ntoken = t`, { SPOTINST_CREDENTIALS_PROFILE: "a.b" }, "t", "act-1"],
  ["SPOTINST_ACCOUNT completes a file without one", "[default]\ntoken=t", { SPOTINST_ACCOUNT: "act-2" }, "t", "act-2"],
])("%s", async ([, content, env, token, account]) => {
  expect(await load(content, env)).toEqual({ token, account });
});

test.for<[string, string | Buffer, object]>([
  ["has no profile [prod]", `${INI}[prod.eu]\ntoken = other`, PROD],
  ["has no profiles", JSON_FILE, PROD],
  ["is not valid JSON", '{"token": "secret",}', {}],
  ["remove any comments", `// prod\n${JSON_FILE}`, {}],
  ["no usable Spotinst token", "[default]\ntoken = secret word", {}],
  ["must be an ID", '{"token": "secret", "account": {}}', {}],
  ["name different accounts", INI, { SPOTINST_ACCOUNT: "act-2" }],
  ["Save it as UTF-8", Buffer.from(INI, "utf16le"), {}],
  ["is over 1 MiB", INI.padEnd(2 ** 20 + 1), {}],
  ["Check SPOTINST_CREDENTIALS_FILE", INI, { SPOTINST_CREDENTIALS_FILE: "no-such-file" }],
])("a refusal says %s, and does not show the token", async ([message, content, env]) => {
  const loading = load(content, env);
  await expect(loading).rejects.toThrow(message);
  await expect(loading).rejects.not.toThrow("secret");
});

test("without a token or a file there are no credentials", async () => {
  expect(await loadSpotinstCredentials({ HOME: scratch() })).toBeUndefined();
});

test("each profile gets its own token, whatever the others are called", async () => {
  const profiles = fc.uniqueArray(fc.stringMatching(/^[abA](\.[ab]){0,2}$/), { minLength: 1, maxLength: 6 });
  const property = fc.asyncProperty(profiles, fc.nat(), async (names, pick) => {
    const name = names[pick % names.length];
    const content = INI + names.map((each) => `[${each}]\ntoken = of-${each}\n`).join("");
    expect((await load(content, { SPOTINST_CREDENTIALS_PROFILE: name }))?.token).toBe(`of-${name}`);
  });
  await fc.assert(property, { numRuns: 50 });
});
