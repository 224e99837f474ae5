import { LRUCache } from "lru-cache";
import type { Flags } from "../../config/flags.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { ComputeError, ignoring, isComputeError } from "../../gce/errors.ts";
import { lastSegment, parseResourcePath } from "../../gce/names.ts";
import type { KubeClient } from "../../kube/client.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import { Expiring } from "../../runtime/expiring.ts";
import type { Lane } from "../../runtime/rate-limiter.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type Backends, backendsOf, sitesOf } from "./backends.ts";
import { Conflicts } from "./conflicts.ts";
import {
  annotatedDesign,
  automaticDesign,
  classicServesPart,
  type Design,
  type DesignChoice,
  hasEndpointsNeighbour,
} from "./design.ts";
import { backendServicePathsOf } from "./endpoints/names.ts";
import { PodNodes } from "./endpoints/pod-nodes.ts";
import { endpointRulesOf, EndpointsReader } from "./endpoints/reader.ts";
import { type ExternalGroup, listExternalGroups } from "./external-groups.ts";
import { asksForGke, type GkeStance, isHandedOff, readGkeStance } from "./gke.ts";
import { parseJournal } from "./journal.ts";
import { allPaths, loadBalancerName, type Paths, pathsOf, type Place, regionalPath } from "./names.ts";
import { sharedResourceTest } from "./plan/plan.ts";
import type { History, Situation } from "./plan/steps.ts";
import { Refusals } from "./refusals.ts";
import { type Address, type ForwardingRule, schemeOf, zoneOfMember } from "./resources.ts";
import {
  Finalizer,
  isBegun,
  isPaused,
  needsTeardown,
  type ServiceCache,
  type ServiceSettings,
  type ServiceView,
  wantsLoadBalancer,
} from "./services.ts";
import { type LoadBalancerSpec, parseSpec, type PresentKind } from "./spec.ts";
import { ResourceStore } from "./store.ts";
import { type Subnet, Subnets, whyNoIpv6In } from "./subnets.ts";

const PLACE_VALID_MS = 60_000;
const EXTERNAL_GROUPS_VALID_MS = 10_000;
const GKE_STANCE_VALID_MS = 5000;
/** Twice the Nodes of the largest cluster. */
const REMEMBERED_MEMBERS = 10_000;
const GRANT_THE_ROLES = "Grant the load balancer IAM roles of this version.";

export type LoadBalancerFlags = Pick<Flags, Extract<keyof Flags, `loadBalancer${string}` | "serveGkeServices">>;

export interface ObserverParts {
  readonly fleet: Fleet;
  readonly services: ServiceCache;
  /** Under the main identity. */
  readonly client: KubeClient;
  readonly flags: LoadBalancerFlags;
  readonly runtime: Runtime;
}

/** What only the controller remembers of a Service. */
export interface Recollection {
  readonly journalPaths?: readonly string[];
  readonly endpointsDenied?: string | undefined;
}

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
  readonly claims = new Map<string, readonly ForwardingRule[]>();
  /** When each VM last joined the backends, left them or was recreated, by `ZONE/NAME`. */
  readonly memberChangedAt = new LRUCache<string, number>({ max: REMEMBERED_MEMBERS });
  backends: Backends;
  private readonly subnets: Subnets;
  private readonly podNodes: PodNodes;
  private readonly externalGroups: Expiring<readonly ExternalGroup[]>;
  private readonly gkeReading: Expiring<GkeStance>;
  private gke: GkeStance;
  private readonly specs = new WeakMap<ServiceSettings, { key: string; spec: LoadBalancerSpec }>();
  /** By Service UID, as of its last observation. */
  private readonly observed = new Map<string, { readonly choice: DesignChoice; ownPaths(): readonly string[] }>();

  /** `onPodsMoved` is told the UID of a Local endpoints Service whose Pods are on other Nodes now. */
  constructor(
    private readonly parts: ObserverParts,
    loadClusterId: (signal: AbortSignal) => Promise<string>,
    onPodsMoved: (serviceUid: string) => void = () => {},
  ) {
    const { fleet, client, flags, runtime } = parts;
    const { cloud } = fleet;
    const { clock } = runtime;
    this.store = new ResourceStore(cloud, clock);
    this.refusals = new Refusals(clock);
    this.conflicts = new Conflicts(clock);
    this.subnets = new Subnets(cloud, clock);
    this.podNodes = new PodNodes(client, runtime, onPodsMoved);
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
    this.gke = flags.serveGkeServices ? "cannotTell" : "flagOff";
    this.gkeReading = new Expiring(clock, async () => ({
      value: await readGkeStance(client, NEVER_ABORTED),
      validForMs: GKE_STANCE_VALID_MS,
    }));
  }

  get managesFirewalls(): boolean {
    return this.parts.fleet.cloud.config.firewallRulesManagement !== "Disabled";
  }

  /** Why no load balancer may be touched: what is absent from the wrong project proves nothing. */
  get wrongProject(): string | undefined {
    const { wrongProject, onlyOtherProject, cloud } = this.parts.fleet;
    const advice = `No Node is in project ${cloud.project}, where the load balancers are kept. Check project-id in gce.conf.`;
    return wrongProject ?? (onlyOtherProject && advice);
  }

  /** Takes in a change of the Nodes or of their VMs. */
  follow(now: Backends): void {
    const before = this.backends.members;
    const arrivals = [...now.members].flatMap(([member, id]) => (before.get(member) === id ? [] : member));
    const departures = [...before.keys()].filter((member) => !now.members.has(member));
    for (const member of [...arrivals, ...departures]) this.memberChangedAt.set(member, this.parts.runtime.clock.now());
    // A VM that is back under its name may have been dropped from pools while we still count it.
    this.store.invalidateListsOf(arrivals);
    this.backends = now;
    this.refusals.forgetReplacedVms(now);
  }

  /** Without `choice`, for the design of the Service's last observation, or else the one that its finalizer shows. */
  specOf(
    service: ServiceView,
    choice: DesignChoice | undefined = this.observed.get(service.uid)?.choice,
  ): LoadBalancerSpec {
    const { loadBalancerHealthCheckPort: port, loadBalancerHealthCheckPath: path } = this.parts.flags;
    const chosen = choice ?? { design: service.finalizers.includes(Finalizer.endpoints) ? "endpoints" : "classic" };
    const kind = this.presentKindOf(service);
    const key = `${kind?.scheme} ${kind?.design} ${kind?.tier} ${kind?.isOnlyScheme} ${chosen.design} ${chosen.fallback}`;
    const known = this.specs.get(service.settings);
    const spec = known?.key === key ? known.spec : parseSpec(service.settings, kind, chosen, { port, path });
    this.specs.set(service.settings, { key, spec });
    return spec;
  }

  isHandedOff(service: ServiceView): boolean {
    return isHandedOff(service, this.specOf(service).scheme, this.gke);
  }

  /** Drops what was read for a Service that no longer needs looking after. */
  forget(serviceUid: string): void {
    for (const path of this.observed.get(serviceUid)?.ownPaths() ?? []) this.store.forget(path);
    this.observed.delete(serviceUid);
    this.podNodes.forget(serviceUid);
  }

  /** Reads all of the Service's resources if `fresh`, and otherwise only those that are not known. */
  async observe(
    service: ServiceView,
    fresh: boolean,
    lane: Lane,
    signal: AbortSignal,
    { journalPaths = [], endpointsDenied }: Recollection = {},
  ): Promise<ServiceObservation> {
    const { store, wrongProject, managesFirewalls } = this;
    if (wrongProject) throw new Error(wrongProject);
    const place = await this.placeOfBackends(signal);
    const classicPaths = pathsOf(place, service.uid);
    const classic = allPaths(classicPaths).filter(
      (path) => managesFirewalls || parseResourcePath(path).collection !== "firewalls",
    );
    const startedAt = this.parts.runtime.clock.now();
    const wanted = wantsLoadBalancer(service);
    const reader = new EndpointsReader(store, place, service.uid, managesFirewalls);
    reader.suspect([...journalPaths, ...(wanted ? [] : this.possibleGroups(reader))]);
    let endpoints: EndpointsReader | undefined;
    let reading: Promise<void> | undefined;
    const readEndpoints = (): Promise<void> =>
      (reading ??= reader.read(fresh, lane, signal).then(() => void (endpoints = reader)));

    const hasEndpoints = service.finalizers.includes(Finalizer.endpoints) || store.heldBy(classicPaths.name).length > 0;
    const unknown = [...classic, classicPaths.addresses].filter((path) => fresh || !store.knows(path));
    await Promise.all([store.read(unknown, lane, signal), hasEndpoints && readEndpoints()]);
    // Someone may have taken the finalizer off. An IP that has no classic rule may then have rules of the other design.
    const isClassic = [Finalizer.external, Finalizer.internal].some((name) => service.finalizers.includes(name));
    if (service.statusIps.length > 0 && !isClassic && !this.rulesOf(service)[0]) {
      await readEndpoints().catch(ignoring("denied"));
    }
    if (this.gke !== "flagOff" && asksForGke(service.settings, this.specOf(service).scheme)) {
      this.gke = await this.gkeReading.get(signal);
    }

    const addresses = store.peek<Address[]>(classicPaths.addresses) ?? [];
    const choice = await this.chooseDesign(service, addresses, endpointsDenied, readEndpoints, signal);
    const spec = this.specOf(service, choice);
    const resources = (): string[] => [...classic, ...(endpoints?.resources ?? [])];
    const ownPaths = (): string[] => resources().filter((path) => path.includes(classicPaths.name));
    this.observed.set(service.uid, { choice, ownPaths });
    const followsPods = wanted && spec.local && endpoints !== undefined;
    if (!followsPods) this.podNodes.forget(service.uid);
    // Even a Service that now asks for an external one may have to keep its internal load balancer.
    const usesGroups = spec.scheme === "internal" || this.presentKindOf(service)?.scheme === "internal";
    const [subnet, externalGroups] = await Promise.all([
      wanted ? this.subnetOf(spec, signal) : { legacyNetwork: false },
      wanted && usesGroups ? this.externalGroups.get(signal) : [],
      followsPods && this.podNodes.follow(service, signal),
    ]);
    // An IP that one design holds passes to the other.
    const paths = { ...classicPaths, holds: [...classicPaths.holds, ...(endpoints?.paths.holds[4] ?? [])] };
    const fixed = { service, spec, place, paths, subnet, externalGroups };
    return {
      spec,
      paths,
      get resources() {
        return resources();
      },
      situation: (history) => this.situationOf({ ...fixed, history }, endpoints, startedAt),
    };
  }

  /** The annotation decides; then what exists; then the flag. `readEndpoints` shows whether we have the permissions. */
  private async chooseDesign(
    service: ServiceView,
    addresses: readonly Address[],
    denied: string | undefined,
    readEndpoints: () => Promise<void>,
    signal: AbortSignal,
  ): Promise<DesignChoice> {
    const { settings } = service;
    const { loadBalancerDesign: flag } = this.parts.flags;
    const present = this.presentDesignOf(service);
    if (!wantsLoadBalancer(service) || this.isHandedOff(service)) {
      return { design: present ?? (service.finalizers.includes(Finalizer.endpoints) ? "endpoints" : "classic") };
    }
    const given = annotatedDesign(settings) ?? present ?? (flag === "auto" ? undefined : flag);
    const choice = given ? { design: given } : await this.automaticDesignOf(service, addresses, signal);
    if (choice.design === "classic") return choice;
    const mayFallBack = given === undefined && classicServesPart(settings);
    if (mayFallBack && denied) return { design: "classic", fallback: `${denied} ${GRANT_THE_ROLES}` };
    try {
      await readEndpoints();
      return choice;
    } catch (error) {
      if (!isComputeError(error, "denied")) throw error;
      // A classic load balancer that cannot move must still follow its Service and the Nodes.
      if (mayFallBack || present === "classic") {
        return { design: "classic", fallback: `${error.message} ${GRANT_THE_ROLES}` };
      }
      throw new ComputeError("denied", `It needs the endpoints design. ${error.message} ${GRANT_THE_ROLES}`);
    }
  }

  private async automaticDesignOf(
    service: ServiceView,
    addresses: readonly Address[],
    signal: AbortSignal,
  ): Promise<DesignChoice> {
    const spec = this.specOf(service, { design: "endpoints" });
    if (spec.scheme === "external" && hasEndpointsNeighbour(service, addresses, this.parts.services.values())) {
      return { design: "endpoints" };
    }
    const whyNoIpv6 = spec.families.includes(6)
      ? whyNoIpv6In(await this.subnetOf(spec, signal), spec.scheme)
      : undefined;
    return automaticDesign(service.settings, spec, this.backends, whyNoIpv6);
  }

  private async subnetOf(spec: LoadBalancerSpec, signal: AbortSignal): Promise<Subnet> {
    const needsOne = spec.scheme === "internal" || (spec.design === "endpoints" && spec.families.includes(6));
    return needsOne ? this.subnets.find(spec.subnetName, this.backends.usualSubnet, signal) : { legacyNetwork: false };
  }

  /** With the zones of the backends too, which we may not be allowed to list. */
  private async placeOfBackends(signal: AbortSignal): Promise<Place> {
    const known = await this.place.get(signal);
    const zones = new Set(known.zones);
    for (const member of this.backends.members.keys()) zones.add(zoneOfMember(member));
    return { ...known, zones: [...zones] };
  }

  /** The groups that the Service could have made for the present Nodes, in case a list leaves one out of a teardown. */
  private possibleGroups({ paths }: EndpointsReader): string[] {
    return sitesOf(this.backends).flatMap(({ zone, subnet }) =>
      (["external", "internal"] as const).map((scheme) => paths.group("own", scheme, zone, subnet)),
    );
  }

  private situationOf(
    given: Pick<Situation, "service" | "spec" | "place" | "paths" | "subnet" | "externalGroups" | "history">,
    reader: EndpointsReader | undefined,
    startedAt: number,
  ): Situation {
    const { store, refusals, conflicts } = this;
    const { service, place, paths } = given;
    const { subnetworkName } = this.parts.fleet.cloud.config;
    const others = (): ServiceView[] => [...this.parts.services.values()].filter(({ uid }) => uid !== service.uid);
    let wants: ReturnType<typeof sharedResourceTest> | undefined;
    const situation: Situation = {
      ...given,
      endpoints: reader && {
        paths: reader.paths,
        rules: reader.rules,
        groups: reader.groups,
        groupSubnets: store.groupSubnets,
        podNodes: this.podNodes.of(service),
        isDraining: (group) => store.isDraining(group),
      },
      gke: this.gke,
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
          (other) => this.willTearDown(other) && (wants ??= sharedResourceTest(situation))(this.specOf(other), path),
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
          .flatMap((other) => [...this.rulesOf(other), ...(this.claims.get(other.uid) ?? [])])
          .filter((rule) => rule.IPAddress === ip),
    };
    return situation;
  }

  /** The rules that serve, or that did until they were deleted to be replaced. Those at a published IP come first. */
  private rulesOf({ uid, journal, statusIps }: ServiceView): ForwardingRule[] {
    const classic = this.store.peek<ForwardingRule>(regionalPath(this.parts.fleet.cloud, "forwardingRules", uid));
    const { previousRule, previousRules = [] } = parseJournal(journal);
    const first = classic ?? previousRule;
    const name = loadBalancerName(uid);
    const rules = [
      ...(first ? [{ ...first, name }] : []),
      ...endpointRulesOf(this.store, name).values(),
      ...previousRules,
    ];
    const isPublished = ({ IPAddress }: ForwardingRule): number => Number(statusIps.includes(IPAddress ?? ""));
    return rules.sort((a, b) => isPublished(b) - isPublished(a));
  }

  private presentDesignOf(service: ServiceView, [rule]: ForwardingRule[] = this.rulesOf(service)): Design | undefined {
    if (rule) return rule.name === loadBalancerName(service.uid) ? "classic" : "endpoints";
    if (service.statusIps.length === 0) return undefined;
    return service.finalizers.includes(Finalizer.endpoints) ? "endpoints" : "classic";
  }

  private presentKindOf(service: ServiceView): PresentKind | undefined {
    const rules = this.rulesOf(service);
    const design = this.presentDesignOf(service, rules);
    const rule = rules.find(({ IPAddress }) => !IPAddress?.includes(":")) ?? rules[0];
    if (rule) {
      const scheme = schemeOf(rule);
      const isOnlyScheme = rules.every((each) => schemeOf(each) === scheme);
      return {
        scheme,
        design,
        tier: scheme === "external" ? (rule.networkTier ?? "PREMIUM") : undefined,
        isOnlyScheme,
      };
    }
    if (service.statusIps.length === 0) return undefined;
    const backendService = this.store.peek(backendServicePathsOf(this.parts.fleet.cloud, service.uid).internal);
    return {
      design,
      scheme: backendService || service.finalizers.includes(Finalizer.internal) ? "internal" : "external",
    };
  }

  /** Only such a Service may keep a shared resource alive, since nothing would delete the resource after any other. */
  private willTearDown(service: ServiceView): boolean {
    return wantsLoadBalancer(service) && needsTeardown({ ...service, deleting: true }) && !this.isHandedOff(service);
  }
}
