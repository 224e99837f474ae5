import type { Cloud } from "../gce/cloud.ts";
import { ignoring } from "../gce/errors.ts";
import { isProjectNumber, isResourceName, providerIdOf, type VmRef } from "../gce/names.ts";
import { type Clock, systemClock } from "../runtime/clock.ts";
import type { Inventory } from "./inventory.ts";
import { chooseVm, dnsNameOfProject, type Match, type NodeClaims, type NodeName, parseNodeName } from "./match.ts";
import { namesOf } from "./vm.ts";
import type { Found, Lookup } from "./zone-reader.ts";

/** Once one zone has decided the match, how long to wait for other zones to report a VM of the same name. */
const SLOW_ZONE_GRACE_MS = 2000;

/** Finds the VM behind a name, anywhere in the region. Every answer comes from requests made after the call. */
export class Matcher {
  constructor(
    private readonly cloud: Cloud,
    private readonly inventory: Inventory,
    private readonly clock: Clock = systemClock,
  ) {}

  /** Throws when a zone that could change the answer cannot be read. */
  async match(claims: NodeClaims, signal: AbortSignal): Promise<Match> {
    const { project } = this.cloud;
    const name = parseNodeName(claims.name);
    const { dnsProject } = name;
    if (dnsProject && !isProjectNumber(project) && dnsProject !== dnsNameOfProject(project)) {
      return { kind: "elsewhere", dnsProject };
    }
    const region = name.zone ? { names: [name.zone], complete: true } : await this.cloud.zones.get(signal);
    const refs = isResourceName(name.firstLabel)
      ? region.names.map((zone) => ({ project, zone, name: name.firstLabel }))
      : [];
    const candidates = new Map<string, Found>();
    const denied = region.complete ? [] : ["compute.zones.list"];
    const choose = (lookups: readonly Lookup[]): Match => {
      for (const found of lookups) if (found.kind === "found") candidates.set(providerIdOf(found.vm), found);
      // Sorted, so that a refusal reads the same whichever zone answered first.
      const [first, ...rest] = [...candidates.keys()].sort().flatMap((key) => candidates.get(key) ?? []);
      if (first) return chooseVm(claims, [first, ...rest]);
      return denied.length > 0
        ? { kind: "unknown", zones: region.names, denied }
        : { kind: "none", zones: region.names };
    };

    const pending = refs.map((ref) => this.inventory.lookup(ref, signal));
    await this.untilDecided(pending, (lookup) => isDecided(claims.name, name, choose([lookup])));
    let match = choose([]);
    if (isDecided(claims.name, name, match)) return match;
    const lookups = await Promise.all(pending);
    match = choose(lookups);
    if (match.kind === "matched" && isOwnName(claims.name, name, match.found)) return match;

    if (name.form !== "internal") {
      const named = await this.byHostname(claims.name, region.names, signal);
      if (named === undefined) denied.push("compute.instances.list");
      match = choose(named ?? []);
    }
    if (match.kind === "matched") return match;
    const unlisted = refs.filter((_, index) => lookups[index]?.kind === "unlisted");
    return choose(await this.confirm(unlisted, signal));
  }

  /** A get in each zone, since absence from a list proves nothing. */
  confirm(refs: readonly VmRef[], signal: AbortSignal): Promise<Lookup[]> {
    return Promise.all(refs.map((ref) => this.inventory.get(ref, signal)));
  }

  /** Waits for every zone, but only briefly once one of them `decides`. */
  private async untilDecided(pending: readonly Promise<Lookup>[], decides: (lookup: Lookup) => boolean): Promise<void> {
    let cancel: (() => void) | undefined;
    await new Promise<void>((resolve) => {
      const answers = pending.map(async (lookup) => {
        if (decides(await lookup)) cancel ??= this.clock.after(SLOW_ZONE_GRACE_MS, resolve);
      });
      void Promise.allSettled(answers).then(() => resolve());
    });
    cancel?.();
  }

  /** Undefined when we may not list VMs. Nodes that are named after their VM can then still be matched by gets. */
  private async byHostname(name: string, zones: readonly string[], signal: AbortSignal): Promise<Found[] | undefined> {
    const { project } = this.cloud;
    const searches = zones.map((zone) => this.inventory.search({ project, zone }, name, signal));
    return (await Promise.all(searches).catch(ignoring("denied")))?.flat();
  }
}

/** Whether the match would also beat a VM that we have not seen, such as one in a zone that is down. */
function isDecided(nodeName: string, name: NodeName, match: Match): boolean {
  if (match.kind !== "matched" || match.by === "name") return false;
  // A zone label cannot rule out another VM in the same zone whose custom host name is the Node's name.
  return match.by === "name and address" || isOwnName(nodeName, name, match.found);
}

/** False when the Node's name could as well be another VM's custom host name. */
function isOwnName(nodeName: string, { form }: NodeName, { vm }: Found): boolean {
  if (form === "internal") return true;
  return vm.hostname === undefined ? form === "bare" : namesOf({ ...vm, name: vm.hostname }).includes(nodeName);
}
