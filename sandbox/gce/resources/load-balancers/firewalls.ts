import { ipFamily, parseCidr } from "../../../../src/runtime/cidr.ts";
import type { ApiRequest, Route } from "../../api/route.ts";
import { invalidField } from "../../http/errors.ts";
import { readRoutes, type StoredType } from "../stored.ts";
import { deleteRoute, insertRoute, onlyFields, referenced } from "../writable.ts";
import { changeRoute, COMMON_FIELDS, withoutEmpty } from "./common.ts";

const SETTABLE = [
  "network",
  "priority",
  "direction",
  "allowed",
  "denied",
  "sourceRanges",
  "sourceTags",
  "destinationRanges",
  "targetTags",
  "disabled",
];
const FIREWALLS: StoredType = {
  service: "firewalls",
  kind: "firewall",
  scope: "global",
  fields: `${COMMON_FIELDS},${SETTABLE.join()},logConfig`,
};
const POLICY = "compute.networks.updatePolicy";
const MAX_TARGET_TAGS = 70;
const MAX_SOURCE_RANGES = 5000;
const MAX_PORT_ENTRIES = 100;

export const firewallRoutes: Route[] = [
  ...readRoutes(FIREWALLS),
  insertRoute(FIREWALLS, {
    permissions: [POLICY],
    quota: "FIREWALLS",
    build: (request) => build({ priority: 1000, direction: "INGRESS" }, request),
  }),
  changeRoute(FIREWALLS, "patch", ["compute.firewalls.update", POLICY], build),
  deleteRoute(FIREWALLS, [POLICY]),
];

function build(before: object, request: ApiRequest): object {
  onlyFields(request.body, ["name", "description", ...SETTABLE]);
  const rule = withoutEmpty({ ...before, ...request.body });
  if (!rule.allowed === !rule.denied) {
    throw invalidField("resource.allowed", "", "Exactly one of allowed and denied must be given.");
  }
  // With no source, a rule lets everyone in.
  const sourceRanges = rule.sourceRanges ?? (rule.sourceTags ? undefined : ["0.0.0.0/0"]);
  checkRanges({ sourceRanges, destinationRanges: rule.destinationRanges });
  checkCount("targetTags", rule.targetTags, MAX_TARGET_TAGS);
  checkCount("sourceRanges", sourceRanges, MAX_SOURCE_RANGES);
  const action = rule.allowed ? "allowed" : "denied";
  const ports = (rule[action] as { ports?: string[] }[]).flatMap((entry) => entry.ports ?? []);
  checkCount(`${action}.ports`, ports, MAX_PORT_ENTRIES);
  return { ...rule, sourceRanges, network: referenced(request, "network", rule.network, "networks").selfLink };
}

function checkRanges(rangesByField: Record<string, unknown>): void {
  const families = new Set<number>();
  for (const [field, ranges = []] of Object.entries(rangesByField)) {
    for (const range of ranges as string[]) {
      const family = parseCidr(range)?.family ?? ipFamily(range);
      if (!family) throw invalidField(`resource.${field}`, range, "Must be a CIDR address range.");
      if (families.add(family).size > 1) {
        throw invalidField(`resource.${field}`, range, "Mixture of IPv4 and IPv6 in the same rule is not allowed.");
      }
    }
  }
}

function checkCount(field: string, entries: unknown, most: number): void {
  if (Array.isArray(entries) && entries.length > most) {
    throw invalidField(`resource.${field}`, String(entries[most]), `Too many entries specified. Maximum is ${most}.`);
  }
}
