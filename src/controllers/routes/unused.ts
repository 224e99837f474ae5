import { contains } from "../../runtime/ip-range.ts";
import { grouped } from "../../runtime/collections.ts";
import { compactUid, isFamilyRouteName, uidInRouteName } from "./names.ts";
import { describeHop, leadsTo } from "./next-hop.ts";
import { overlapTest } from "./overlap.ts";
import type { Route, RoutedNode, RoutePolicy } from "./plan.ts";

const UNPROVEN = "it may be another cluster's";

/** What a lookup found at a route's next hop. "running" covers every status but the stopped ones. */
export type HopState = "running" | "stopped" | "gone" | "unknown";

/** What this process has seen, beyond the present Nodes and routes. */
export interface RouteEvidence {
  /** By route name, the UID of the Node that a route of this cluster last served, or else was made for. */
  readonly owners: ReadonlyMap<string, string>;
  /** The compact UIDs of the Nodes whose deletion the watch reported. */
  readonly deletedNodes: ReadonlySet<string>;
  /** The identities of the routes that we deleted. */
  readonly deletedRoutes: ReadonlySet<string>;
  /** By route name. */
  readonly hops: ReadonlyMap<string, HopState>;
}

export interface UnusedRoute {
  readonly route: Route;
  /** Undefined when the route may be this cluster's, but nothing proves it. */
  readonly owner: string | undefined;
  /** "unread" waits for the first lookup of the next hop. */
  readonly fate: "delete" | "unread" | "keep" | "cameBack";
  readonly why: string;
  /** Whether a change at the next hop can change its fate. */
  readonly dependsOnHop: boolean;
}

export function identityOf({ name, destination, nextHop }: Route): string {
  return `${name} ${destination.text} ${describeHop(nextHop)}`;
}

/**
 * Decides about the routes that serve no Node. That alone is no reason to delete one: the list of Nodes may be
 * empty or old, as after a restore of etcd, while Pods still run behind the route.
 */
export function judgeUnused(
  unclaimed: readonly Route[],
  nodes: readonly RoutedNode[],
  routes: readonly Route[],
  { clusterName, clusterCidrs }: RoutePolicy,
  evidence: RouteEvidence,
): UnusedRoute[] {
  if (unclaimed.length === 0) return [];
  const uidOf = ({ name }: Route): string => uidInRouteName(clusterName, name);
  const byUid = grouped(routes.map((route): [string, Route] => [uidOf(route), route]));
  const managed = nodes.filter(({ vm, podCidrs }) => vm !== undefined && podCidrs.length > 0);
  const managedUids = new Set(managed.map(({ uid }) => compactUid(uid)));
  const byHop = grouped(managed.flatMap((node) => hopKeysOf(node).map((key): [string, RoutedNode] => [key, node])));
  // A Node whose VM is missing or unread cannot get a route, so no other route is deleted to make way for it.
  const isNeeded = overlapTest(
    managed.flatMap(({ attachment, podCidrs }) => (attachment.kind === "inside" ? podCidrs : [])),
  );
  const firstFamilies = new Set(managed.map(({ podCidrs }) => podCidrs[0]?.family));
  const isInside = ({ destination }: Route): boolean => clusterCidrs.some((cidr) => contains(cidr, destination));
  const hasClusterCidr = ({ destination }: Route): boolean =>
    clusterCidrs.some(({ family }) => family === destination.family);

  /** Another cluster of the same name may share the network, but neither our range nor our Nodes' UIDs. */
  function ownerOf(route: Route): string | undefined {
    const uid = uidOf(route);
    const ours = managedUids.has(uid) || evidence.deletedNodes.has(uid) || byUid.get(uid)?.some(isInside);
    return evidence.owners.get(route.name) ?? (ours ? uid : undefined);
  }

  /** Whether it may be all that is left of a dual-stack Node of ours, in the family that --cluster-cidr omits. */
  function mayBeLeftOver(route: Route): boolean {
    if (byUid.get(uidOf(route))?.some(hasClusterCidr)) return false;
    return isFamilyRouteName(route.name) || firstFamilies.has(route.destination.family);
  }

  /**
   * A VM has only one Node, so a Node that is newer than the route shows that the route's own Node was deleted.
   * An older Node shows nothing, as it may have come back from a backup of etcd.
   */
  function hasLaterNode({ nextHop, createdAtEpochMs = Infinity }: Route): boolean {
    return (byHop.get("ip" in nextHop ? nextHop.ip : nextHop.name) ?? []).some(
      (node) =>
        node.vm && leadsTo(nextHop, node.vm, node.attachment) === "yes" && node.createdAtEpochMs > createdAtEpochMs,
    );
  }

  function reasonToDelete(route: Route, owner: string | undefined): string | undefined {
    const uid = compactUid(owner ?? "");
    if (evidence.deletedNodes.has(uid)) return "its Node was deleted";
    if (managedUids.has(uid)) return "it does not fit its Node";
    if (isNeeded(route.destination)) return "a Node needs its range";
    return hasLaterNode(route) ? "its VM has a newer Node" : undefined;
  }

  return unclaimed.flatMap((route): UnusedRoute | [] => {
    const owner = ownerOf(route);
    if (owner === undefined && !mayBeLeftOver(route)) return [];
    if (evidence.deletedRoutes.has(identityOf(route))) {
      const why = `Route ${route.name} for ${route.destination.text} came back after it was deleted, so it is another cluster's and is kept. Give each cluster its own --cluster-name and --cluster-cidr, then delete the route by hand.`;
      return { route, owner, fate: "cameBack", why, dependsOnHop: false };
    }
    const why = reasonToDelete(route, owner);
    if (why !== undefined) return { route, owner, fate: "delete", why, dependsOnHop: false };
    return {
      route,
      owner,
      ...fateByHop(route, evidence.hops.get(route.name), owner !== undefined),
      dependsOnHop: true,
    };
  });
}

function fateByHop(route: Route, hop: HopState | undefined, proven: boolean): Pick<UnusedRoute, "fate" | "why"> {
  if (hop === undefined) return { fate: "unread", why: "its next hop has not been looked up" };
  // A route to a VM that does not exist serves no cluster. An address may be in use in a project that we do not see.
  const dead = proven ? hop === "gone" || hop === "stopped" : hop === "gone" && !("ip" in route.nextHop);
  if (dead) return { fate: "delete", why: `it has no Node, and its VM is ${hop}` };
  const because = { running: "its VM runs", unknown: "its VM may be running", stopped: UNPROVEN, gone: UNPROVEN }[hop];
  return {
    fate: "keep",
    why: `Route ${route.name} has no Node, but is kept because ${because}. If no Pod uses ${route.destination.text}, delete it by hand.`,
  };
}

function hopKeysOf({ vm, attachment }: RoutedNode): string[] {
  const ips = attachment.kind === "inside" ? Object.values(attachment.ips) : [];
  return [vm?.name, ...ips].flatMap((key) => key ?? []);
}
