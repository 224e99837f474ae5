import type { Backends } from "../../../src/controllers/load-balancers/backends.ts";
import { pathsOf } from "../../../src/controllers/load-balancers/names.ts";
import type { Situation } from "../../../src/controllers/load-balancers/plan/steps.ts";
import { projectService } from "../../../src/controllers/load-balancers/services.ts";
import { parseSpec } from "../../../src/controllers/load-balancers/spec.ts";

export const REGION = "projects/p/regions/r";
export const UID = "11111111-2222-3333-4444-555555555555";
const network = { project: "p", name: "n", path: "projects/p/global/networks/n" };
const place = { project: "p", region: "r", zones: ["r-a", "r-b"], network, clusterId: "c" };

export const paths = pathsOf(place, UID);
export const NO_HISTORY = { mayCreate: false, mayDelete: () => false };

/** `members` are `ZONE/NAME`, all in the subnetwork `main`. */
export function backendsOf(members: string[], tags = ["node"]): Backends {
  return {
    members: new Map(members.map((member) => [member, member])),
    subnets: new Map(members.map((member) => [member, "main"])),
    byNode: new Map(members.map((member) => [member.split("/")[1]!, member])),
    dualStack: new Set(),
    leftAlone: new Map(),
    excluded: new Set(),
    otherSubnet: new Set(),
    usualSubnet: "main",
    unread: false,
    tags,
    derivedTags: true,
    untagged: [],
  };
}

/** The situation of a lone Service in an empty project, but for `given`. */
export function situationOf({ metadata = {}, ...raw }: any, given: Partial<Situation> = {}): Situation {
  const service = projectService({ metadata: { uid: UID, namespace: "default", name: "web", ...metadata }, ...raw });
  const spec = parseSpec(service.settings);
  return {
    service,
    spec,
    place,
    paths,
    gke: "flagOff",
    backends: backendsOf(["r-a/node-1"]),
    configuredSubnet: "main",
    subnet: { legacyNetwork: false, named: true, path: `${REGION}/subnetworks/${spec.subnetName ?? "main"}` },
    externalGroups: [],
    managesFirewalls: true,
    addresses: [],
    history: NO_HISTORY,
    existing: () => undefined,
    isUnreadable: () => false,
    isNeededByOthers: () => false,
    isContested: () => false,
    isIrreplaceable: () => false,
    refusalOf: () => undefined,
    backendServices: () => [paths.backendService, ...paths.sharedBackendServices],
    neighboursAt: () => [],
    ...given,
  };
}
