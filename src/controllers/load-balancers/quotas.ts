import type { Cloud } from "../../gce/cloud.ts";
import { ComputeError, ignoring } from "../../gce/errors.ts";
import { projectPath } from "../../gce/names.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import { backoffMs, type Clock } from "../../runtime/clock.ts";
import { Expiring } from "../../runtime/expiring.ts";

const FIRST_PROBE_GAP_MS = 2000;
const LONGEST_PROBE_GAP_MS = 30_000;
/** Each success lets this many more Services try, so a raised quota is used quickly but not by all at once. */
const TURNS_PER_SUCCESS = 4;

/** The quotas that a resource which is deleted and made again counts against. */
const METRICS: Readonly<Record<string, readonly string[]>> = {
  forwardingRules: ["FORWARDING_RULES", "EXTERNAL_NETWORK_LB_FORWARDING_RULES"],
  targetPools: ["TARGET_POOLS"],
};

interface Quota {
  readonly metric: string;
  readonly limit: number;
  readonly usage?: number;
}

/** Checks resource quotas, so that no forwarding rule is deleted that cannot be recreated, and retries stay few. */
export class Quotas {
  /** Usage is never cached, but Services that ask at the same time share one request. */
  private readonly usage: Expiring<Quota[]>;
  /** By the collection in which a creation was refused. */
  private readonly spent = new Map<string, { probes: number; nextProbeAt: number; turns: number }>();

  constructor(
    private readonly cloud: Cloud,
    private readonly clock: Clock,
  ) {
    this.usage = new Expiring(clock, async () => {
      const paths = [projectPath(cloud.project), projectPath(cloud.project, "regions", cloud.region)];
      return { value: (await Promise.all(paths.map((path) => this.read(path)))).flat(), validForMs: 0 };
    });
  }

  /** Throws unless Compute has room for `more` resources in the collection. A replacement needs room for 0. */
  async requireRoom(collection: string, more: number, signal: AbortSignal): Promise<void> {
    const quotas = (await this.usage.get(signal)).filter(({ metric }) => METRICS[collection]?.includes(metric));
    if (quotas.length === 0 && more > 0 && this.spent.get(collection)?.turns === 0) {
      throw new ComputeError("quota", `The quota for ${collection} is spent. Raise it.`);
    }
    const short = quotas.find(({ limit, usage = 0 }) => limit >= 0 && usage + more > limit);
    if (short === undefined) return;
    const { metric, usage = 0, limit } = short;
    throw new ComputeError("quota", `Quota '${metric}' is spent: ${usage} are in use, of ${limit}. Raise it.`);
  }

  refused(collection: string): void {
    const known = this.spent.get(collection);
    this.spent.set(collection, { probes: 0, nextProbeAt: 0, ...known, turns: 0 });
  }

  created(collection: string): void {
    const known = this.spent.get(collection);
    if (known) this.spent.set(collection, { probes: 0, nextProbeAt: 0, turns: known.turns + TURNS_PER_SUCCESS });
  }

  /** Whether a Service that this quota has refused may try again now. They try singly until a creation succeeds. */
  takeTurn(collection: string): boolean {
    const known = this.spent.get(collection);
    if (known === undefined) return true;
    if (known.turns > 0) return known.turns-- > 0;
    const now = this.clock.now();
    if (now < known.nextProbeAt) return false;
    known.nextProbeAt = now + backoffMs(++known.probes, FIRST_PROBE_GAP_MS, LONGEST_PROBE_GAP_MS);
    return true;
  }

  /** If we may not read quotas, none is checked, and a replacement that fails puts the old forwarding rule back. */
  private async read(path: string): Promise<Quota[]> {
    const options = { fields: "quotas", priority: "serving" } as const;
    const reply = this.cloud.compute.get<{ quotas?: Quota[] }>(path, options, NEVER_ABORTED);
    return (await reply.catch(ignoring("denied")))?.quotas ?? [];
  }
}
