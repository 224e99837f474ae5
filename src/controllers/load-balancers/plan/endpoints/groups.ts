import { crc32 } from "node:zlib";
import { lastSegment, linkOf, parseResourcePath, pathOfUrl, projectPath } from "../../../../gce/names.ts";
import { getOrInsert, grouped } from "../../../../runtime/collections.ts";
import { type Backends, type Site, sitesOf } from "../../backends.ts";
import { MAX_INTERNAL_BACKENDS } from "../../design.ts";
import { describeWithCluster } from "../../names.ts";
import type { Owner } from "../../endpoints/names.ts";
import { type BackendService, type MemberList, sameLink, zoneOfMember } from "../../resources.ts";
import type { Scheme } from "../../scheme.ts";
import { memberSteps } from "../members.ts";
import { type EndpointsSituation, serviceName, type Step } from "../steps.ts";

/** Well under an internal load balancer's 250, which leaves room for members that join before others have drained. */
const SUBSET_SIZE = 200;
const MAX_LOCAL_MEMBERS: Readonly<Record<Scheme, number>> = { internal: MAX_INTERNAL_BACKENDS, external: 3000 };
const MAX_GROUPS = 50;

export interface EndpointGroupsPlan {
  readonly steps: readonly Step[];
  /** The paths of the groups that are to be backends. */
  readonly wanted: readonly string[];
  /** The path of the group of each VM that is to be a member. */
  readonly members: ReadonlyMap<string, string>;
  /** How many Nodes that may have one of a Local Service's Pods are beyond Compute's limits. */
  readonly leftOut: number;
}

interface Layout {
  readonly sites: readonly Site[];
  readonly siteOf: ReadonlyMap<string, Site>;
  /** The VMs of each zone, in the order in which a subset takes them. */
  readonly byZone: ReadonlyMap<string, readonly string[]>;
}

// Every Service's pass needs the layout, and it changes only with the backends.
const layouts = new WeakMap<Backends, Layout>();

/**
 * Each site has a group even while it has no member, so that a Pod that moves there costs only one call. A Local
 * Service's groups hold the Nodes that have its Pods. The shared groups hold a subset that is spread over the zones.
 */
export function planEndpointGroups(situation: EndpointsSituation, scheme: Scheme, owner: Owner): EndpointGroupsPlan {
  const { backends, endpoints, existing, refusalOf } = situation;
  const layout = getOrInsert(layouts, backends, () => layoutOf(backends));
  const inherited = inheritedSites(situation, scheme, owner, layout);
  const pathOfSite = new Map(
    [...layout.sites, ...inherited].map((site) => [site, endpoints.paths.group(owner, scheme, site.zone, site.subnet)]),
  );
  const pathOf = (member: string): string => pathOfSite.get(layout.siteOf.get(member) as Site) ?? "";
  const membersIn = (path: string): ReadonlySet<string> => existing<MemberList>(path)?.members ?? new Set();
  const isPresent = (member: string): boolean => membersIn(pathOf(member)).has(member);
  const isUsable = (member: string): boolean => refusalOf(pathOf(member), member)?.due !== false;

  const podNodes = owner === "own" ? endpoints.podNodes : undefined;
  const withPods = podNodes && [...podNodes].flatMap((node) => backends.byNode.get(node) ?? []).sort();
  const candidates = withPods
    ? grouped(withPods.filter((member) => layout.siteOf.has(member)).map((member) => [zoneOfMember(member), member]))
    : layout.byZone;
  const chosen = subsetOf(candidates, withPods ? MAX_LOCAL_MEMBERS[scheme] : SUBSET_SIZE, isPresent, isUsable);
  const kept = inherited.flatMap((site) => site.members.map((member) => [pathOfSite.get(site), member] as const));
  const byPath = grouped([
    ...chosen.map((member) => [pathOf(member), member] as const),
    ...kept.slice(0, MAX_LOCAL_MEMBERS[scheme] - chosen.length),
  ]);

  const present = endpoints.groups.filter((path) => {
    const kind = endpoints.paths.kindOfGroup(path);
    return kind?.owner === owner && kind.scheme === scheme;
  });
  // A group that is taken out of a backend service does not drain, so it stays until it is empty.
  const occupied = present.filter(
    (path) => membersIn(path).size > 0 || endpoints.isDraining(path) || backends.members.size === 0,
  );
  const wanted = [...new Set([...pathOfSite.values(), ...occupied])];
  const siteOfPath = new Map([...pathOfSite].map(([site, path]) => [path, site]));
  const creations = [...siteOfPath].flatMap(([path, site]) =>
    existing(path) ? [] : creation(situation, path, site, owner),
  );
  const changes = wanted.flatMap((path) => {
    const { additions, removals } = memberSteps(situation, path, membersIn(path), new Set(byPath.get(path)), "build");
    // With nothing to take their place, the last members stay. Their health checks say whether they can serve.
    return [...additions, ...(chosen.length > 0 ? removals.map((step): Step => ({ ...step, stage: "drain" })) : [])];
  });
  return {
    steps: [...creations, ...changes].map((step) => ({ ...step, shared: owner === "shared" })),
    wanted,
    members: new Map(chosen.map((member) => [member, pathOf(member)])),
    leftOut: owner === "own" ? (withPods ?? [...backends.members.keys()]).filter(isUsable).length - chosen.length : 0,
  };
}

/**
 * A change of the traffic policy or the scheme replaces all of a Service's groups. A VM that is left alone is in no
 * layout, so that would cut it off, although it may have the only Pod. Those that serve now are therefore taken along.
 */
function inheritedSites(situation: EndpointsSituation, scheme: Scheme, owner: Owner, layout: Layout): Site[] {
  const { spec, backends, endpoints, existing } = situation;
  const { paths, podNodes } = endpoints;
  const isInherited = (member: string): boolean => {
    const node = backends.leftAlone.get(lastSegment(member));
    // If no Node qualifies, the last members stay, whatever has become of their Nodes.
    if (node === undefined) return backends.members.size === 0;
    return owner === "shared" || (podNodes?.has(node) ?? true);
  };
  // A scheme that the Service is leaving takes nothing from its successor.
  const sources = scheme === spec.scheme ? Object.values(paths.backendServices) : [paths.backendServices[scheme]];
  const attached = sources.flatMap((path) => existing<BackendService>(path)?.backends ?? []);
  return attached.flatMap(({ group }): Site[] => {
    const link = pathOfUrl(group ?? "");
    const former = paths.kindOfGroup(link);
    if (former === undefined || (former.owner === owner && former.scheme === scheme)) return [];
    const { zone = "" } = parseResourcePath(link);
    const pathIn = (subnet: string): string => paths.group(former.owner, former.scheme, zone, subnet);
    // A group's name holds only a hash of its subnetwork, so that is found by trying all that are known.
    const subnets = [...layout.sites.map((site) => site.subnet), ...endpoints.groupSubnets];
    const subnet = subnets.find((each) => sameLink(group, pathIn(each)));
    if (subnet === undefined) return [];
    const members = [...(existing<MemberList>(pathIn(subnet))?.members ?? [])].filter(isInherited);
    return members.length > 0 ? [{ zone, subnet, members }] : [];
  });
}

function creation(situation: EndpointsSituation, path: string, { subnet }: Site, owner: Owner): Step {
  const { network, region, clusterId } = situation.place;
  const body = {
    description: describeWithCluster(owner === "own" ? serviceName(situation) : undefined, clusterId),
    networkEndpointType: "GCE_VM_IP",
    network: linkOf(network.path),
    subnetwork: linkOf(projectPath(network.project, "regions", region, "subnetworks", subnet)),
  };
  return { kind: "create", stage: "prepare", path, body, why: "it is missing" };
}

/** At most `size` of the VMs, with even shares for the zones. Those that are members already stay. */
function subsetOf(
  byZone: ReadonlyMap<string, readonly string[]>,
  size: number,
  isPresent: (member: string) => boolean,
  isUsable: (member: string) => boolean,
): string[] {
  // A zone that has fewer VMs than its share leaves the rest to the larger zones. These all get the same number,
  // or a Node that joined one of them could move the remainder to another.
  const counts = [...byZone.values()].map(({ length }) => length).sort((a, b) => a - b);
  let [room, share] = [size, Infinity];
  for (const [index, count] of counts.entries()) {
    const even = Math.floor(room / (counts.length - index));
    if (count > even) share = Math.min(share, even);
    room -= Math.min(count, share);
  }
  return [...byZone.values()].flatMap((members) => {
    const staying = members.filter(isPresent).slice(0, share);
    const joining = staying.length < share ? members.filter((member) => !isPresent(member) && isUsable(member)) : [];
    return [...staying, ...joining.slice(0, share - staying.length)];
  });
}

/** Dual-stack VMs come first, since only they serve IPv6. The rest follow a hash, which mixes the instance groups. */
function layoutOf({ subnets, dualStack }: Backends): Layout {
  const sites = sitesOf({ subnets }).slice(0, MAX_GROUPS);
  const siteOf = new Map(sites.flatMap((site) => site.members.map((member) => [member, site] as const)));
  const ranked = [...siteOf.keys()]
    .map((member) => ({ member, rank: crc32(member) + (dualStack.has(member) ? 0 : 2 ** 32) }))
    .sort((a, b) => a.rank - b.rank);
  return { sites, siteOf, byZone: grouped(ranked.map(({ member }) => [zoneOfMember(member), member])) };
}
