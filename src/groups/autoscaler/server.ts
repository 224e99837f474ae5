import { type handleUnaryCall, Server, ServerCredentials, status } from "@grpc/grpc-js";
import type { Settings } from "../../config/settings.ts";
import { isComputeError } from "../../gce/errors.ts";
import { connectGroups } from "../connect.ts";
import { GroupNotFoundError, type GroupsOptions } from "../groups.ts";
import { InvalidInputError } from "../../runtime/errors.ts";
import { refuseWrite } from "../../fleet/connect.ts";
import { connectCompute } from "../../gce/cloud.ts";
import { connectKube } from "../../kube/connect.ts";
import { abortable, aborted, NEVER_ABORTED, withDeadline } from "../../runtime/abort.ts";
import { logFailure } from "../../runtime/bugs.ts";
import { Changes } from "../../runtime/changes.ts";
import { repeat } from "../../runtime/clock.ts";
import { createRuntime, type Logger, type Runtime } from "../../runtime/runtime.ts";
import { messageOf } from "../../runtime/text.ts";
import { VERSION } from "../../runtime/version.ts";
import { SecurePort } from "../../serving/secure-port.ts";
import { listen } from "./listener.ts";
import { cloudProviderMethods, type Method, type Request, UnimplementedError } from "./methods.ts";
import { CLOUD_PROVIDER } from "./protocol.ts";
import { Registry } from "./registry.ts";
import { requestCounter } from "./request-count.ts";
import { Scaler } from "./scaler.ts";
import type { AutoscalerSettings } from "./settings.ts";
import { Spellings } from "./spellings.ts";
import { Startups } from "./startups.ts";

const SECONDS_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60];
/** Shorter than a Pod's default termination grace period of 30 seconds. */
const SHUTDOWN_DEADLINE_MS = 25_000;

export interface AutoscalerSetup {
  readonly settings: Settings;
  readonly autoscaler: AutoscalerSettings;
  readonly providers: GroupsOptions;
}

/** Serves Cluster Autoscaler until the signal aborts, then lets calls under way finish. */
export async function runAutoscaler(
  { settings, autoscaler, providers }: AutoscalerSetup,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const { flags, gce: config } = settings;
  const securePort = await SecurePort.prepare(flags);
  const runtime = createRuntime({
    log,
    metrics: securePort?.metrics,
    guardWrite: flags.dryRun ? refuseWrite : undefined,
    onComputeCall: securePort && requestCounter(securePort.metrics),
  });
  const { groups, gce } = await connectGroups(connectCompute(config, flags, runtime), providers, process.env);
  const registry = new Registry(groups, gce.cloud, autoscaler, runtime);
  const scaler = new Scaler(groups, registry, new Changes(flags.dryRun, log), runtime.clock);
  runtime.metrics.gauge(
    {
      name: "gce_ccm_autoscaler_groups",
      help: "Groups of this server. Only those that can be read are offered to the autoscaler.",
      labelNames: ["readable"],
    },
    () => {
      const offered = registry.offered.length;
      return [
        [offered, { readable: "true" }],
        [registry.all.length - offered, { readable: "false" }],
      ];
    },
  );

  const server = new Server();
  const methods = cloudProviderMethods({
    registry,
    scaler,
    spellings: new Spellings(gce.cloud, runtime.clock),
    startups: new Startups(runtime.clock),
    catalog: groups.gce,
    kubeProxyCpus: autoscaler.kubeProxyCpus,
  });
  server.addService(
    CLOUD_PROVIDER,
    Object.fromEntries(Object.entries(methods).map(([name, method]) => [name, handlerOf(name, method, runtime)])),
  );
  // TLS ends in our own listener, since grpc-js has no stable way to change certificates.
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  // The cluster is needed only to check who may read the metrics.
  const client =
    flags.kubeconfig || process.env.KUBERNETES_SERVICE_HOST ? await connectKube(flags, runtime) : undefined;
  await securePort?.listen({ client, ready: () => registry.ready, runtime }, signal);
  const port = await listen(autoscaler, (socket) => injector.injectConnection(socket), runtime, signal);
  await Promise.race([registry.refresh(), aborted(signal)]);
  log.info(
    { version: VERSION, port, tls: autoscaler.tls !== undefined, groups: registry.all.length },
    "Serving the autoscaler",
  );

  // The autoscaler cannot call Refresh on a Pod that is not ready, so the server retries by itself until it is.
  void repeat(runtime.clock, signal, async () => {
    if (!registry.ready) await registry.refresh();
    return registry.ready ? Infinity : 5000;
  });
  await aborted(signal);
  const drained = new Promise((resolve) => server.tryShutdown(resolve)).then(() => scaler.idle());
  await withDeadline(SHUTDOWN_DEADLINE_MS, NEVER_ABORTED, (deadline) => abortable(drained, deadline)).catch(() =>
    server.forceShutdown(),
  );
}

function handlerOf(name: string, method: Method, runtime: Runtime): handleUnaryCall<Request, object> {
  const { clock, metrics } = runtime;
  const observe = metrics.histogram(
    {
      name: "gce_ccm_autoscaler_request_duration_seconds",
      help: "Time to answer the autoscaler.",
      labelNames: ["method", "code"],
    },
    SECONDS_BUCKETS,
  );
  const count = metrics.counter({
    name: "gce_ccm_autoscaler_requests_total",
    help: "Calls from the autoscaler that were answered.",
    labelNames: ["method", "code"],
  });
  return async (call, respond) => {
    const startedAt = clock.now();
    const cancelled = new AbortController();
    let answered = false;
    // grpc-js also emits "cancelled" after a normal reply, when an abort would only waste time on a stack trace.
    call.once("cancelled", () => answered || cancelled.abort(new Error("the caller gave up")));
    let code = status.OK;
    try {
      respond(null, (await method(call.request, cancelled.signal)) ?? {});
    } catch (error) {
      code = codeOf(error);
      if (code !== status.UNIMPLEMENTED) {
        logFailure(runtime, error, { method: name, group: call.request.id }, "A call failed");
      }
      respond({ code, details: messageOf(error) });
    }
    answered = true;
    const labels = { method: name, code: status[code] };
    count(labels);
    observe((clock.now() - startedAt) / 1000, labels);
  };
}

function codeOf(error: unknown): status {
  if (error instanceof UnimplementedError) return status.UNIMPLEMENTED;
  if (error instanceof GroupNotFoundError) return status.NOT_FOUND;
  if (error instanceof InvalidInputError) return status.FAILED_PRECONDITION;
  return isComputeError(error, "quota") ? status.RESOURCE_EXHAUSTED : status.UNAVAILABLE;
}
