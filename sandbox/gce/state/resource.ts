import { randomBytes } from "node:crypto";

export interface Resource {
  readonly kind: string;
  readonly id: string;
  readonly name: string;
  readonly selfLink: string;
  readonly creationTimestamp?: string;
}

/** URLs inside bodies name this host, whichever one the client called. */
export const LINK_BASE = "https://www.googleapis.com/compute/v1/";

export const NAME_PATTERN = /^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/;

let lastId = 7_310_458_812_345_678_901n;

/** A uint64 above 2^53 and odd, so that a client that reads it as a number always gets it wrong. */
export function newId(): string {
  lastId += 2n;
  return lastId.toString();
}

export function newFingerprint(): string {
  return randomBytes(8).toString("base64");
}

/** RFC 3339 with a Pacific offset, as Compute writes it. */
export function timestamp(agoMs = 0): string {
  return new Date(Date.now() - agoMs - 8 * 3_600_000).toISOString().replace("Z", "-08:00");
}

/** The fields that every new resource has. `path` starts with `projects/` and ends in its name. */
export function newResource(kind: string, path: string): Required<Resource> {
  return {
    kind: `compute#${kind}`,
    id: newId(),
    creationTimestamp: timestamp(),
    name: lastSegment(path),
    selfLink: LINK_BASE + path,
  };
}

export function lastSegment(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export interface MetadataItem {
  readonly key: string;
  readonly value?: string;
}

export interface Metadata {
  readonly kind: "compute#metadata";
  readonly fingerprint: string;
  readonly items?: readonly MetadataItem[];
}

export function newMetadata(items: readonly MetadataItem[]): Metadata {
  return { kind: "compute#metadata", fingerprint: newFingerprint(), items: unlessEmpty(items) };
}

export function metadataItems(values: Readonly<Record<string, string | undefined>>): MetadataItem[] {
  return Object.entries(values).map(([key, value]) => ({ key, value }));
}

export function metadataValues(metadata: Metadata): Record<string, string> {
  return Object.fromEntries((metadata.items ?? []).map(({ key, value }) => [key, value ?? ""]));
}

/** Compute leaves empty lists out. */
export function unlessEmpty<Item>(items: readonly Item[] | undefined): readonly Item[] | undefined {
  return items?.length ? items : undefined;
}
