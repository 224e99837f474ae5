import type { GceCatalog } from "../groups/gce/catalog-types.ts";
import type { GroupFilter, GroupsOptions, InstanceGroups } from "../groups/groups.ts";
import { type Instances, InvalidInputError, type NodeIdentity } from "./instances.ts";
import {
  arrayOf,
  boolean,
  callable,
  type Check,
  type Checks,
  must,
  number,
  objectWith,
  oneOf,
  optional,
  optionsOf,
  type Signatures,
  string,
  wholeNumber,
} from "./checks.ts";
import type { ConnectOptions } from "./options.ts";

// TypeScript's types do not bind a JavaScript caller, so the library checks them as each call arrives.
// Only types are checked here. The code that uses a value judges whether it makes sense.

/** One object may configure both interfaces, so each accepts the other's keys. */
export const CREATE_OPTIONS: Check = optionsOf({
  cloudConfig: string,
  multiProject: boolean,
  qps: number,
  burst: number,
  timeoutMs: number,
  logger: objectWith({ trace: callable, debug: callable, info: callable, warn: callable, error: callable }),
  provider: oneOf("gce", "spotinst"),
  spotinstFlavour: oneOf("gcp", "aws"),
  operationTimeoutMs: number,
} satisfies Record<keyof (ConnectOptions & GroupsOptions), Check>);

function callOptions(more: Checks = {}): Check {
  return optionsOf({ signal: must("an AbortSignal", (value) => value instanceof AbortSignal), ...more });
}

const options = callOptions();
const strings = arrayOf(string);

const node: Check = (value, name) => {
  objectWith({ name: optional(string), providerID: optional(string), zone: optional(string) })(value, name);
  const identity = value as Partial<NodeIdentity>;
  if (!identity.name && !identity.providerID) throw new InvalidInputError(`${name} must have a name or a providerID`);
};

const BY_NAME: Checks = { name: string, options };
const BY_PROVIDER_ID: Checks = { providerID: string, options };

export const INSTANCES: Signatures<Instances> = {
  nodeAddresses: BY_NAME,
  nodeAddressesByProviderID: BY_PROVIDER_ID,
  nodeIP: { name: string, options: callOptions({ nic: wholeNumber }) },
  instanceID: BY_NAME,
  instanceIDByProviderID: BY_PROVIDER_ID,
  externalID: BY_NAME,
  externalIDByProviderID: BY_PROVIDER_ID,
  instanceType: BY_NAME,
  instanceTypeByProviderID: BY_PROVIDER_ID,
  currentNodeName: { hostname: optional(string), options },
  getAllZones: { options },
  aliasRanges: BY_NAME,
  aliasRangesByProviderID: BY_PROVIDER_ID,
  getInstancesByNames: { names: strings, options },
  instanceExists: { node, options },
  instanceExistsByProviderID: BY_PROVIDER_ID,
  instanceShutdown: { node, options },
  instanceShutdownByProviderID: BY_PROVIDER_ID,
  instanceMetadata: { node, options },
  addSSHKeyToAllInstances: { user: string, publicKey: string, options },
  close: {},
};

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
