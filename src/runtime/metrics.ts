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
  /** `collect` runs at each scrape, until the signal aborts. */
  gauge(
    spec: MetricSpec,
    collect: () => Iterable<readonly [value: number, labels?: Labels]>,
    until?: AbortSignal,
  ): void;
}

export const noMetrics: Metrics = { counter: () => () => {}, histogram: () => () => {}, gauge: () => {} };

/** Removes gauges when the signal aborts, so that a part that has stopped neither reports nor stays in memory. */
export function metricsUntil(metrics: Metrics, signal: AbortSignal): Metrics {
  return {
    counter: (spec, series) => metrics.counter(spec, series),
    histogram: (spec, buckets) => metrics.histogram(spec, buckets),
    gauge: (spec, collect) => metrics.gauge(spec, collect, signal),
  };
}
