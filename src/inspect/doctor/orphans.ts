import type { Settings } from "../../config/settings.ts";
import { ClusterId } from "../../controllers/load-balancers/cluster-id.ts";
import { clusterIdDescribedBy } from "../../controllers/load-balancers/endpoints/names.ts";
import {
  allPaths,
  clusterIdIn,
  isHold,
  loadBalancerName,
  NAME_FILTER,
  pathsOf,
  type Place,
  serviceDescribedBy,
} from "../../controllers/load-balancers/names.ts";
import { Observer } from "../../controllers/load-balancers/observer.ts";
import type { MemberList } from "../../controllers/load-balancers/resources.ts";
import { createServiceCache, needsTeardown } from "../../controllers/load-balancers/services.ts";
import type { Connection } from "../../fleet/connect.ts";
import type { Cloud } from "../../gce/cloud.ts";
import { ignoring } from "../../gce/errors.ts";
import { lastSegment, projectPath } from "../../gce/names.ts";
import { Inspection } from "../inspection.ts";
import { grouped } from "../../runtime/collections.ts";

interface Listed {
  readonly name: string;
  readonly description?: string;
  readonly IPAddress?: string;
  readonly backendService?: string;
  readonly healthChecks?: readonly string[];
  readonly backends?: readonly { readonly group?: string }[];
}

/** By path, each before those that it refers to. */
export type Listing = ReadonlyMap<string, Listed>;

export interface Orphan {
  /** Undefined for the resources that load balancers share. */
  readonly name: string | undefined;
  /** `NAMESPACE/NAME`, as a description recalls it. */
  readonly service?: string | undefined;
  readonly ip?: string | undefined;
  /** In an order in which they can be deleted. */
  readonly paths: readonly string[];
}

/** The resources of any cluster that are named as a load balancer's are. */
export async function listResources(cloud: Cloud, signal: AbortSignal): Promise<Listing> {
  const { compute, project, region, config } = cloud;
  const [network, zones] = await Promise.all([cloud.network.get(signal), cloud.zones.get(signal)]);
  const regional = (collection: string): string => projectPath(project, "regions", region, collection);
  const collections: (readonly [path: string, fields: string])[] = [
    [regional("forwardingRules"), "name,description,IPAddress,backendService"],
    [regional("addresses"), "name,description"],
    [regional("targetPools"), "name,description,healthChecks"],
    [regional("backendServices"), "name,description,healthChecks,backends"],
    [projectPath(project, "global", "httpHealthChecks"), "name"],
    [projectPath(project, "global", "healthChecks"), "name"],
    ...zones.names.map((zone) => [projectPath(project, "zones", zone, "instanceGroups"), "name"] as const),
  ];
  const ofEndpoints = [
    regional("healthChecks"),
    ...zones.names.map((zone) => projectPath(project, "zones", zone, "networkEndpointGroups")),
  ];
  collections.push(...ofEndpoints.map((path) => [path, "name,description"] as const));
  if (config.firewallRulesManagement !== "Disabled") {
    collections.push([projectPath(network.project, "global", "firewalls"), "name,description"]);
  }
  const lists = collections.map(async ([path, fields]) => {
    const listing = compute.list<Listed>(path, { filter: NAME_FILTER, fields }, signal);
    // A role that may not list these has made none of them.
    const items = (await (ofEndpoints.includes(path) ? listing.catch(ignoring("denied")) : listing)) ?? [];
    const ours = path.endsWith("/addresses") ? items.filter(isHold) : items;
    return ours.map((item) => [`${path}/${item.name}`, item] as const);
  });
  return new Map((await Promise.all(lists)).flat());
}

/** The Services are listed after the resources, or a new Service's resources would pass for orphans. */
export async function findOrphans(
  listing: Listing,
  settings: Settings,
  connection: Connection,
  signal: AbortSignal,
): Promise<Orphan[]> {
  const { cloud, client, runtime } = connection;
  const cache = createServiceCache(client, runtime);
  const inspection = new Inspection({ ...settings, controllers: new Set() }, connection);
  await Promise.all([cache.list(signal), inspection.once(signal)]);
  const services = [...cache.values()];
  const clusterId = new ClusterId(client, cloud, cache, runtime.log);
  const observer = new Observer(
    { fleet: inspection.fleet, services: cache, client, flags: settings.flags, runtime },
    (each) => clusterId.find(each),
  );
  const place = await observer.place.get(signal);
  const shared = sharedPathsOf(place);
  const live = new Set(services.map(({ uid }) => loadBalancerName(uid)));

  /** A name alone proves nothing: the clusters of a project all name their load balancers alike. */
  async function isOurs(found: readonly Listed[], pool: string): Promise<boolean> {
    const ids = found.flatMap(linksOf).flatMap((link) => clusterIdIn(link) ?? []);
    if (ids.length > 0) return ids.every((id) => id === place.clusterId);
    if (!listing.has(pool)) return false;
    await observer.store.get(pool, "foreground", signal);
    const members = [...(observer.store.peek<MemberList>(pool)?.members ?? [])];
    observer.store.forget(pool);
    return members.length > 0 && members.every((member) => observer.backends.members.has(member));
  }

  /** Each resource of the endpoints design has its cluster's ID in its description. */
  const isOurEndpoints = (path: string): boolean =>
    /-ep[-46][^/]*$|\/regions\/[^/]+\/healthChecks\//.test(path) &&
    place.clusterId !== "" &&
    clusterIdDescribedBy(listing.get(path)?.description) === place.clusterId;

  const byName = grouped([...listing.keys()].map((path) => [/a[0-9a-f]{31}/.exec(lastSegment(path))?.[0], path]));
  const own = [...byName].map(async ([name, candidates]): Promise<Orphan[]> => {
    if (name === undefined || live.has(name)) return [];
    // A load balancer's name holds as much of the UID as its paths need.
    const possible = pathsOf(place, name.slice(1));
    const classic = candidates.filter((path) => allPaths(possible).includes(path) && !shared.has(path));
    const listed = (paths: readonly string[]): Listed[] => paths.flatMap((path) => listing.get(path) ?? []);
    if (!candidates.some(isOurEndpoints) && !(await isOurs(listed(classic), possible.pool))) return [];
    const paths = candidates.filter((path) => classic.includes(path) || isOurEndpoints(path));
    const found = listed(paths);
    const service = found.map(({ description }) => serviceDescribedBy(description)).find(Boolean);
    return [{ name, service, ip: found[0]?.IPAddress, paths }];
  });
  const inUse = services.some((service) => service.settings.type === "LoadBalancer" || needsTeardown(service));
  const unused = inUse
    ? []
    : [...listing.keys()].filter(
        (path) => shared.has(path) || (lastSegment(path).startsWith("k8s-") && isOurEndpoints(path)),
      );
  return [...(await Promise.all(own)).flat(), ...(unused.length > 0 ? [{ name: undefined, paths: unused }] : [])];
}

/** Without an ID, their names could be any cluster's. */
function sharedPathsOf(place: Place): Set<string> {
  if (place.clusterId === "") return new Set();
  const { sharedBackendServices, checks, groups } = pathsOf(place, "");
  const checkPaths = Object.values(checks).flatMap(({ shared }) => [shared.check, shared.firewall]);
  return new Set([...sharedBackendServices, ...checkPaths, ...groups.values()]);
}

function linksOf({ backendService = "", healthChecks = [], backends = [] }: Listed): string[] {
  return [backendService, ...healthChecks, ...backends.map(({ group = "" }) => group)];
}
