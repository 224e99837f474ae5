import { type IpRange, overlaps } from "../../runtime/ip-range.ts";
import type { VmRef } from "../../gce/names.ts";
import { NEW_POD_CIDR_ADVICE } from "../../kube/advice.ts";
import { grouped } from "../../runtime/collections.ts";
import { familyRouteName, routeName } from "./names.ts";
import { type Attachment, leadsTo, type NextHop, nextHopFor } from "./next-hop.ts";
import { overlapTest } from "./overlap.ts";
import { type RouteEvidence, judgeUnused, type UnusedRoute } from "./unused.ts";

/** A route with this cluster's name and description, in its network. */
export interface Route {
  readonly name: string;
  readonly destination: IpRange;
  readonly nextHop: NextHop;
  /** Undefined until a list has shown the route. */
  readonly createdAtEpochMs?: number | undefined;
}

export interface RoutedNode {
  readonly name: string;
  readonly uid: string;
  readonly createdAtEpochMs: number;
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
  | { readonly kind: "delete"; readonly route: Route; readonly why: string }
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
  /** The routes that serve no Node, except those that are plainly another cluster's. */
  readonly unused: readonly UnusedRoute[];
  /** The `owners` for the next plan's evidence. */
  readonly owners: ReadonlyMap<string, string>;
}

const ROUTED: NodeRouting = { state: "routed" };
const PENDING: NodeRouting = { state: "pending" };
const UNKNOWN: NodeRouting = { state: "unknown" };

export function planRoutes(
  nodes: readonly RoutedNode[],
  routes: readonly Route[],
  policy: RoutePolicy,
  evidence: RouteEvidence,
): RoutePlan {
  const claimants = grouped(
    nodes.flatMap((node) => node.podCidrs.map(({ text }): [string, RoutedNode] => [text, node])),
  );
  const byDestination = grouped(routes.map((route): [string, Route] => [route.destination.text, route]));
  const owners = new Map<string, string>();
  const unclaimed: Route[] = [];
  for (const route of routes) {
    const node = claimants.get(route.destination.text)?.find((each) => mayServe(each, route.nextHop));
    const served = node?.vm && leadsTo(route.nextHop, node.vm, node.attachment) === "yes";
    const owner = served ? node.uid : evidence.owners.get(route.name);
    if (owner !== undefined) owners.set(route.name, owner);
    if (node === undefined) unclaimed.push(route);
  }
  const unused = judgeUnused(unclaimed, nodes, routes, policy, evidence);
  for (const { route, owner } of unused) if (owner !== undefined) owners.set(route.name, owner);
  const stale = unused.filter(({ fate }) => fate === "delete");
  const contested = unused.filter(({ fate }) => fate === "cameBack");
  const staleNames = new Set(stale.map(({ route }) => route.name));
  const isUnderStale = overlapTest(stale.map(({ route }) => route.destination));
  const takenNames = new Set(routes.map(({ name }) => name));
  const actions = stale.map(({ route, why }): RouteAction => ({ kind: "delete", route, why }));

  function routingOf(node: RoutedNode, vm: VmRef, destination: IpRange, first: boolean): NodeRouting {
    const existing = byDestination.get(destination.text) ?? [];
    const verdicts = existing.map((route) => leadsTo(route.nextHop, vm, node.attachment));
    if (verdicts.includes("yes")) return ROUTED;
    if (verdicts.includes("unknown")) return UNKNOWN;
    const rival = claimants.get(destination.text)?.find((other) => other !== node);
    if (rival) {
      return {
        state: "blocked",
        why: `Node ${rival.name} has the pod CIDR ${destination.text} too. Choose one of the two, ${NEW_POD_CIDR_ADVICE}.`,
      };
    }
    if (node.attachment.kind === "unread") return UNKNOWN;
    const nextHop = nextHopFor(vm, node.attachment, destination.family);
    if ("problem" in nextHop) return { state: "blocked", why: nextHop.problem };
    const contest = contested.find(({ route }) => overlaps(route.destination, destination));
    if (contest) return { state: "blocked", why: contest.why };
    const foreign = existing.find(({ name }) => !staleNames.has(name));
    if (foreign) {
      return {
        state: "blocked",
        why: `Route ${foreign.name} sends ${destination.text} elsewhere, and is outside --cluster-cidr. Delete it by hand.`,
      };
    }
    if (isUnderStale(destination)) return PENDING;

    // Upstream uses `routeName` for both IP families, so a route of either family may have taken that name.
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
  return { actions, nodes: routings, unused, owners };
}

/** A route is kept for as long as it may be serving the Node. */
function mayServe({ vm, attachment }: RoutedNode, nextHop: NextHop): boolean {
  return vm === undefined || leadsTo(nextHop, vm, attachment) !== "no";
}
