import { contains, type IpRange, overlaps } from "../../config/ip-range.ts";
import type { VmRef } from "../../gce/names.ts";
import { grouped } from "../../runtime/collections.ts";
import { familyRouteName, routeName } from "./names.ts";
import { type Attachment, leadsTo, type NextHop, nextHopFor } from "./next-hop.ts";

/** A route with this cluster's name and description, in its network. */
export interface Route {
  readonly name: string;
  readonly destination: IpRange;
  readonly nextHop: NextHop;
}

export interface RoutedNode {
  readonly name: string;
  readonly uid: string;
  readonly podCidrs: readonly IpRange[];
  /** Undefined for a Node that is not ours, or not yet. Its routes are neither made nor removed. */
  readonly vm: VmRef | undefined;
  readonly attachment: Attachment;
}

export interface RoutePolicy {
  readonly clusterName: string;
  readonly clusterCidrs: readonly IpRange[];
}

export type RouteAction =
  | { readonly kind: "delete"; readonly route: Route }
  | { readonly kind: "create"; readonly route: Route; readonly node: RoutedNode };

/**
 * "pending" has a route to create, now or after a deletion. "unknown" waits for its VM to be read.
 * "blocked" clears only when someone changes a Node, a VM or a route.
 */
export type NodeRouting =
  { readonly state: "routed" | "pending" | "unknown" } | { readonly state: "blocked"; readonly why: string };

export interface RoutePlan {
  /** Safe to run all at once: a creation appears only when nothing is in its way. */
  readonly actions: readonly RouteAction[];
  /** By UID, for each Node that is ours and has a pod CIDR. */
  readonly nodes: ReadonlyMap<string, NodeRouting>;
}

const ROUTED: NodeRouting = { state: "routed" };
const PENDING: NodeRouting = { state: "pending" };
const UNKNOWN: NodeRouting = { state: "unknown" };

export function planRoutes(nodes: readonly RoutedNode[], routes: readonly Route[], policy: RoutePolicy): RoutePlan {
  const claimants = grouped(
    nodes.flatMap((node) => node.podCidrs.map(({ text }): [string, RoutedNode] => [text, node])),
  );
  const byDestination = grouped(routes.map((route): [string, Route] => [route.destination.text, route]));
  const stale = routes.filter(
    ({ destination, nextHop }) =>
      // Another cluster of the same name may share the network, but not our range.
      policy.clusterCidrs.some((cluster) => contains(cluster, destination)) &&
      !claimants.get(destination.text)?.some((node) => mayServe(node, nextHop)),
  );
  const staleNames = new Set(stale.map(({ name }) => name));
  const isUnderStale = overlapTest(stale.map(({ destination }) => destination));
  const takenNames = new Set(routes.map(({ name }) => name));
  const actions = stale.map((route): RouteAction => ({ kind: "delete", route }));

  function routingOf(node: RoutedNode, vm: VmRef, destination: IpRange, first: boolean): NodeRouting {
    const existing = byDestination.get(destination.text) ?? [];
    const verdicts = existing.map((route) => leadsTo(route.nextHop, vm, node.attachment));
    if (verdicts.includes("yes")) return ROUTED;
    if (verdicts.includes("unknown")) return UNKNOWN;
    const rival = claimants.get(destination.text)?.find((other) => other !== node);
    if (rival) {
      return {
        state: "blocked",
        why: `Node ${rival.name} has the pod CIDR ${destination.text} too. Delete one of them and restart its kubelet.`,
      };
    }
    if (node.attachment.kind === "unread") return UNKNOWN;
    const nextHop = nextHopFor(vm, node.attachment, destination.family);
    if ("problem" in nextHop) return { state: "blocked", why: nextHop.problem };
    const foreign = existing.find(({ name }) => !staleNames.has(name));
    if (foreign) {
      return {
        state: "blocked",
        why: `Route ${foreign.name} sends ${destination.text} elsewhere, and is outside --cluster-cidr. Delete it by hand.`,
      };
    }
    if (isUnderStale(destination)) return PENDING;

    // Upstream gives both families the first name, so it may hold either.
    const names = [
      ...(first ? [routeName(policy.clusterName, node.uid)] : []),
      familyRouteName(policy.clusterName, node.uid, destination.family),
    ];
    const name = names.find((candidate) => !takenNames.has(candidate) || staleNames.has(candidate));
    if (name === undefined) {
      return { state: "blocked", why: `Route ${names.at(-1)} exists for another range. Delete it by hand.` };
    }
    if (!staleNames.has(name)) actions.push({ kind: "create", route: { name, destination, nextHop }, node });
    return PENDING;
  }

  const routings = new Map<string, NodeRouting>();
  for (const node of nodes) {
    const { vm, podCidrs } = node;
    if (vm === undefined || podCidrs.length === 0) continue;
    const each = podCidrs.map((destination, index) => routingOf(node, vm, destination, index === 0));
    routings.set(
      node.uid,
      each.find(({ state }) => state === "blocked") ?? each.find((routing) => routing !== ROUTED) ?? ROUTED,
    );
  }
  return { actions, nodes: routings };
}

/** A route is kept for as long as it may be serving the Node. */
function mayServe({ vm, attachment }: RoutedNode, nextHop: NextHop): boolean {
  return vm === undefined || leadsTo(nextHop, vm, attachment) !== "no";
}

/** Ranges of one size overlap only when equal, which spares a mass replacement from comparing all pairs. */
function overlapTest(ranges: readonly IpRange[]): (range: IpRange) => boolean {
  const texts = new Set(ranges.map(({ text }) => text));
  const bySize = [...grouped(ranges.map((range): [number, IpRange] => [range.prefixLength, range]))];
  return (range) =>
    texts.has(range.text) ||
    bySize.some(([size, group]) => size !== range.prefixLength && group.some((other) => overlaps(other, range)));
}
