export type Labels = Readonly<Record<string, string>>;

export interface MetricSpec {
  readonly name: string;
  readonly help: string;
  readonly labelNames?: readonly string[];
}

/** Declaring a name again returns the same metric, or adds to the same gauge. */
export interface Metrics {
  /** `series` start at 0, without which Prometheus would miss their first increase. */
  counter(spec: MetricSpec, series?: readonly Labels[]): (labels?: Labels) => void;
  histogram(spec: MetricSpec, buckets: readonly number[]): (value: number, labels?: Labels) => void;
  /** `collect` runs at each scrape. */
  gauge(spec: MetricSpec, collect: () => Iterable<readonly [value: number, labels?: Labels]>): void;
}

export const noMetrics: Metrics = { counter: () => () => {}, histogram: () => () => {}, gauge: () => {} };
