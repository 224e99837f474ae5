import { lastSegment, parseResourcePath } from "../../gce/names.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import type { Clock } from "../../runtime/clock.ts";
import { Expiring } from "../../runtime/expiring.ts";
import type { Lane } from "../../runtime/rate-limiter.ts";
import { type Backends, backendsOf } from "./backends.ts";
import { Conflicts } from "./conflicts.ts";
import { type ExternalGroup, listExternalGroups } from "./external-groups.ts";
import { parseJournal } from "./journal.ts";
import { allPaths, type Paths, pathsOf, type Place, regionalPath } from "./names.ts";
import { planGroups } from "./plan/groups.ts";
import { wantsShared } from "./plan/plan.ts";
import type { History, Situation } from "./plan/steps.ts";
import { Refusals } from "./refusals.ts";
import { type Address, type ForwardingRule, schemeOf, zoneOfMember } from "./resources.ts";
import {
  Finalizer,
  isBegun,
  isPaused,
  needsTeardown,
  type ServiceCache,
  type ServiceView,
  type ServiceSettings,
  wantsLoadBalancer,
} from "./services.ts";
import { isHandedOff, type LoadBalancerSpec, parseSpec, type PresentKind } from "./spec.ts";
import { ResourceStore } from "./store.ts";
import { Subnets } from "./subnets.ts";

const PLACE_VALID_MS = 60_000;
const EXTERNAL_GROUPS_VALID_MS = 10_000;

/** A Service's situation over one pass. It shows the store and the backends as they are when it is asked. */
export interface ServiceObservation {
  readonly spec: LoadBalancerSpec;
  readonly paths: Paths;
  /** Every resource that the Service can have, and that we look after. */
  readonly resources: readonly string[];
  situation(history: History): Situation;
}

/** Gathers what the planner needs. The controller, `explain` and `doctor` all look through it. */
export class Observer {
  readonly store: ResourceStore;
  readonly refusals: Refusals;
  readonly conflicts: Conflicts;
  readonly place: Expiring<Place>;
  /** The forwarding rules that passes are about to make, by Service UID. No other Service may take their ports. */
  readonly claims = new Map<string, ForwardingRule>();
  backends: Backends;
  private readonly subnets: Subnets;
  private readonly externalGroups: Expiring<readonly ExternalGroup[]>;
  private readonly specs = new WeakMap<ServiceSettings, { present: string; spec: LoadBalancerSpec }>();
  private readonly ownPaths = new Map<string, readonly string[]>();

  constructor(
    private readonly fleet: Fleet,
    private readonly services: ServiceCache,
    loadClusterId: (signal: AbortSignal) => Promise<string>,
    private readonly clock: Clock,
  ) {
    const { cloud } = fleet;
    this.store = new ResourceStore(cloud, clock);
    this.refusals = new Refusals(clock);
    this.conflicts = new Conflicts(clock);
    this.subnets = new Subnets(cloud, clock);
    this.backends = backendsOf(fleet);
    this.place = new Expiring(clock, async () => {
      const [network, zones, clusterId] = await Promise.all([
        cloud.network.get(NEVER_ABORTED),
        cloud.zones.get(NEVER_ABORTED),
        loadClusterId(NEVER_ABORTED),
      ]);
      return {
        value: { project: cloud.project, region: cloud.region, zones: zones.names, network, clusterId },
        validForMs: PLACE_VALID_MS,
      };
    });
    this.externalGroups = new Expiring(clock, async () => ({
      value: await listExternalGroups(cloud, (await cloud.zones.get(NEVER_ABORTED)).names),
      validForMs: EXTERNAL_GROUPS_VALID_MS,
    }));
  }

  get managesFirewalls(): boolean {
    return this.fleet.cloud.config.firewallRulesManagement !== "Disabled";
  }

  /** Why no load balancer may be touched: what is absent from the wrong project proves nothing. */
  get wrongProject(): string | undefined {
    const { wrongProject, onlyOtherProject, cloud } = this.fleet;
    const advice = `No Node is in project ${cloud.project}, where the load balancers are kept. Check project-id in gce.conf.`;
    return wrongProject ?? (onlyOtherProject && advice);
  }

  specOf(service: ServiceView): LoadBalancerSpec {
    const kind = this.presentKindOf(service);
    const present = `${kind?.scheme} ${kind?.tier}`;
    const known = this.specs.get(service.settings);
    const spec = known?.present === present ? known.spec : parseSpec(service.settings, kind);
    this.specs.set(service.settings, { present, spec });
    return spec;
  }

  /** Drops what was read for a Service that no longer needs looking after. */
  forget(serviceUid: string): void {
    for (const path of this.ownPaths.get(serviceUid) ?? []) this.store.forget(path);
    this.ownPaths.delete(serviceUid);
  }

  /** Reads all of the Service's resources if `fresh`, and otherwise only those that are not known. */
  async observe(service: ServiceView, fresh: boolean, lane: Lane, signal: AbortSignal): Promise<ServiceObservation> {
    const { store, wrongProject } = this;
    if (wrongProject) throw new Error(wrongProject);
    const known = await this.place.get(signal);
    const zones = new Set(known.zones);
    for (const member of this.backends.members.keys()) zones.add(zoneOfMember(member));
    const place = { ...known, zones: [...zones] };
    const paths = pathsOf(place, service.uid);
    const resources = allPaths(paths).filter(
      (path) => this.managesFirewalls || parseResourcePath(path).collection !== "firewalls",
    );
    this.ownPaths.set(
      service.uid,
      resources.filter((path) => path.includes(paths.name)),
    );
    const startedAt = this.clock.now();
    const unknown = [...resources, paths.addresses].filter((path) => fresh || !store.knows(path));
    await store.read(unknown, lane, signal);

    const spec = this.specOf(service);
    const wanted = wantsLoadBalancer(service);
    // Even a Service that now asks for an external one may have to keep its internal load balancer.
    const usesGroups = spec.scheme === "internal" || this.presentKindOf(service)?.scheme === "internal";
    const [subnet, externalGroups] = await Promise.all([
      wanted && spec.scheme === "internal"
        ? this.subnets.find(spec.subnetName, this.backends.usualSubnet, signal)
        : { legacyNetwork: false },
      wanted && usesGroups ? this.externalGroups.get(signal) : [],
    ]);
    const fixed = { service, spec, place, paths, subnet, externalGroups };
    return { spec, paths, resources, situation: (history) => this.situationOf({ ...fixed, history }, startedAt) };
  }

  private situationOf(
    given: Pick<Situation, "service" | "spec" | "place" | "paths" | "subnet" | "externalGroups" | "history">,
    startedAt: number,
  ): Situation {
    const { store, refusals, conflicts } = this;
    const { service, place, paths } = given;
    const { subnetworkName } = this.fleet.cloud.config;
    const others = (): ServiceView[] => [...this.services.values()].filter(({ uid }) => uid !== service.uid);
    let groups: ReadonlySet<string> | undefined;
    const groupsInUse = (): ReadonlySet<string> => (groups ??= new Set(planGroups(situation).wanted));
    const situation: Situation = {
      ...given,
      backends: this.backends,
      configuredSubnet: subnetworkName && lastSegment(subnetworkName),
      managesFirewalls: this.managesFirewalls,
      addresses: store.peek<Address[]>(paths.addresses) ?? [],
      existing: (path) => store.peek(path),
      isUnreadable: (path) => store.isUnreadable(path),
      isContested: (path) => conflicts.isContested(path, store.peek(path)),
      isNeededByOthers: (path) =>
        refusals.isInUse(path) ||
        others().some(
          (other) => this.willTearDown(other) && wantsShared(this.specOf(other), path, place, paths, groupsInUse),
        ),
      isIrreplaceable: (group) =>
        refusals.isIrreplaceable(group) ||
        others().some((other) => isPaused(other) && other.finalizers.includes(Finalizer.internal)),
      refusalOf: (path, member) => {
        const refusal = refusals.ofMember(path, member);
        // Judged at the pass's start, or with slow operations a pass could try the same VMs in turn for ever.
        return refusal && { ...refusal, due: refusal.retryAt <= startedAt };
      },
      backendServices: () => [
        paths.backendService,
        ...paths.sharedBackendServices,
        ...others().flatMap(({ uid, finalizers }) =>
          finalizers.includes(Finalizer.internal) ? regionalPath(place, "backendServices", uid) : [],
        ),
      ],
      neighboursAt: (ip) =>
        others()
          .filter((other) => isBegun(other) || this.claims.has(other.uid))
          .flatMap((other) => [this.ruleOf(other), this.claims.get(other.uid)])
          .flatMap((rule) => (rule?.IPAddress === ip ? rule : [])),
    };
    return situation;
  }

  /** The rule that serves, or that did until it was deleted to be replaced. */
  private ruleOf({ uid, journal }: ServiceView): ForwardingRule | undefined {
    const rule = this.store.peek<ForwardingRule>(regionalPath(this.fleet.cloud, "forwardingRules", uid));
    return rule ?? (journal === undefined ? undefined : parseJournal(journal).previousRule);
  }

  private presentKindOf(service: ServiceView): PresentKind | undefined {
    const rule = this.ruleOf(service);
    if (rule) {
      const scheme = schemeOf(rule);
      return { scheme, tier: scheme === "external" ? (rule.networkTier ?? "PREMIUM") : undefined };
    }
    if (service.statusIps.length === 0) return undefined;
    return { scheme: service.finalizers.includes(Finalizer.internal) ? "internal" : "external" };
  }

  /** Only such a Service may keep a shared resource alive, since nothing would delete the resource after any other. */
  private willTearDown(service: ServiceView): boolean {
    return (
      wantsLoadBalancer(service) &&
      needsTeardown({ ...service, deleting: true }) &&
      !isHandedOff(service, this.specOf(service).scheme)
    );
  }
}
