import { type Instances, type NodeIdentity } from "./instances.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import {
  arrayOf,
  boolean,
  callable,
  type Check,
  type Checks,
  must,
  number,
  objectWith,
  optional,
  optionsOf,
  type Signatures,
  string,
  wholeNumber,
} from "./checks.ts";
import type { ConnectOptions } from "./options.ts";

// TypeScript's types do not bind a JavaScript caller, so the library checks them as each call arrives.
// Only types are checked here. The code that uses a value judges whether it makes sense.

export const CONNECT_OPTIONS: Readonly<Record<keyof ConnectOptions, Check>> = {
  cloudConfig: string,
  multiProject: boolean,
  qps: number,
  burst: number,
  timeoutMs: number,
  logger: objectWith({ trace: callable, debug: callable, info: callable, warn: callable, error: callable }),
};

export function callOptions(more: Checks = {}): Check {
  return optionsOf({ signal: must("an AbortSignal", (value) => value instanceof AbortSignal), ...more });
}

export const options: Check = callOptions();
export const strings: Check = arrayOf(string);

const node: Check = (value, name) => {
  objectWith({ name: optional(string), providerID: optional(string), zone: optional(string) })(value, name);
  const identity = value as Partial<NodeIdentity>;
  if (!identity.name && !identity.providerID) throw new InvalidInputError(`${name} must have a name or a providerID`);
};

const BY_NAME: Checks = { name: string, options };
export const BY_PROVIDER_ID: Checks = { providerID: string, options };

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
