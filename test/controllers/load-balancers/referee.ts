import type { AppliedWrite, GceSimulator } from "../../../sandbox/gce/simulator.ts";
import { BRANCH, type guardedScenes, isPublic, OFFICE, STRANGER } from "./guards.ts";

/** An edit takes this long at most to reach the controller, and its answer to reach Compute. */
const LAG_MS = 2000;
const SOURCES = [OFFICE, BRANCH, STRANGER];

/** One version of a Service. */
export interface Wish {
  /** The type annotation as it is written, if there is one. */
  readonly type: "Internal" | "External" | "INTERNAL" | "EXTERNAL" | "Interal" | undefined;
  readonly tier: "Premium" | "Standard";
  readonly protocol: "TCP" | "UDP";
  readonly ports: readonly number[];
  /** None means everyone. */
  readonly sources: readonly string[];
  readonly local: boolean;
  readonly sticky: boolean;
  /** The first two make it invalid. The last puts its source ranges under a misspelt key. */
  readonly flaw: "address" | "protocols" | "key" | undefined;
}

interface Probe {
  readonly source: string;
  readonly ip: string;
  readonly protocol: "TCP" | "UDP";
  readonly port: number;
}

const show = ({ source, ip, protocol, port }: Probe) => `${source} -> ${protocol} ${ip}:${port}`;
const isValid = ({ type, flaw }: Wish) => type !== "Interal" && (flaw === undefined || flaw === "key");
const admitsSource = ({ sources, flaw }: Wish, source: string) =>
  flaw === "key" || sources.length === 0 || sources.includes(source);
const admits = (wish: Wish, { source, protocol, port }: Probe) =>
  admitsSource(wish, source) && wish.protocol === protocol && wish.ports.includes(port);
/** A version that is not plainly about this IP can keep its sources, but can gain none. */
const mayWiden = ({ type, flaw }: Wish, ip: string) =>
  flaw !== "key" && (!isPublic(ip) || type === undefined || type === "External" || type === "EXTERNAL");
const placeOf = ({ type, tier }: Wish) => `${type ?? "External"} ${tier}`;

/** Follows one Service's versions and its load balancer, and says when a write breaks a rule. */
export class Referee {
  readonly violations: string[] = [];
  readonly versions: { wish: Wish; from: number; until: number }[] = [];
  /** Its deletion has been asked for, or has finished. */
  state: "live" | "deleted" | "gone" = "live";
  /** The IP of its last forwarding rule, and the time from which versions can have chosen that. */
  home: { ip: string; since: number } | undefined;
  private hasRule = false;
  private open = new Set<string>();
  /** By IP: the sources that got through when any last did. */
  private readonly lastServed = new Map<string, { sources: Set<string>; since: number }>();
  private readonly firewallWrites: { acceptedAt: number; appliedAt: number }[] = [];

  /** `ports` are all that it may ever have, and none that another Service on its IP may. */
  constructor(
    readonly name: string,
    readonly lb: string,
    private readonly ports: readonly number[],
    private readonly gce: GceSimulator,
    private readonly scene: ReturnType<typeof guardedScenes>,
  ) {}

  get wish() {
    return this.versions.at(-1)!.wish;
  }

  /** Until the API server has answered, either version may be the current one. */
  async record(wish: Wish, write: () => Promise<unknown>) {
    const previous = this.versions.at(-1);
    this.versions.push({ wish, from: Date.now(), until: Infinity });
    await write();
    if (previous) previous.until = Date.now();
  }

  /** The packets that get through although the present version does not admit them. */
  excess() {
    return this.probes()
      .filter((probe) => this.passes(probe) && !admits(this.wish, probe))
      .map(show);
  }

  /** The packets that the present version admits and that do not get through. */
  shortfall() {
    return this.probes()
      .filter((probe) => isPublic(probe.ip) || !isPublic(probe.source))
      .filter((probe) => admits(this.wish, probe) && !this.passes(probe))
      .map(show);
  }

  judge(write: AppliedWrite) {
    if (!write.targetLink.includes(this.lb)) return;
    const acceptedAt = this.acceptanceOf(write);
    if (write.method.startsWith("firewalls.")) this.firewallWrites.push({ acceptedAt, appliedAt: Date.now() });
    const broken = [...this.judgeOpenings(acceptedAt), ...this.judgeRule(acceptedAt - LAG_MS)];
    if (this.state === "gone" && !write.method.endsWith(".delete")) broken.push("it outlives its Service");
    for (const text of broken) this.violations.push(`${this.name}, after ${write.method} at ${Date.now()}: ${text}`);
  }

  /** A write may open what some version admitted between the write's acceptance and its effect. */
  private *judgeOpenings(acceptedAt: number) {
    // A rule also exposes what a firewall write that overlapped it has let in.
    const overlapping = this.firewallWrites.filter(({ appliedAt }) => appliedAt >= acceptedAt - LAG_MS);
    const since = Math.min(acceptedAt, ...overlapping.map((write) => write.acceptedAt)) - LAG_MS;
    const open = this.probes().filter((probe) => this.passes(probe));
    for (const probe of open) {
      if (this.open.has(show(probe))) continue;
      const wanted = this.wishesSince(since).some(
        (wish) => admits(wish, probe) && (mayWiden(wish, probe.ip) || this.wasAdmitted(probe)),
      );
      if (!wanted) yield `${show(probe)} was opened`;
    }
    this.open = new Set(open.map(show));
    if (open[0]) this.lastServed.set(open[0].ip, { sources: new Set(open.map(({ source }) => source)), since });
  }

  /** Whether the source got through before, or a plain version has asked for it since. */
  private wasAdmitted({ source, ip }: Probe) {
    const last = this.lastServed.get(ip);
    // On a new IP, the sources of the last one count.
    const { sources, since } = last ?? [...this.lastServed.values()].at(-1) ?? { since: 0 };
    return (
      Boolean(sources?.has(source)) ||
      this.wishesSince(since).some((wish) => mayWiden(wish, ip) && admitsSource(wish, source))
    );
  }

  private *judgeRule(since: number) {
    const ip: string | undefined = this.scene.rule(this.lb)?.IPAddress;
    const { home, hasRule } = this;
    this.hasRule = ip !== undefined;
    if (this.state !== "live") return;
    if (hasRule && !ip && !this.wishesSince(since).some(isValid)) yield "the rule was deleted for an invalid Service";
    if (ip && ip !== home?.ip) {
      const settings = this.wishesSince(home?.since ?? 0);
      if (home && new Set(settings.map(placeOf)).size === 1) yield `${home.ip} was exchanged for ${ip}`;
      const asksForKind = ({ type = "External" }: Wish) =>
        type !== "Interal" && (type.toLowerCase() === "external") === isPublic(ip);
      const changesKind = home !== undefined && isPublic(home.ip) !== isPublic(ip);
      const exact = ({ type }: Wish) => type !== "INTERNAL" && type !== "EXTERNAL";
      if ((changesKind || !home) && !settings.some((wish) => asksForKind(wish) && (!home || exact(wish)))) {
        yield `no version asked for the kind of ${ip}`;
      }
      this.home = { ip, since };
    } else if (home && !this.scene.holds(this.lb, home.ip)) {
      yield `${home.ip} was let go before a new rule existed`;
      this.home = undefined;
    }
  }

  private wishesSince(time: number) {
    return this.versions.filter(({ until }) => until >= time).map(({ wish }) => wish);
  }

  /** The write's own operation is still running, as may be earlier ones on the same resource. */
  private acceptanceOf({ targetLink }: AppliedWrite) {
    const scope = targetLink.includes("/global/") ? "global" : `regions/${this.gce.region}`;
    const { items } = this.gce.project.collection<any>(`${scope}/operations`);
    const running = items.filter((each) => each.status !== "DONE" && each.targetLink === targetLink);
    return Math.min(Date.now(), ...running.map(({ insertTime }) => Date.parse(insertTime)));
  }

  private probes(): Probe[] {
    const ip = this.scene.rule(this.lb)?.IPAddress;
    if (ip === undefined) return [];
    return SOURCES.flatMap((source) =>
      (["TCP", "UDP"] as const).flatMap((protocol) => this.ports.map((port) => ({ source, ip, protocol, port }))),
    );
  }

  private passes(probe: Probe) {
    return this.gce.reach(probe).length > 0;
  }
}
