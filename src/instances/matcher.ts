import type { Cloud } from "../gce/cloud.ts";
import { isComputeError } from "../gce/errors.ts";
import { isProjectNumber, isResourceName, providerIdOf, type VmRef } from "../gce/names.ts";
import type { Inventory } from "./inventory.ts";
import {
  chooseVm,
  dnsNameOfProject,
  type Match,
  type NodeClaims,
  type NodeName,
  parseNodeName,
} from "./match.ts";
import { namesOf } from "./vm.ts";
import type { Found, Lookup } from "./zone-reader.ts";

/** Finds the VM behind a name, anywhere in the region. Every answer comes from requests made after the call. */
export class Matcher {
  constructor(
    private readonly cloud: Cloud,
    private readonly inventory: Inventory,
  ) {}

  /** Throws when a zone that could change the answer cannot be read. */
  async match(claims: NodeClaims, signal: AbortSignal): Promise<Match> {
    const { project } = this.cloud;
    const name = parseNodeName(claims.name);
    const { dnsProject } = name;
    if (dnsProject && !isProjectNumber(project) && dnsProject !== dnsNameOfProject(project)) {
      return { kind: "elsewhere", dnsProject };
    }
    const region = name.zone
      ? { names: [name.zone], complete: true }
      : await this.cloud.zones.get(signal);
    const refs = isResourceName(name.firstLabel)
      ? region.names.map((zone) => ({ project, zone, name: name.firstLabel }))
      : [];
    const candidates = new Map<string, Found>();
    const choose = (lookups: readonly Lookup[]): Match => {
      for (const found of lookups)
        if (found.kind === "found") candidates.set(providerIdOf(found.vm), found);
      const [first, ...rest] = candidates.values();
      return first
        ? chooseVm(claims, [first, ...rest])
        : { kind: "none", zones: region.names, wholeRegion: region.complete };
    };

    const results = await Promise.allSettled(refs.map((ref) => this.inventory.lookup(ref, signal)));
    const lookups = results.flatMap((result) =>
      result.status === "fulfilled" ? result.value : [],
    );
    const failure = results.find((result) => result.status === "rejected");
    let match = choose(lookups);
    // An address or a zone label would have decided against a namesake in a zone that is down, too.
    if (match.kind === "matched" && match.by !== "name") return match;
    if (failure) throw failure.reason;
    if (match.kind === "matched" && isOwnName(claims.name, name, match.found)) return match;

    if (name.form !== "internal")
      match = choose(await this.byHostname(claims.name, region.names, signal));
    if (match.kind === "matched") return match;
    const unlisted = refs.filter((_, index) => lookups[index]?.kind === "unlisted");
    return choose(await this.confirm(unlisted, signal));
  }

  /** A get in each zone, since absence from a list proves nothing. */
  confirm(refs: readonly VmRef[], signal: AbortSignal): Promise<Lookup[]> {
    return Promise.all(refs.map((ref) => this.inventory.get(ref, signal)));
  }

  private async byHostname(
    name: string,
    zones: readonly string[],
    signal: AbortSignal,
  ): Promise<Found[]> {
    const { project } = this.cloud;
    try {
      return (
        await Promise.all(
          zones.map((zone) => this.inventory.search({ project, zone }, name, signal)),
        )
      ).flat();
    } catch (error) {
      // Without permission to list, names still match by gets.
      if (isComputeError(error, "denied")) return [];
      throw error;
    }
  }
}

/** False when the Node's name could as well be another VM's custom host name. */
function isOwnName(nodeName: string, { form }: NodeName, { vm }: Found): boolean {
  if (form === "internal") return true;
  return vm.hostname === undefined
    ? form === "bare"
    : namesOf({ ...vm, name: vm.hostname }).includes(nodeName);
}
