import { ConfigError } from "../config/errors.ts";
import type { Environment } from "../config/gce-config.ts";
import { parseSecureUrl } from "../config/gce-keys.ts";
import type { ComputeConnection } from "../gce/cloud.ts";
import { InvalidInputError } from "../runtime/errors.ts";
import { AllGroups } from "./all-groups.ts";
import { GceGroups } from "./gce/provider.ts";
import type { GroupsOptions, InstanceGroups } from "./groups.ts";
import type { GroupProvider } from "./provider.ts";
import { SpotinstClient } from "./spotinst/client.ts";
import { loadSpotinstCredentials } from "./spotinst/credentials.ts";
import { SpotinstGroups } from "./spotinst/provider.ts";

const SPOTINST_ENDPOINT = "https://api.spotinst.io";

export interface GroupsConnection {
  readonly groups: InstanceGroups;
  /** For what only GCE can do, such as declaring groups. */
  readonly gce: GceGroups;
  /** Whether `groups` has GCE among its providers. */
  readonly usesGce: boolean;
  /** The `location` of every Spotinst group. Undefined when Spotinst is not among the providers. */
  readonly spotinstLocation: string | undefined;
}

/** GCE, and Spotinst too when there are credentials for it. Nothing is contacted yet. */
export async function connectGroups(
  { cloud, compute, runtime }: ComputeConnection,
  options: GroupsOptions,
  env: Environment,
): Promise<GroupsConnection> {
  if (
    options.operationTimeoutMs !== undefined &&
    !(options.operationTimeoutMs > 0 && options.operationTimeoutMs < 2 ** 31)
  ) {
    throw new InvalidInputError("the time-out of an operation must be more than zero and less than 24 days");
  }
  const gce = new GceGroups(cloud, compute, runtime, options.operationTimeoutMs);
  const providers: GroupProvider[] = options.provider === "spotinst" ? [] : [gce];

  const flavour = options.spotinstFlavour ?? "gcp";
  const credentials = options.provider === "gce" ? undefined : await loadSpotinstCredentials(env);
  if (credentials) {
    const endpoint = parseSecureUrl(env.GCE_CCM_SPOTINST_ENDPOINT || SPOTINST_ENDPOINT);
    if (!endpoint) {
      throw new ConfigError(["GCE_CCM_SPOTINST_ENDPOINT must be an https URL, or plain http to loopback."]);
    }
    const project = async (signal: AbortSignal): Promise<string> => (await cloud.get(signal)).project;
    const client = new SpotinstClient(endpoint.href, credentials, runtime);
    providers.push(new SpotinstGroups(client, flavour, project, runtime.log));
  } else if (options.provider === "spotinst") {
    throw new ConfigError([
      "There are no Spotinst credentials. Set SPOTINST_TOKEN and SPOTINST_ACCOUNT, or write ~/.spotinst/credentials.",
    ]);
  }
  return {
    groups: new AllGroups(providers, gce.catalog, runtime.clock),
    gce,
    usesGce: providers.includes(gce),
    spotinstLocation: credentials && flavour,
  };
}
