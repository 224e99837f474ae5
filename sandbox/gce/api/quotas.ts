import { statusError } from "../http/errors.ts";
import type { Project } from "../state/project.ts";

const DEFAULT_LIMITS = {
  readsPerRegion: 1500,
  writesPerRegion: 1500,
  globalReads: 1500,
  globalWrites: 1500,
  projectMetadataWrites: 36,
  /** A unit is 10,000 resources filtered out. */
  filteredListOverhead: 75,
};

export type QuotaMetric = keyof typeof DEFAULT_LIMITS;

/** Units a minute. `true` is Compute's defaults, which also fill any gaps; `false` is no limits. */
export type QuotaSettings = boolean | Partial<Record<QuotaMetric, number>>;

/** Rate quotas, counted per project and region in fixed clock minutes. */
export class Quotas {
  readonly #now: () => number;
  readonly #used = new Map<string, number>();
  #limits: Record<QuotaMetric, number> | undefined;
  #minute = 0;

  constructor(now: () => number) {
    this.#now = now;
  }

  /** Also forgets what has been used. */
  configure(settings: QuotaSettings): void {
    this.#limits = settings ? { ...DEFAULT_LIMITS, ...(settings === true ? {} : settings) } : undefined;
    this.#used.clear();
  }

  charge(project: Project, region: string | undefined, metric: QuotaMetric, units = 1): void {
    if (!this.#limits) return;
    const minute = Math.floor(this.#now() / 60_000);
    if (minute !== this.#minute) this.#used.clear();
    this.#minute = minute;
    const key = `${project.id} ${region} ${metric}`;
    const used = (this.#used.get(key) ?? 0) + units;
    if (used > this.#limits[metric]) {
      throw statusError(
        403,
        "rateLimitExceeded",
        `Quota exceeded for quota metric '${metric}' and limit '${metric} per minute' of service 'compute.googleapis.com' for consumer 'project_number:${project.number}'.`,
      );
    }
    this.#used.set(key, used);
  }

  chargeFiltering(project: Project, region: string | undefined, filteredOut: number): void {
    if (filteredOut > 10_000) this.charge(project, region, "filteredListOverhead", Math.floor(filteredOut / 10_000));
  }
}
