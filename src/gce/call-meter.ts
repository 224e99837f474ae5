import type { Labels } from "../runtime/metrics.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { ComputeError } from "./errors.ts";
import { parseResourcePath } from "./names.ts";

const LABEL_NAMES = ["request", "region", "zone", "version"];
const SECONDS_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];
const ACTION_BY_METHOD: Readonly<Record<string, string>> = { POST: "create", PUT: "update" };

/** Records each Compute call under upstream's metric names, and in the trace log. */
export class CallMeter {
  private readonly observe: (seconds: number, labels: Labels) => void;
  private readonly countError: (labels: Labels) => void;

  constructor(private readonly runtime: Runtime) {
    const { metrics } = runtime;
    this.observe = metrics.histogram(
      {
        name: "cloudprovider_gce_api_request_duration_seconds",
        help: "Latency of Compute calls.",
        labelNames: LABEL_NAMES,
      },
      SECONDS_BUCKETS,
    );
    this.countError = metrics.counter({
      name: "cloudprovider_gce_api_request_errors",
      help: "Compute calls that failed. A 404 that names the resource is an answer, not a failure.",
      labelNames: LABEL_NAMES,
    });
  }

  record({ method, path }: { method: string; path: string }, sentAt: number, error?: ComputeError): void {
    const { collection, name, verb, region = "<n/a>", zone = "<n/a>" } = parseResourcePath(path);
    const listing = method === "GET" && name === undefined;
    const action = verb ?? (listing ? "list" : (ACTION_BY_METHOD[method] ?? method));
    const labels = { request: `${collection}_${action}`.toLowerCase(), region, zone, version: "v1" };
    const tookMs = this.runtime.clock.now() - sentAt;
    this.observe(tookMs / 1000, labels);
    this.runtime.onComputeCall?.(collection, action);
    if (error && error.kind !== "notFound") this.countError(labels);
    this.runtime.log.trace({ method, path, tookMs: Math.round(tookMs), error: error?.kind }, "Compute call");
  }
}
