import type { Route } from "../api/route.ts";
import { aggregatedRoute, readRoutes, type StoredType } from "./stored.ts";

const COMMON = "kind,id,name,selfLink,creationTimestamp,description";

const ZONAL: readonly Omit<StoredType, "scope">[] = [
  {
    service: "machineTypes",
    kind: "machineType",
    fields: `${COMMON},zone,deprecated,guestCpus,memoryMb,imageSpaceGb,scratchDisks,maximumPersistentDisks,
      maximumPersistentDisksSizeGb,isSharedCpu,accelerators,architecture,bundledLocalSsds`,
  },
  {
    service: "diskTypes",
    kind: "diskType",
    fields: `${COMMON},zone,region,deprecated,validDiskSize,defaultDiskSizeGb`,
  },
  {
    service: "reservations",
    kind: "reservation",
    fields: `${COMMON},zone,status,specificReservation,aggregateReservation,specificReservationRequired,commitment,
      linkedCommitments,shareSettings,resourcePolicies,resourceStatus,deploymentType,satisfiesPzs,deleteAtTime`,
  },
];

const TEMPLATES: StoredType = {
  service: "instanceTemplates",
  kind: "instanceTemplate",
  scope: "global",
  fields: `${COMMON},region,properties,sourceInstance,sourceInstanceParams`,
};

export const catalogRoutes: Route[] = [
  ...ZONAL.flatMap((type) => [...readRoutes({ ...type, scope: "zones/{zone}" }), aggregatedRoute(type, ["zones"])]),
  ...readRoutes(TEMPLATES),
  ...readRoutes({ ...TEMPLATES, scope: "regions/{region}", methods: "regionInstanceTemplates" }),
];
