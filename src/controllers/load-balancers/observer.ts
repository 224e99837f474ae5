import { parseResourcePath } from "../../gce/names.ts";
import type { Fleet } from "../../instances/fleet.ts";
import type { KubeClient } from "../../kube/client.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import type { Changes } from "../../runtime/changes.ts";
import type { Clock } from "../../runtime/clock.ts";
import { Expiring } from "../../runtime/expiring.ts";
import { type Backends, backendsOf } from "./backends.ts";
import { ClusterId } from "./cluster-id.ts";
import { allPaths, type Place, pathsOf } from "./names.ts";
import { planGroups } from "./plan/members.ts";
import { wantsShared } from "./plan/plan.ts";
import type { Situation } from "./plan/steps.ts";
import {
  needsTeardown,
  type ServiceCache,
  type ServiceView,
  type ServiceWishes,
  wantsLoadBalancer,
} from "./services.ts";
import { isHandedOff, type LoadBalancerSpec, parseSpec } from "./spec.ts";
import { ResourceStore } from "./store.ts";
import { Subnets } from "./subnets.ts";

const PLACE_VALID_MS = 60_000;
const UNUSABLE_FOR_MS = 10 * 60_000;

/** A Service's situation over one pass. It shows the store and the backends as they are when it is asked. */
export interface Observation {
  /** Every resource to read. */
  readonly paths: readonly string[];
  situation(lostIp?: string): Situation;
}

/** Gathers what the planner needs. The controller, `explain` and `doctor` all look through it. */
export class Observer {
  readonly store: ResourceStore;
  readonly place: Expiring<Place>;
  backends: Backends;
  private readonly subnets: Subnets;
  private readonly specs = new WeakMap<ServiceWishes, LoadBalancerSpec>();
  private readonly ownPaths = new Map<string, readonly string[]>();
  /** Until when, by collection, member and VM id. */
  private readonly unusable = new Map<string, number>();

  /** `client` reads the cluster ID, and records a new one if `changes` lets it. */
  constructor(
    private readonly fleet: Fleet,
    private readonly services: ServiceCache,
    client: KubeClient,
    changes: Changes,
    private readonly clock: Clock,
  ) {
    const { cloud } = fleet;
    this.store = new ResourceStore(cloud, clock);
    this.subnets = new Subnets(cloud, clock);
    this.backends = backendsOf(fleet);
    const id = new ClusterId(client, cloud, changes, () => services.values());
    this.place = new Expiring(clock, async () => {
      const [network, zones, clusterId] = await Promise.all([
        cloud.network.get(NEVER_ABORTED),
        cloud.zones.get(NEVER_ABORTED),
        id.load(NEVER_ABORTED),
      ]);
      return {
        value: { project: cloud.project, region: cloud.region, zones: zones.names, network, clusterId },
        validForMs: PLACE_VALID_MS,
      };
    });
  }

  specOf({ wishes }: ServiceView): LoadBalancerSpec {
    const spec = this.specs.get(wishes) ?? parseSpec(wishes);
    this.specs.set(wishes, spec);
    return spec;
  }

  /** Drops what was read for a Service that no longer needs looking after. */
  forget(serviceUid: string): void {
    for (const path of this.ownPaths.get(serviceUid) ?? []) this.store.forget(path);
    this.ownPaths.delete(serviceUid);
  }

  /** It is tried again after a while, or as soon as the VM that `planned` knew is replaced. */
  markUnusable(path: string, member: string, planned: Backends): void {
    const now = this.clock.now();
    for (const [key, until] of this.unusable) if (until < now) this.unusable.delete(key);
    this.unusable.set(unusableKey(path, member, planned), now + UNUSABLE_FOR_MS);
  }

  /** Those that Compute does not list just now. */
  async absentOf(members: readonly string[], signal: AbortSignal): Promise<string[]> {
    const { inventory, cloud } = this.fleet;
    const lookups = members.map(async (member) => {
      const [zone = "", name = ""] = member.split("/");
      return (await inventory.lookup({ project: cloud.project, zone, name }, signal)).kind === "found" ? [] : [member];
    });
    return (await Promise.all(lookups)).flat();
  }

  /** Reads no load balancer resource: the caller has the store do that. */
  async observe(service: ServiceView, signal: AbortSignal): Promise<Observation> {
    const { store } = this;
    const spec = this.specOf(service);
    const needsSubnet = spec.scheme === "internal" && wantsLoadBalancer(service);
    const [known, subnet] = await Promise.all([
      this.place.get(signal),
      needsSubnet ? this.subnets.find(spec.subnetName, signal) : { legacyNetwork: false, path: undefined },
    ]);
    const zones = new Set(known.zones);
    for (const member of this.backends.members.keys()) zones.add(member.slice(0, member.indexOf("/")));
    const place = { ...known, zones: [...zones] };
    const paths = pathsOf(place, service.uid);
    const managesFirewalls = this.fleet.cloud.config.firewallRulesManagement !== "Disabled";
    const isManaged = (path: string): boolean => managesFirewalls || parseResourcePath(path).collection !== "firewalls";

    const situation = (lostIp?: string): Situation => {
      let groupsInUse: ReadonlySet<string> | undefined;
      const now: Situation = {
        service,
        spec,
        place,
        paths,
        subnet,
        managesFirewalls,
        lostIp,
        backends: this.backends,
        addresses: store.addresses,
        existing: (path) => store.peek(path),
        isUnusable: (path, member) =>
          this.unusable.size > 0 &&
          (this.unusable.get(unusableKey(path, member, this.backends)) ?? 0) > this.clock.now(),
        wantedByOthers: (path) => {
          const groups = (groupsInUse ??= new Set(planGroups(now).wanted));
          return [...this.services.values()].some(
            (other) =>
              other.uid !== service.uid &&
              wantsLoadBalancer(other) &&
              this.willTearDown(other) &&
              wantsShared(this.specOf(other), path, place, paths, groups),
          );
        },
      };
      return now;
    };
    const managed = allPaths(paths).filter(isManaged);
    this.ownPaths.set(
      service.uid,
      managed.filter((path) => path.includes(paths.name)),
    );
    return { paths: managed, situation };
  }

  /** Whatever is kept for a Service that we never built would be left behind when that one goes. */
  private willTearDown(service: ServiceView): boolean {
    return needsTeardown({ ...service, deleting: true }) && !isHandedOff(service, this.specOf(service).scheme);
  }
}

function unusableKey(path: string, member: string, { members }: Backends): string {
  return `${parseResourcePath(path).collection} ${member} ${members.get(member)}`;
}
