import type { Metrics } from "../../runtime/metrics.ts";
import type { Runtime } from "../../runtime/runtime.ts";

/** Counts Compute calls under the name and labels of Cluster Autoscaler's own GCE provider, which dashboards use. */
export function requestCounter(metrics: Metrics): Runtime["onComputeCall"] {
  const count = metrics.counter({
    name: "cluster_autoscaler_gce_request_count",
    help: "Compute calls, by resource and verb.",
    labelNames: ["resource", "verb"],
  });
  return (collection, action) => count({ resource: snakeCase(collection), verb: snakeCase(action) });
}

function snakeCase(name: string): string {
  return name.replace(/([a-z])([A-Z])/g, "$1_$2").toLowerCase();
}
