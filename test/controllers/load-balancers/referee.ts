import { isIPv6 } from "node:net";
import type { AppliedWrite, GceSimulator, Packet } from "../../../sandbox/gce/simulator.ts";
import { frontendIp } from "../../../sandbox/gce/state/ip.ts";
import { type endpointScenes, OFFICE6, OUTSIDER6 } from "./endpoint-scenes.ts";
import { BRANCH, OFFICE, STRANGER } from "./guards.ts";

/** An edit takes this long at most to reach the controller, and its answer to reach Compute. */
const LAG_MS = 2000;
const SSH = 22;
const OTHER_REGION = "europe-west1";

/** One version of a Service. */
export interface Wish {
  readonly design: "classic" | "endpoints";
  /** The type annotation as it is written, if there is one. */
  readonly type: "Internal" | "External" | "INTERNAL" | "EXTERNAL" | "Interal" | undefined;
  readonly tier: "Premium" | "Standard";
  /** Each port is listed with each of these. */
  readonly protocols: readonly Packet["protocol"][];
  readonly ports: readonly number[];
  /** None means everyone. */
  readonly sources: readonly string[];
  readonly dualStack: boolean;
  /** It counts only while the type is "Internal". */
  readonly globalAccess: boolean;
  readonly local: boolean;
  readonly sticky: boolean;
  /** The first makes it invalid. The second puts its source ranges under a misspelt key. */
  readonly flaw: "address" | "key" | undefined;
}

export const isPublic = (ip: string) => !/^(10\.|fd)/.test(ip);
export const hasGlobalAccess = ({ type, globalAccess }: Wish) => globalAccess && type === "Internal";
export const hasIpv6 = ({ design, dualStack }: Wish) => design === "endpoints" && dualStack;
export const namesAServedFamily = (wish: Wish) =>
  wish.sources.length === 0 || hasIpv6(wish) || !wish.sources.every((source) => isIPv6(source));

const show = ({ source, sourceRegion, ip, protocol, port }: Packet) =>
  `${source}${sourceRegion ? ` in ${sourceRegion}` : ""} -> ${protocol} ${port} of ${ip}`;
const isValid = (wish: Wish) =>
  wish.type !== "Interal" &&
  wish.flaw !== "address" &&
  (wish.flaw === "key" || namesAServedFamily(wish)) &&
  (wish.design === "endpoints" || wish.protocols.length === 1);
const admitsSource = ({ sources, flaw }: Wish, source: string) =>
  flaw === "key" || sources.length === 0 || sources.includes(source);
const admits = (wish: Wish, { source, sourceRegion, protocol, port }: Packet) =>
  admitsSource(wish, source) &&
  wish.protocols.includes(protocol) &&
  wish.ports.includes(port) &&
  (sourceRegion === undefined || hasGlobalAccess(wish));
/** A version that is not plainly about this IP can keep its sources, but can gain none. */
const mayWiden = ({ type, flaw }: Wish, ip: string) =>
  flaw !== "key" && (!isPublic(ip) || type === undefined || type === "External" || type === "EXTERNAL");
/** Versions that agree on this must have the same IP in the family of `ip`. */
const placeOf = (wish: Wish, ip: string) => `${wish.type ?? "External"} ${isIPv6(ip) ? hasIpv6(wish) : wish.tier}`;
const sameFamily = (one: string, other: string) => isIPv6(one) === isIPv6(other);

/** Follows one Service's versions and its load balancer, and says when a write breaks a rule. */
export class Referee {
  readonly violations: string[] = [];
  readonly versions: { wish: Wish; from: number; until: number }[] = [];
  /** Its deletion has been asked for, or has finished. */
  state: "live" | "deleted" | "gone" = "live";
  /** The IPs that have had its forwarding rules and are still held, and the time from which versions can have chosen each. */
  readonly homes = new Map<string, number>();
  private hasRule = false;
  /** The packets that got through after the last write. */
  private open = new Map<string, Packet>();
  /** By IP: the sources that got through when any last did. */
  private readonly lastServed = new Map<string, { sources: Set<string>; since: number }>();
  private readonly firewallWrites: { acceptedAt: number; appliedAt: number }[] = [];
  /** The IPs on which an endpoints rule had global access after the last write. */
  private globalIps = new Set<string>();
  private hadClassicParts = false;

  /** `ports` are all that it may ever have, and none that another Service on its IP may. */
  constructor(
    readonly name: string,
    readonly lb: string,
    private readonly ports: readonly number[],
    private readonly gce: GceSimulator,
    private readonly scene: ReturnType<typeof endpointScenes>,
  ) {}

  get wish() {
    return this.versions.at(-1)!.wish;
  }

  /** Those that its forwarding rules have now, with IPv4 first. */
  get ips() {
    const ips = new Set(this.scene.rulesOf(this.lb).map(({ IPAddress }) => frontendIp(IPAddress)));
    return [...ips].toSorted((a, b) => Number(isIPv6(a)) - Number(isIPv6(b)));
  }

  /** Until the API server has answered, either version may be the current one. */
  async record(wish: Wish, write: () => Promise<unknown>) {
    const previous = this.versions.at(-1);
    this.versions.push({ wish, from: Date.now(), until: Infinity });
    await write();
    if (previous) previous.until = Date.now();
  }

  /** Once the Service has what it asks for, earlier versions no longer excuse the loss of an IP. */
  noteConvergence() {
    for (const ip of this.homes.keys()) this.homes.set(ip, Date.now());
  }

  /** The packets that get through although the present version does not admit them. */
  excess({ fromOtherRegions = true } = {}) {
    return this.probes()
      .filter((probe) => fromOtherRegions || probe.sourceRegion === undefined)
      .filter((probe) => this.passes(probe) && !admits(this.wish, probe))
      .map(show);
  }

  /** The packets that the present version admits and that do not reach exactly these VMs. */
  shortfall(vms: readonly string[]) {
    return this.probes()
      .filter((probe) => admits(this.wish, probe) && (isPublic(probe.ip) || !isPublic(probe.source)))
      .flatMap((probe) => {
        const reached = this.gce.reach(probe).join();
        return reached === vms.toSorted().join() ? [] : `${show(probe)} reaches [${reached}]`;
      });
  }

  judge(write: AppliedWrite) {
    if (!this.mayBeAffectedBy(write)) return;
    const isOwn = write.targetLink.includes(this.lb);
    const acceptedAt = this.acceptanceOf(write);
    if (isOwn && write.method.startsWith("firewalls.")) this.firewallWrites.push({ acceptedAt, appliedAt: Date.now() });
    const open = new Map(this.probes().flatMap((probe) => (this.passes(probe) ? [[show(probe), probe]] : [])));
    const broken = [
      ...this.judgeOpenings(open, acceptedAt),
      ...this.judgeGaps(open, acceptedAt - LAG_MS),
      ...this.judgeIps(acceptedAt - LAG_MS),
    ];
    this.open = open;
    if (isOwn && this.state === "gone" && !/\.(delete|detach)/.test(write.method)) {
      broken.push("it outlives its Service");
    }
    const after = `${write.method} of ${write.targetLink.split("/").at(-1)} at ${Date.now()}`;
    for (const text of broken) this.violations.push(`${this.name}, after ${after}: ${text}`);
  }

  /** That is a write to its own resources, to those of the whole cluster, or to those of a neighbour on its IP. */
  private mayBeAffectedBy({ targetLink }: AppliedWrite) {
    const owner = /a[0-9a-f]{31}/.exec(targetLink)?.[0];
    if (owner === undefined || owner === this.lb) return true;
    return this.scene.rulesOf("").some(({ name, IPAddress }) => !name.startsWith(this.lb) && this.homes.has(IPAddress));
  }

  /** A write may open what some version admitted between the write's acceptance and its effect. */
  private *judgeOpenings(open: ReadonlyMap<string, Packet>, acceptedAt: number) {
    // A rule also exposes what a firewall write that overlapped it has let in.
    const overlapping = this.firewallWrites.filter(({ appliedAt }) => appliedAt >= acceptedAt - LAG_MS);
    const since = Math.min(acceptedAt, ...overlapping.map((write) => write.acceptedAt)) - LAG_MS;
    const local = [...open.values()].filter(({ sourceRegion }) => sourceRegion === undefined);
    for (const probe of local) {
      if (this.open.has(show(probe))) continue;
      const wanted = this.wishesSince(since).some(
        (wish) => admits(wish, probe) && (mayWiden(wish, probe.ip) || this.wasAdmitted(probe)),
      );
      if (!wanted) yield `${show(probe)} was opened`;
    }
    for (const ip of new Set(local.map((probe) => probe.ip))) {
      const sources = new Set(local.flatMap((probe) => (probe.ip === ip ? probe.source : [])));
      this.lastServed.set(ip, { sources, since });
    }
  }

  /** Whether the source got through before, or a plain version has asked for it since. */
  private wasAdmitted({ source, ip }: Packet) {
    // On a new IP, the sources of the last one count.
    const earlier = [...this.lastServed].findLast(([other]) => sameFamily(other, ip))?.[1];
    const { sources, since } = this.lastServed.get(ip) ?? earlier ?? { since: 0 };
    // During a move, the deny rule hides what the classic firewall rule admits, so the last plain version counts too.
    const lastPlain = this.wishesSince(0).findLast((wish) => mayWiden(wish, ip));
    if (lastPlain && admitsSource(lastPlain, source)) return true;
    return (
      Boolean(sources?.has(source)) ||
      this.wishesSince(since).some((wish) => mayWiden(wish, ip) && admitsSource(wish, source))
    );
  }

  /** With the endpoints design, a packet that got through still does if every recent version admits it. */
  private *judgeGaps(open: ReadonlyMap<string, Packet>, since: number) {
    const { globalIps, hadClassicParts, ips } = this;
    const global = this.scene.rulesOf(this.lb).filter(({ allowGlobalAccess }) => allowGlobalAccess);
    this.globalIps = new Set(global.map(({ IPAddress }) => frontendIp(IPAddress)));
    this.hadClassicParts = [this.scene.rule(this.lb), this.scene.resource("firewalls", `k8s-fw-${this.lb}`)].some(
      Boolean,
    );
    const wishes = this.wishesSince(since);
    const mayBeMoving = hadClassicParts || wishes.some(({ design }) => design === "classic");
    if (this.state !== "live" || mayBeMoving) return;
    for (const [text, probe] of this.open) {
      const { ip } = probe;
      if (open.has(text) || !wishes.every((wish) => admits(wish, probe))) continue;
      if (!ips.includes(ip) && this.mayLeave(ip)) continue;
      // Compute cannot change the global access of an internal IPv6 rule, and that range takes no second rule.
      const needsNewRule = wishes.some((wish) => hasGlobalAccess(wish) !== globalIps.has(ip));
      if (isIPv6(ip) && !isPublic(ip) && needsNewRule) continue;
      yield `${text} was interrupted`;
    }
  }

  private *judgeIps(since: number) {
    const { homes, hasRule, ips } = this;
    this.hasRule = ips.some((ip) => !isIPv6(ip));
    if (this.state !== "live") return;
    if (hasRule && !this.hasRule && !this.wishesSince(since).some(isValid)) {
      yield "the rule was deleted for an invalid Service";
    }
    for (const ip of ips.filter((each) => !homes.has(each))) {
      const home = [...homes.keys()].findLast((other) => sameFamily(other, ip));
      if (home && !this.mayLeave(home)) yield `${home} was exchanged for ${ip}`;
      if (!this.wasKindAskedFor(ip, home)) yield `no version asked for the kind of ${ip}`;
      homes.set(ip, since);
    }
    for (const ip of [...homes.keys()].filter((each) => !this.scene.isHeld(each))) {
      const hasSuccessor = [...homes.keys()].some((other) => other !== ip && sameFamily(other, ip));
      if (!this.mayLeave(ip)) yield `${ip} was lost`;
      else if (!isIPv6(ip) && !hasSuccessor) yield `${ip} was let go before a new rule existed`;
      homes.delete(ip);
    }
  }

  /** Only an exact spelling may change the kind of a load balancer that exists. */
  private wasKindAskedFor(ip: string, home: string | undefined) {
    if (home && isPublic(home) === isPublic(ip)) return true;
    return this.wishesSince(home ? this.homes.get(home)! : 0).some(
      ({ type = "External" }) =>
        type !== "Interal" &&
        (type.toLowerCase() === "external") === isPublic(ip) &&
        (!home || (type !== "INTERNAL" && type !== "EXTERNAL")),
    );
  }

  /** Whether some version since the IP was chosen asks for one of another kind or tier, or for none of its family. */
  private mayLeave(ip: string) {
    const wishes = this.wishesSince(this.homes.get(ip) ?? 0);
    return new Set(wishes.map((wish) => placeOf(wish, ip))).size > 1 || (isIPv6(ip) && !wishes.some(hasIpv6));
  }

  private wishesSince(time: number) {
    return this.versions.filter(({ until }) => until >= time).map(({ wish }) => wish);
  }

  /** The write's own operation is still running, as may be earlier ones on the same resource. */
  private acceptanceOf({ targetLink }: AppliedWrite) {
    const [scope] = /global|(regions|zones)\/[^/]+/.exec(targetLink)!;
    const { items } = this.gce.project.collection<any>(`${scope}/operations`);
    const running = items.filter((each) => each.status !== "DONE" && each.targetLink === targetLink);
    return Math.min(Date.now(), ...running.map(({ insertTime }) => Date.parse(insertTime)));
  }

  private probes(): Packet[] {
    return this.ips.flatMap((ip) => {
      const sources = isIPv6(ip) ? [OFFICE6, OUTSIDER6] : [OFFICE, BRANCH, STRANGER];
      const clients = [
        ...sources.map((source) => ({ source })),
        ...(isPublic(ip) ? [] : [{ source: sources[0]!, sourceRegion: OTHER_REGION }]),
      ];
      const targets = (["TCP", "UDP"] as const).flatMap((protocol) => this.ports.map((port) => ({ protocol, port })));
      // As upstream's does, a classic rule forwards all ports for more than five, and has no deny rule to stop SSH.
      const classic = this.scene.rule(this.lb);
      if (!(classic?.allPorts && classic.IPAddress === ip)) targets.push({ protocol: "TCP", port: SSH });
      return clients.flatMap((client) => targets.map((target) => ({ ...client, ip, ...target })));
    });
  }

  private passes(probe: Packet) {
    return this.gce.reach(probe).length > 0;
  }
}
