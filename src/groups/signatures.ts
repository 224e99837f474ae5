import {
  arrayOf,
  boolean,
  type Check,
  number,
  objectWith,
  oneOf,
  optional,
  optionsOf,
  type Signatures,
  string,
  wholeNumber,
} from "../instances/checks.ts";
import { BY_PROVIDER_ID, callOptions, CONNECT_OPTIONS, options, strings } from "../instances/signatures.ts";
import type { GceCatalog } from "./gce/catalog-types.ts";
import type { GroupFilter, GroupsOptions, InstanceGroups } from "./groups.ts";

const GROUPS_OPTIONS: Readonly<Record<keyof GroupsOptions, Check>> = {
  provider: oneOf("gce", "spotinst"),
  spotinstFlavour: oneOf("gcp", "aws"),
  operationTimeoutMs: number,
};
export const CREATE_OPTIONS: Check = optionsOf({ ...CONNECT_OPTIONS, ...GROUPS_OPTIONS });

const group = objectWith(
  {
    id: string,
    provider: string,
    kind: string,
    name: string,
    location: string,
    zones: strings,
    targetSize: number,
    templates: strings,
  },
  "a group from get() or list()",
);
// A filter that ignored a key would select more groups than the caller meant.
const filter = optionsOf(
  { location: string, namePattern: string, cluster: string } satisfies Record<keyof GroupFilter, Check>,
  true,
);

export const INSTANCE_GROUPS: Signatures<InstanceGroups> = {
  list: { filter, options },
  get: { reference: string, options: callOptions({ cluster: string }) },
  settle: { group, options },
  members: { group, options },
  membersOfAll: { groups: arrayOf(group), options },
  groupOf: BY_PROVIDER_ID,
  resize: { group, size: wholeNumber, options },
  grow: { group, count: wholeNumber, options },
  createInstances: { group, names: strings, options },
  remove: { group, instances: strings, options: callOptions({ skipAbsent: boolean }) },
  replace: { group, instances: strings, options },
  delete: { group, options },
  dump: { group, options },
  close: {},
};

const inProject = callOptions({ project: string });

export const CATALOG: Signatures<GceCatalog> = {
  machineType: { zone: string, name: string, options: inProject },
  machineTypes: { zone: optional(string), options: inProject },
  diskTypes: { zone: optional(string), options: inProject },
  zones: { region: optional(string), options: inProject },
  cpuPlatforms: { options: inProject },
  reservations: { options: inProject },
  template: { url: string, options },
  instances: { zone: string, options: callOptions({ project: string, filter: string }) },
};
