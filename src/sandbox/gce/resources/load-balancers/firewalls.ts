import { parseCidr } from "../../../../config/cidr.ts";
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
  for (const field of ["sourceRanges", "destinationRanges"]) {
    const bad = ((rule[field] ?? []) as string[]).find(
      (range) => !parseCidr(range.includes("/") ? range : `${range}/32`),
    );
    if (bad) throw invalidField(`resource.${field}`, bad, "Must be a CIDR address range.");
  }
  if (!rule.allowed === !rule.denied) {
    throw invalidField("resource.allowed", "", "Exactly one of allowed and denied must be given.");
  }
  // With no source, a rule lets everyone in.
  const sourceRanges = rule.sourceRanges ?? (rule.sourceTags ? undefined : ["0.0.0.0/0"]);
  return { ...rule, sourceRanges, network: referenced(request, "network", rule.network, "networks").selfLink };
}
