import { createReadStream, existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { parse as parseIni } from "ini";
import { ConfigError } from "../../config/errors.ts";
import type { Environment } from "../../config/gce-config.ts";
import { messageOf, parseJson } from "../../runtime/text.ts";

export interface SpotinstCredentials {
  readonly token: string;
  readonly account: string | undefined;
}

const MAX_FILE_BYTES = 1024 * 1024;

/** Finds credentials where Spotinst's own tools do. Undefined when there are none, which turns the provider off. */
export async function loadSpotinstCredentials(env: Environment): Promise<SpotinstCredentials | undefined> {
  if (env.SPOTINST_TOKEN) return checked("SPOTINST_TOKEN", env.SPOTINST_TOKEN, env.SPOTINST_ACCOUNT);
  const file =
    env.SPOTINST_CREDENTIALS_FILE || [join(env.HOME ?? homedir(), ".spotinst", "credentials")].find(existsSync);
  if (file === undefined) return undefined;
  const credentials = parseFile(file, await readText(file), env.SPOTINST_CREDENTIALS_PROFILE || "default");
  const account = env.SPOTINST_ACCOUNT?.trim() || credentials.account;
  if (account !== (credentials.account ?? account)) {
    throw new ConfigError([
      `SPOTINST_ACCOUNT and ${file} name different accounts. Unset it, or set SPOTINST_TOKEN too.`,
    ]);
  }
  return { ...credentials, account };
}

async function readText(file: string): Promise<string> {
  const bytes = await buffer(createReadStream(file, { end: MAX_FILE_BYTES })).catch((error: unknown) => {
    throw new ConfigError([`${file}: ${messageOf(error)}. Check SPOTINST_CREDENTIALS_FILE.`]);
  });
  if (bytes.length > MAX_FILE_BYTES) throw new ConfigError([`${file} is over 1 MiB. Check SPOTINST_CREDENTIALS_FILE.`]);
  if (bytes.includes(0)) throw new ConfigError([`${file} is not UTF-8 text. Save it as UTF-8.`]);
  return new TextDecoder().decode(bytes);
}

function parseFile(file: string, text: string, profileName: string): SpotinstCredentials {
  if (/^[ \t]*\{/m.test(text)) {
    // The parser's own message would quote the token.
    const json = parseJson(text);
    if (json === undefined) {
      throw new ConfigError([`${file} is not valid JSON. Check its quotes and commas, and remove any comments.`]);
    }
    if (profileName !== "default") {
      throw new ConfigError([`${file} is JSON, which has no profiles. Unset SPOTINST_CREDENTIALS_PROFILE.`]);
    }
    return checked(file, lookUp(json, "token"), lookUp(json, "account"));
  }
  const profiles = parseIni(
    text
      .split(/[\r\n]+/)
      .map(inPlainIni)
      .join("\n"),
  );
  const profile = lookUp(profiles, profileName);
  if (typeof profile !== "object") {
    throw new ConfigError([`${file} has no profile [${profileName}]. Add it, or set SPOTINST_CREDENTIALS_PROFILE.`]);
  }
  const valueOf = (key: string): unknown => lookUp(profile, key) || lookUp(lookUp(profiles, "default"), key);
  return checked(file, valueOf("token"), valueOf("account"));
}

/**
 * Rewrites a line for the `ini` package, which misses `key: value` and headers that are indented or have a comment, and
 * nests `[a.b]` in `[a]`. Any of those could give one profile the token of another.
 */
function inPlainIni(line: string): string {
  const header = /^\s*\[([^\]]*)\]/.exec(line)?.[1];
  return header === undefined ? line.replace(/^(\s*\w+\s*):/, "$1=") : `[${header.replaceAll(".", "\\.")}]`;
}

/** The exact spelling wins over one in another letter case. */
function lookUp(section: unknown, key: string): unknown {
  const entries = Object.entries(section ?? {}).filter(([name]) => name.trim().toLowerCase() === key.toLowerCase());
  return (entries.find(([name]) => name === key) ?? entries[0])?.[1];
}

function checked(source: string, token: unknown, account: unknown): SpotinstCredentials {
  if (typeof token !== "string" || !/^[!-~]+$/.test(token.trim())) {
    throw new ConfigError([`${source} holds no usable Spotinst token. Give one, in ASCII and without spaces.`]);
  }
  const id = account ?? "";
  if (typeof id !== "string" || !/^[\w-]*$/.test(id.trim())) {
    throw new ConfigError([`The Spotinst account that goes with ${source} must be an ID such as act-12345678.`]);
  }
  return { token: token.trim(), account: id.trim() || undefined };
}
