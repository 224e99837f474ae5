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
import { createTokenSource } from "./tokens.ts";
import { type CallLimits, ComputeTransport } from "./transport.ts";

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

export function createCompute(config: GceConfig, limits: CallLimits, runtime: Runtime): Compute {
  const tokens = createTokenSource(config, runtime);
  return new Compute(new ComputeTransport(config.apiEndpoint, tokens, limits, runtime), runtime.clock);
}

/** Fills in what gce.conf leaves out. It calls Compute only to look up a project number. */
export async function locateCloud(
  config: GceConfig,
  compute: Compute,
  runtime: Runtime,
  signal: AbortSignal,
): Promise<Cloud> {
  const [configured, zone] = await Promise.all([
    config.projectId ?? readMetadataText("project/project-id", signal),
    config.localZone ?? readMetadataText("instance/zone", signal).then(lastSegment),
  ]).catch((error: unknown) => {
    signal.throwIfAborted();
    throw new MetadataError(
      `${messageOf(error)}. Off GCE, pass --cloud-config with project-id, local-zone and token-url = nil`,
    );
  });
  const projectIds = new ProjectIds(compute, runtime.log);
  const project = await projectIds.resolve(configured, signal);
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
