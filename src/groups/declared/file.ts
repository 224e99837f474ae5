import { isUtf8 } from "node:buffer";
import { ConfigError } from "../../config/errors.ts";
import { isResourceName, parseResourcePath, regionOf } from "../../gce/names.ts";
import { readInput } from "../../config/input.ts";
import { MAX_SIZE } from "../checks.ts";
import { type Declaration, duplicateFaults, regionOfGroup, type UpdatePolicy } from "./declaration.ts";
import { type Field, type Fields, YamlReader } from "./yaml-reader.ts";

const MAX_GROUPS = 1000;
const MAX_LIST = 100;
const MAX_DESCRIPTION_LENGTH = 2048;

const REQUIRED_KEYS = ["name", "template", "size"];
const GROUP_KEYS = [
  ...REQUIRED_KEYS,
  "zone",
  "region",
  "zones",
  "project",
  "baseInstanceName",
  "description",
  "targetPools",
  "updatePolicy",
  "paging",
];
const POLICY_KEYS = ["type", "minimalAction", "instanceRedistributionType"];

const PROJECT_ID = /^(?:[a-z0-9][-a-z0-9.]{0,252}:)?[a-z][-a-z0-9]{0,62}$/;
const REGION = /^[a-z]{1,20}-[a-z]{1,20}\d{1,3}$/;
const BASE_NAME = /^[a-z](?:[-a-z0-9]{0,57}|[-a-z0-9]{0,51}-#{1,10}(?:\[\d{1,10}\])?)$/;
const LINK =
  /^(?:https:\/\/[-a-z0-9.]+\/compute\/\w+\/)?projects\/[a-z0-9][-a-z0-9.:]{0,316}\/(?:global|regions\/[-a-z0-9]{1,63})\/\w+\/[^/]+$/;

type GroupLocation = Pick<Declaration, "scope" | "location" | "zones">;

/** `-` is standard input. */
export async function readDeclarations(path: string): Promise<Declaration[]> {
  const { name, bytes } = await readInput(path);
  if (!isUtf8(bytes) || bytes.includes(0)) throw new ConfigError([`${name}: It is not UTF-8 text. Save it as UTF-8.`]);
  return parseDeclarations(new TextDecoder().decode(bytes), name);
}

/** Throws a ConfigError with every fault. */
export function parseDeclarations(text: string, file: string): Declaration[] {
  const reader = new YamlReader(file);
  const root = reader.open(text.replace(/\r\n?/g, "\n"));
  const fields = reader.mapping(root, ["groups"]);
  if (fields && !fields.has("groups")) reader.fault(root.at, 'The key "groups" is missing. Add it, with a list.');
  const groups = (reader.list(fields?.get("groups"), MAX_GROUPS) ?? []).flatMap(
    (entry) => readGroup(reader, entry) ?? [],
  );
  reader.finish(duplicateFaults(groups));
  return groups;
}

function readGroup(reader: YamlReader, entry: Field): Declaration | undefined {
  const fields = reader.mapping(entry, GROUP_KEYS);
  if (!fields) return undefined;
  for (const key of REQUIRED_KEYS) if (!fields.has(key)) reader.fault(entry.at, `This group has no ${key}. Add one.`);
  const text = (key: string, expected: string, valid: (value: string) => boolean): string | undefined =>
    reader.text(fields.get(key), expected, valid);
  const name = text(
    "name",
    "up to 63 lower-case letters, digits and inner hyphens, starting with a letter",
    isResourceName,
  );
  const place = readPlace(reader, entry, fields);
  const region = place && regionOfGroup(place);
  const settings = {
    project: text("project", "a project's ID, such as my-project", (id) => PROJECT_ID.test(id)),
    // After a fault these get a dummy value, so that the search for duplicate groups can still run.
    template: readReference(reader, fields.get("template"), "instanceTemplates", region) ?? "",
    size: reader.scalar(fields.get("size"), `a whole number from 0 to ${MAX_SIZE}`, parseSize) ?? 0,
    baseInstanceName: text(
      "baseInstanceName",
      "up to 58 lower-case letters, digits and hyphens, starting with a letter",
      (base) => BASE_NAME.test(base),
    ),
    description: text(
      "description",
      `Unicode text of up to ${MAX_DESCRIPTION_LENGTH} characters`,
      (words) => words.length <= MAX_DESCRIPTION_LENGTH && !/\p{Cs}/u.test(words),
    ),
    targetPools: reader
      .list(fields.get("targetPools"), MAX_LIST)
      ?.flatMap((pool) => readReference(reader, pool, "targetPools", region) ?? []),
    updatePolicy: readPolicy(reader, fields.get("updatePolicy"), place),
    paging: readChoice(reader, fields.get("paging"), "PAGINATED", "PAGELESS"),
  };
  return name && place ? { where: reader.where(entry.at), name, ...place, ...settings } : undefined;
}

function readPlace(reader: YamlReader, entry: Field, fields: Fields): GroupLocation | undefined {
  const isZone = (zone: string): boolean => isResourceName(zone) && REGION.test(regionOf(zone));
  const zone = reader.text(fields.get("zone"), "a zone, such as us-central1-a", isZone);
  const region = reader.text(fields.get("region"), "a region, such as us-central1", (name) => REGION.test(name));
  const inRegion = (name: string): boolean => isZone(name) && (!region || regionOf(name) === region);
  const list = fields.get("zones");
  const entries = reader.list(list, MAX_LIST);
  const zones = entries?.flatMap((each) => reader.text(each, `a zone of ${region ?? "the region"}`, inRegion) ?? []);
  if (list && !fields.has("region")) reader.fault(list.at, "zones is for regional groups. Set region, or remove it.");
  if (entries?.length === 0) reader.fault(list?.at, "zones is empty. Remove it to let GCE choose.");
  if (fields.has("zone") === fields.has("region")) {
    return reader.fault(entry.at, "Give this group either zone or region.");
  }
  if (zone) return { scope: "zones", location: zone };
  return region ? { scope: "regions", location: region, zones: zones && [...new Set(zones)] } : undefined;
}

function readPolicy(
  reader: YamlReader,
  field: Field | undefined,
  place: GroupLocation | undefined,
): UpdatePolicy | undefined {
  const fields = reader.mapping(field, POLICY_KEYS);
  if (!fields) return undefined;
  const redistribution = fields.get("instanceRedistributionType");
  if (redistribution && place?.scope === "zones") {
    reader.fault(redistribution.at, "instanceRedistributionType is for regional groups. Remove it.");
  }
  return {
    type: readChoice(reader, fields.get("type"), "OPPORTUNISTIC", "PROACTIVE"),
    minimalAction: readChoice(reader, fields.get("minimalAction"), "NONE", "REFRESH", "RESTART", "REPLACE"),
    instanceRedistributionType: readChoice(reader, redistribution, "NONE", "PROACTIVE"),
  };
}

function readChoice(reader: YamlReader, field: Field | undefined, ...choices: string[]): string | undefined {
  return reader.scalar(field, `one of ${choices.join(", ")}`, (value) =>
    choices.find((choice) => typeof value === "string" && choice === value.toUpperCase()),
  );
}

function readReference(
  reader: YamlReader,
  field: Field | undefined,
  collection: "instanceTemplates" | "targetPools",
  region: string | undefined,
): string | undefined {
  const mayBeGlobal = collection === "instanceTemplates";
  const isLink = (url: string): boolean => {
    const path = parseResourcePath(url);
    const placed = path.region ? path.region === (region ?? path.region) : mayBeGlobal;
    return LINK.test(url) && placed && path.collection === collection && isResourceName(path.name ?? "");
  };
  const scopes = [...(mayBeGlobal ? ["global"] : []), `regions/${region ?? "REGION"}`];
  const forms = scopes.map((scope) => `projects/PROJECT/${scope}/${collection}/NAME`).join(" or ");
  return reader.text(field, `a name, or a URL ending in ${forms}`, (text) => isResourceName(text) || isLink(text));
}

function parseSize(value: unknown): number | undefined {
  return typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= MAX_SIZE ? value : undefined;
}
