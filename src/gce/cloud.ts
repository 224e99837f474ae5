import type { Flags } from "../config/flags.ts";
import type { GceConfig } from "../config/gce-config.ts";
import { NEVER_ABORTED } from "../runtime/abort.ts";
import { Expiring } from "../runtime/expiring.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { escapeRegExp, messageOf } from "../runtime/text.ts";
import { Compute } from "./compute.ts";
import { ComputeError, isComputeError } from "./errors.ts";
import { MetadataError, readMetadataText } from "./metadata.ts";
import { lastSegment, projectPath, regionOf } from "./names.ts";
import { locateNetwork, type Network } from "./network.ts";
import { ProjectIds } from "./projects.ts";
import { type AuthHeaders, createTokenSource } from "./tokens.ts";
import { ComputeTransport } from "./transport.ts";

const ZONES_VALID_MS = 10 * 60_000;

export interface RegionZones {
  readonly names: readonly string[];
  /** False when we may not list zones, and so know only the local one, or those of an earlier list. */
  readonly complete: boolean;
}

/** The cluster's place in Compute Engine, and the way to call it. */
export interface Cloud {
  readonly config: GceConfig;
  readonly compute: Compute;
  readonly project: string;
  readonly zone: string;
  readonly region: string;
  readonly projectIds: ProjectIds;
  readonly zones: Expiring<RegionZones>;
  /** Found on first use, since only routes and load balancers need it. */
  readonly network: Expiring<Network>;
}

/** The way to call Compute for one gce.conf. The manager, every command and the library all start from one. */
export interface ComputeConnection {
  readonly config: GceConfig;
  readonly compute: Compute;
  readonly runtime: Runtime;
  /** Located on first use, so making a connection contacts nothing. */
  readonly cloud: Expiring<Cloud>;
  readonly tokens: Expiring<AuthHeaders>;
  /** For another Google API, with the same token and limits. */
  transportTo(url: string): ComputeTransport;
}

export type CallFlags = Pick<Flags, "gceApiQps" | "gceApiBurst" | "gceApiTimeoutMs">;

export function connectCompute(config: GceConfig, flags: CallFlags, runtime: Runtime): ComputeConnection {
  const limits = { qps: flags.gceApiQps, burst: flags.gceApiBurst, timeoutMs: flags.gceApiTimeoutMs };
  const tokens = createTokenSource(config, runtime);
  const transportTo = (url: string): ComputeTransport => new ComputeTransport(url, tokens, limits, runtime);
  const compute = new Compute(transportTo(config.apiEndpoint), runtime.clock);
  const cloud = new Expiring(runtime.clock, async () => ({
    value: await locateCloud(config, compute, runtime),
    validForMs: Infinity,
  }));
  return { config, compute, runtime, cloud, tokens, transportTo };
}

/** Fills in what gce.conf leaves out. It calls Compute only to look up a project number. */
async function locateCloud(config: GceConfig, compute: Compute, runtime: Runtime): Promise<Cloud> {
  const [configured, zone] = await Promise.all([
    config.projectId ?? readMetadataText("project/project-id", NEVER_ABORTED),
    config.localZone ?? readMetadataText("instance/zone", NEVER_ABORTED).then(lastSegment),
  ]).catch((error: unknown) => {
    throw new MetadataError(
      `${messageOf(error)}. Off GCE, pass --cloud-config with project-id, local-zone and token-url = nil`,
    );
  });
  const projectIds = new ProjectIds(compute, runtime.log);
  const project = await projectIds.resolve(configured, NEVER_ABORTED);
  const region = regionOf(zone);

  let listed: readonly string[] | undefined;
  // A region's zones hardly ever change, so an old list is far better than none.
  const zones = new Expiring<RegionZones>(runtime.clock, async () => {
    try {
      listed = await listZones(compute, project, zone);
      return { value: { names: listed, complete: true }, validForMs: ZONES_VALID_MS, usableForMs: Infinity };
    } catch (error) {
      if (listed) runtime.log.warn({ error: messageOf(error) }, "The zones could not be listed; using the last list");
      // Upstream lists zones only for these two settings, so an existing role may lack the permission.
      const required = !listed && (config.multizone || config.regional);
      if (!isComputeError(error, "denied") || required) throw error;
      if (!listed) {
        runtime.log.warn(
          { zone },
          "Only the local zone is searched for VMs; grant compute.zones.list to search the region",
        );
      }
      return { value: { names: listed ?? [zone], complete: false }, validForMs: 60_000, usableForMs: Infinity };
    }
  });
  const network = new Expiring(runtime.clock, async () => ({
    value: await locateNetwork(config, project, projectIds, NEVER_ABORTED),
    validForMs: Infinity,
  }));
  return { config, compute, project, zone, region, projectIds, zones, network };
}

async function listZones(compute: Compute, project: string, localZone: string): Promise<string[]> {
  const path = projectPath(project, "zones");
  const filter = `region eq .*/regions/${escapeRegExp(regionOf(localZone))}`;
  const zones = await compute.list<{ name: string }>(path, { filter, fields: "name" }, NEVER_ABORTED);
  const names = zones.map((zone) => zone.name);
  if (names.includes(localZone)) return names;
  throw new ComputeError(
    "invalid",
    `Compute API, ${path}: zone ${localZone} is not listed. Check local-zone in gce.conf`,
  );
}
