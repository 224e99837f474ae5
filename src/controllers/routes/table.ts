import type { protos } from "@google-cloud/compute";
import { canonicalIp } from "../../runtime/cidr.ts";
import { parseRange } from "../../runtime/ip-range.ts";
import type { Cloud } from "../../gce/cloud.ts";
import { ComputeError, isComputeError } from "../../gce/errors.ts";
import { lastSegment, parseResourcePath, projectPath, vmPath } from "../../gce/names.ts";
import type { Network } from "../../gce/network.ts";
import type { Priority } from "../../runtime/wait-line.ts";
import { isRouteNameOf, ROUTE_DESCRIPTION, routePrefix } from "./names.ts";
import type { NextHop } from "./next-hop.ts";
import type { Route } from "./plan.ts";

type ApiRoute = protos.google.cloud.compute.v1.IRoute;

const FIELDS = "name,creationTimestamp,description,network,destRange,nextHopInstance,nextHopIp,tags";
const PRIORITY = 1000;

/** This cluster's routes: the last list, with our own writes since. */
export class RouteTable {
  /** The network that the routes are in. It is known whenever they are. */
  network: Network | undefined;
  private routes: Map<string, Route> | undefined;
  /** The routes that we have written since the current list began. That list may show them as they were before. */
  private written = new Set<string>();

  constructor(
    private readonly cloud: Cloud,
    private readonly clusterName: string,
  ) {}

  /** Undefined until a list has succeeded. */
  get known(): Route[] | undefined {
    return this.routes && [...this.routes.values()];
  }

  async refresh(priority: Priority, signal: AbortSignal): Promise<void> {
    const network = await this.cloud.network.get(signal);
    this.network = network;
    this.written = new Set();
    // The network is compared here, since the host in its URL differs between replies.
    const options = { filter: `name eq ${routePrefix(this.clusterName)}.*`, fields: FIELDS, priority };
    const listed = await this.cloud.compute.list<ApiRoute>(pathOf(network), options, signal);
    const routes = [
      ...listed.flatMap((route) => this.parse(route, network) ?? []).filter(({ name }) => !this.written.has(name)),
      ...[...this.written].flatMap((name) => this.routes?.get(name) ?? []),
    ];
    this.routes = new Map(routes.map((route) => [route.name, route]));
  }

  async create(route: Route, signal: AbortSignal): Promise<void> {
    const network = await this.cloud.network.get(signal);
    const body = {
      name: route.name,
      description: ROUTE_DESCRIPTION,
      network: network.path,
      destRange: route.destination.text,
      ...("ip" in route.nextHop ? { nextHopIp: route.nextHop.ip } : { nextHopInstance: vmPath(route.nextHop) }),
      priority: PRIORITY,
    };
    try {
      await this.cloud.compute.write({ method: "POST", path: pathOf(network), body }, signal);
      this.note(route.name, route);
    } catch (error) {
      if (!isComputeError(error, "alreadyExists")) throw error;
      await this.verify(route, network, signal);
    }
  }

  async delete({ name }: Route, signal: AbortSignal): Promise<void> {
    const network = await this.cloud.network.get(signal);
    await this.cloud.compute
      .write({ method: "DELETE", path: pathOf(network, name) }, signal)
      .catch((error: unknown) => {
        if (!isComputeError(error, "notFound")) throw error;
      });
    this.note(name, undefined);
  }

  /** A 409 says only that the name is taken. Whatever has it goes into the next plan. */
  private async verify(wanted: Route, network: Network, signal: AbortSignal): Promise<void> {
    const actual = await this.cloud.compute.get<ApiRoute>(pathOf(network, wanted.name), { fields: FIELDS }, signal);
    if (actual === undefined) {
      throw new ComputeError("notReady", `route ${wanted.name} is still being created or deleted`);
    }
    const route = this.parse(actual, network);
    if (route === undefined) {
      throw new ComputeError(
        "alreadyExists",
        `a route that is not this cluster's has the name ${wanted.name}; delete it`,
      );
    }
    this.note(route.name, route);
  }

  private note(name: string, route: Route | undefined): void {
    this.written.add(name);
    if (route) this.routes?.set(name, route);
    else this.routes?.delete(name);
  }

  /** Undefined unless everything about it says that this cluster made it. */
  private parse(route: ApiRoute, network: Network): Route | undefined {
    const { name, description, destRange, tags } = route;
    const destination = parseRange(destRange ?? "");
    const nextHop = nextHopOf(route);
    if (!name || !isRouteNameOf(this.clusterName, name) || description !== ROUTE_DESCRIPTION || tags?.length) {
      return undefined;
    }
    if (lastSegment(route.network ?? "") !== network.name || !destination || !nextHop) return undefined;
    return { name, destination, nextHop, createdAtEpochMs: Date.parse(route.creationTimestamp ?? "") || undefined };
  }
}

function nextHopOf({ nextHopInstance, nextHopIp }: ApiRoute): NextHop | undefined {
  const { project, zone, name } = parseResourcePath(nextHopInstance ?? "");
  if (zone && name) return { project, zone, name };
  const ip = canonicalIp(nextHopIp ?? "");
  return ip === undefined ? undefined : { ip };
}

function pathOf({ project }: Network, ...name: string[]): string {
  return projectPath(project, "global", "routes", ...name);
}
