import type { Cloud } from "../gce/cloud.ts";
import { ComputeError, isComputeError } from "../gce/errors.ts";
import { projectPath } from "../gce/names.ts";
import { backoffMs, type Clock } from "../runtime/clock.ts";
import { InvalidInputError } from "../runtime/errors.ts";

const ITEM = "ssh-keys";
const LEGACY_ITEM = "sshKeys";
const ATTEMPTS = 6;
const MAX_KEY_CHARACTERS = 16 * 1024;
const MAX_VALUE_BYTES = 256 * 1024;

interface MetadataItem {
  readonly key: string;
  readonly value?: string;
}

/** The line for project metadata, in upstream's form, so that a key it added is recognised. */
export function sshKeyLine(user: string, publicKey: string): string {
  const key = publicKey
    .trim()
    .replace(/^(\S+)[ \t]+(\S+)[ \t]*/, "$1 $2 ")
    .trimEnd();
  if (!/^[\w][\w.-]{0,31}$/.test(user)) {
    throw new InvalidInputError(
      "the user must be a login name of at most 32 letters, digits, dots, hyphens or underscores",
    );
  }
  // The key is never quoted: the usual mistake is to pass the private one.
  if (key.length > MAX_KEY_CHARACTERS || !/^(ssh|ecdsa|sk)-[\w@.-]+ +[\w+/]+=*( \P{Cc}*)?$/u.test(key)) {
    throw new InvalidInputError('the key must be one line of an OpenSSH public key, as in a ".pub" file');
  }
  return `${user}:${key} ${user}@${user}`;
}

/** Returns all items with the key added, since a write replaces them all. Undefined if the key is there already. */
export function withSshKey(items: readonly MetadataItem[], line: string): MetadataItem[] | undefined {
  const valueOf = (key: string): string => items.find((item) => item.key === key)?.value ?? "";
  const lines = `${valueOf(ITEM)}\n${valueOf(LEGACY_ITEM)}`.split("\n").map((existing) => existing.trim());
  if (lines.includes(line)) return undefined;
  const value = [valueOf(ITEM).trimEnd(), line].filter(Boolean).join("\n");
  if (Buffer.byteLength(value) > MAX_VALUE_BYTES) {
    throw new InvalidInputError(
      `the project's ${ITEM} would pass Compute's limit of 256 KiB; remove unused keys first`,
    );
  }
  const item = { key: ITEM, value };
  return items.some(({ key }) => key === ITEM) ? items.map((old) => (old.key === ITEM ? item : old)) : [...items, item];
}

export async function addSshKey(
  { compute, project }: Cloud,
  line: string,
  clock: Clock,
  signal: AbortSignal,
): Promise<boolean> {
  type Project = { commonInstanceMetadata?: { fingerprint?: string; items?: MetadataItem[] } };
  let mayHaveAdded = false;
  for (let attempt = 1; ; attempt++) {
    const read = { method: "GET", path: projectPath(project), query: { fields: "commonInstanceMetadata" } } as const;
    const { fingerprint, items = [] } =
      (await compute.transport.send<Project>(read, signal)).body.commonInstanceMetadata ?? {};
    // A reply without a fingerprint may lack its items too, and writing those back would erase the project's metadata.
    if (!fingerprint) {
      throw new ComputeError("transient", `Compute API, ${read.path}: the reply has no metadata fingerprint`);
    }
    const wanted = withSshKey(items, line);
    if (wanted === undefined) return mayHaveAdded;
    try {
      const path = projectPath(project, "setCommonInstanceMetadata");
      await compute.write({ method: "POST", path, body: { fingerprint, items: wanted } }, signal);
      return true;
    } catch (error) {
      if (attempt === ATTEMPTS || !isComputeError(error, "staleFingerprint", "outcomeUnknown", "transient")) {
        throw error;
      }
      mayHaveAdded ||= isComputeError(error, "outcomeUnknown");
      await clock.sleep(backoffMs(attempt, 250, 5000), signal);
    }
  }
}
