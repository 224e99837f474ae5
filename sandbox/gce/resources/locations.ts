import { requireLocation } from "../api/admission.ts";
import type { Route } from "../api/route.ts";

const COMMON_FIELDS = "kind,id,name,selfLink,creationTimestamp,description,status,deprecated,supportsPzs";
const ZONE_FIELDS = `${COMMON_FIELDS},region,availableCpuPlatforms`;

// These are global calls about a location, so their paths have `{name}` rather than a scope.
export const locationRoutes: Route[] = [
  {
    kind: "list",
    method: "zones.list",
    verb: "GET",
    path: "zones",
    permissions: ["compute.zones.list"],
    replyKind: "compute#zoneList",
    fields: ZONE_FIELDS,
    handle: ({ project }) => project.collection("zones"),
  },
  {
    kind: "get",
    method: "zones.get",
    verb: "GET",
    path: "zones/{name}",
    permissions: ["compute.zones.get"],
    fields: ZONE_FIELDS,
    handle: ({ project, name }) => requireLocation(project, "zone", name),
  },
  {
    kind: "get",
    method: "regions.get",
    verb: "GET",
    path: "regions/{name}",
    permissions: ["compute.regions.get"],
    fields: `${COMMON_FIELDS},zones,quotas,quotaStatusWarning`,
    handle: ({ project, name }) => requireLocation(project, "region", name),
  },
];
