import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import { onAbort } from "./abort.ts";
import type { Labels, Metrics, MetricSpec } from "./metrics.ts";
import { VERSION } from "./version.ts";

type Collector = Parameters<Metrics["gauge"]>[1];

/** The only module that knows prom-client. */
export class PrometheusMetrics implements Metrics {
  private readonly registry = new Registry();
  private readonly collectors = new Map<string, Set<Collector>>();

  constructor() {
    this.gauge({ name: "gce_ccm_build_info", help: "Always 1.", labelNames: ["version"] }, () => [
      [1, { version: VERSION }],
    ]);
    // The Lease depends on the event loop, so its lag is among these. Sampling it more often would cost idle CPU.
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 100 });
  }

  get contentType(): string {
    return this.registry.contentType;
  }

  render(): Promise<string> {
    return this.registry.metrics();
  }

  counter(spec: MetricSpec, series: readonly Labels[] = []): (labels?: Labels) => void {
    const counter =
      (this.registry.getSingleMetric(spec.name) as Counter | undefined) ?? new Counter(this.configOf(spec));
    for (const labels of series) counter.inc(labels, 0);
    return (labels = {}) => counter.inc(labels);
  }

  histogram(spec: MetricSpec, buckets: readonly number[]): (value: number, labels?: Labels) => void {
    const known = this.registry.getSingleMetric(spec.name) as Histogram | undefined;
    const histogram = known ?? new Histogram({ ...this.configOf(spec), buckets: [...buckets] });
    return (value, labels = {}) => histogram.observe(labels, value);
  }

  gauge(spec: MetricSpec, collector: Collector, until?: AbortSignal): void {
    const known = this.collectors.get(spec.name);
    const collectors = (known ?? new Set<Collector>()).add(collector);
    if (until) onAbort(until, () => collectors.delete(collector));
    if (known) return;
    this.collectors.set(spec.name, collectors);
    new Gauge({
      ...this.configOf(spec),
      collect(): void {
        this.reset();
        for (const collect of collectors) for (const [value, labels = {}] of collect()) this.set(labels, value);
      },
    });
  }

  private configOf({ name, help, labelNames = [] }: MetricSpec): Required<MetricSpec> & { registers: Registry[] } {
    return { name, help, labelNames, registers: [this.registry] };
  }
}
