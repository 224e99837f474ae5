import type { NodeCache } from "../../kube/nodes.ts";
import type { HopReader } from "./hop-reader.ts";
import { compactUid } from "./names.ts";
import type { Route, RoutePlan } from "./plan.ts";
import { type RouteEvidence, type HopState, identityOf } from "./unused.ts";

/** Twice the routes of the largest cluster that Kubernetes supports. */
const MAX_REMEMBERED = 20_000;

/** Gathers the evidence about unused routes. It is lost with the process. */
export class RouteHistory implements RouteEvidence {
  owners: ReadonlyMap<string, string> = new Map();
  readonly deletedNodes = new Set<string>();
  readonly deletedRoutes = new Set<string>();
  readonly hops = new Map<string, HopState>();

  constructor(nodes: NodeCache) {
    nodes.changes.add((current, previous) => {
      if (current && !previous) this.deletedNodes.delete(compactUid(current.uid));
      // The cache lists only while its watch is down. A Node that a list lacks may have been lost in a restore of etcd.
      if (previous && !current && nodes.health.state === "current") {
        remember(this.deletedNodes, compactUid(previous.uid));
      }
    });
  }

  notePlan({ owners, unused }: RoutePlan): void {
    this.owners = owners;
    const wanted = new Set(unused.filter(({ dependsOnHop }) => dependsOnHop).map(({ route }) => route.name));
    for (const name of this.hops.keys()) if (!wanted.has(name)) this.hops.delete(name);
  }

  /** Looks up the VM at the route's next hop. If that throws, the VM counts as unknown, which keeps the route. */
  async readHop({ name, nextHop }: Route, reader: HopReader, signal: AbortSignal): Promise<void> {
    try {
      this.hops.set(name, await reader.read(nextHop, signal));
    } catch (error) {
      this.hops.set(name, "unknown");
      throw error;
    }
  }

  noteDeletion(route: Route): void {
    remember(this.deletedRoutes, identityOf(route));
  }

  /** A route that we make again has not come back. */
  noteCreation(route: Route): void {
    this.deletedRoutes.delete(identityOf(route));
  }
}

function remember(keys: Set<string>, key: string): void {
  keys.add(key);
  const [oldest] = keys;
  if (keys.size > MAX_REMEMBERED && oldest !== undefined) keys.delete(oldest);
}
