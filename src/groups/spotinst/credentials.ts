import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { parse as parseIni } from "ini";
import { ConfigError } from "../../config/errors.ts";
import type { Environment } from "../../config/gce-config.ts";
import { messageOf, parseJson } from "../../runtime/text.ts";

export interface SpotinstCredentials {
  readonly token: string;
  readonly account: string | undefined;
}

type Section = Readonly<Record<string, unknown>>;

/** As Spotinst's own tools find them. Undefined when there are none, which turns the provider off. */
export async function loadSpotinstCredentials(env: Environment): Promise<SpotinstCredentials | undefined> {
  if (env.SPOTINST_TOKEN) return checked("SPOTINST_TOKEN", env.SPOTINST_TOKEN, env.SPOTINST_ACCOUNT);
  const file =
    env.SPOTINST_CREDENTIALS_FILE || [join(env.HOME ?? homedir(), ".spotinst", "credentials")].find(existsSync);
  if (file === undefined) return undefined;
  const text = await readFile(file).then(
    (bytes) => new TextDecoder().decode(bytes),
    (error: unknown) =>
      Promise.reject(new ConfigError([`${file}: ${messageOf(error)}. Check SPOTINST_CREDENTIALS_FILE.`])),
  );
  const json = parseJson(text);
  if (json !== undefined) return checked(file, lookUp(json, "token"), lookUp(json, "account"));

  const profiles: Section = parseIni(text);
  const name = env.SPOTINST_CREDENTIALS_PROFILE || "default";
  const profile = name.split(".").reduce<unknown>(lookUp, profiles);
  if (profile === undefined) {
    throw new ConfigError([`${file} has no profile [${name}]. Add it, or set SPOTINST_CREDENTIALS_PROFILE.`]);
  }
  const valueOf = (key: string): unknown => lookUp(profile, key) || lookUp(lookUp(profiles, "default"), key);
  return checked(file, valueOf("token"), valueOf("account"));
}

function lookUp(section: unknown, key: string): unknown {
  return Object.entries(section ?? {}).find(([name]) => name.trim().toLowerCase() === key.toLowerCase())?.[1];
}

function checked(source: string, token: unknown, account: unknown): SpotinstCredentials {
  if (typeof token !== "string" || !/^[!-~]+$/.test(token.trim())) {
    throw new ConfigError([`${source} holds no usable Spotinst token.`]);
  }
  return { token: token.trim(), account: String(account ?? "").trim() || undefined };
}
