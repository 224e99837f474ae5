import type { Metrics } from "../../runtime/metrics.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { snakeCase } from "../gce/names.ts";

/** Counts Compute calls under the name and labels of Cluster Autoscaler's own GCE provider, which dashboards use. */
export function requestCounter(metrics: Metrics): Runtime["onComputeCall"] {
  const count = metrics.counter({
    name: "cluster_autoscaler_gce_request_count",
    help: "Compute calls, by resource and verb.",
    labelNames: ["resource", "verb"],
  });
  return (collection, action) => count({ resource: snakeCase(collection), verb: snakeCase(action) });
}
