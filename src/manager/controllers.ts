import type { ControllerName, Settings } from "../config/settings.ts";
import type { ControllerParts } from "../controllers/controller.ts";
import { LifecycleController } from "../controllers/lifecycle/controller.ts";
import { LoadBalancerController } from "../controllers/load-balancers/controller.ts";
import { createServiceCache } from "../controllers/load-balancers/services.ts";
import { NodeController } from "../controllers/node/controller.ts";
import { aliasPolicyOf } from "../controllers/pod-cidrs/aliases.ts";
import { CloudAllocator } from "../controllers/pod-cidrs/cloud-allocator.ts";
import { RangeAllocator } from "../controllers/pod-cidrs/range-allocator.ts";
import { RouteController } from "../controllers/routes/controller.ts";
import type { Cloud } from "../gce/cloud.ts";
import { Fleet } from "../instances/fleet.ts";
import { Sweeper } from "../instances/sweeper.ts";
import type { KubeClient } from "../kube/client.ts";
import { isKubeError } from "../kube/errors.ts";
import { EventRecorder } from "../kube/events.ts";
import { Heartbeats } from "../kube/heartbeats.ts";
import { createNodeCache, type NodeCache } from "../kube/nodes.ts";
import { serviceAccountClient } from "../kube/service-accounts.ts";
import { Changes } from "../runtime/changes.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Progress, Worker } from "../runtime/worker.ts";
import type { Readiness } from "../serving/secure-port.ts";
import { PROVIDER_ACCOUNT, SERVICE_ACCOUNTS } from "./identities.ts";
import type { Handicap } from "./leadership.ts";
import { lifecyclePolicyOf, nodePolicyOf, routePolicyOf } from "./policies.ts";

const WARM_UP_MS = 1000;

/** The chosen controllers, wired to one watch cache and one inventory. */
export class ControllerSet implements Progress {
  readonly changes: Changes;
  private synced = false;
  /** What the controllers cannot work without, by kind. Kubelets' Leases are not among them. */
  private readonly caches = new Map<string, Pick<NodeCache, "health" | "fault" | "synced">>();
  private readonly fleet: Fleet;
  private readonly heartbeats: Heartbeats;
  private readonly workers: Worker[];
  private readonly accounts = new Map<string, KubeClient>();

  constructor(
    private readonly settings: Settings,
    cloud: Cloud,
    private readonly client: KubeClient,
    private readonly runtime: Runtime,
  ) {
    const { flags, controllers } = settings;
    this.changes = new Changes(flags.dryRun, runtime.log, flags.once);
    this.fleet = new Fleet(cloud, createNodeCache(client, runtime), flags.enableMultiProject, runtime);
    this.caches.set("Nodes", this.fleet.nodes);
    this.heartbeats = new Heartbeats(client, this.fleet.nodes, runtime);
    this.workers = [
      this.fleet,
      new Sweeper(this.fleet, flags.nodeStatusUpdateFrequencyMs, runtime),
      ...[...controllers].flatMap((name) => this.workersOf(name)),
    ];
    runtime.metrics.gauge(
      {
        name: "running_managed_controllers",
        help: "1 for each controller that runs.",
        labelNames: ["name", "manager"],
      },
      () => [...controllers].map((name) => [1, { name, manager: "cloud-controller-manager" }]),
    );
  }

  get busy(): boolean {
    return !this.synced || this.workers.some(({ progress }) => progress.busy);
  }

  get failures(): string[] {
    return this.workers.flatMap(({ progress }) => progress.failures);
  }

  /** The cache that has been failing longest, if any is. */
  get handicap(): Handicap | undefined {
    const handicaps = [...this.caches].flatMap(([kind, { fault }]) => {
      if (fault === undefined) return [];
      const why = isKubeError(fault.error, "denied") ? "access is denied" : "the request fails";
      return { ...fault, cause: `${kind} cannot be ${fault.verb}ed: ${why}` };
    });
    return handicaps.sort((a, b) => a.since - b.since)[0];
  }

  get readiness(): Readiness {
    const [starting] = [...this.caches].find(([, { health }]) => health.state === "starting") ?? [];
    const cause = this.handicap?.cause ?? (starting && `${starting} are not yet listed and watched`);
    return cause ? { cause } : this.synced;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { nodes, cloud } = this.fleet;
    const { clock, log } = this.runtime;
    // Fetched now, so that the first Node waits for neither the zones nor a token. Failures surface there.
    const warm = Promise.allSettled([cloud.zones.get(signal), this.caches.get("Services")?.synced(signal)]);
    const afterSync = async (): Promise<void> => {
      await nodes.synced(signal);
      const running = Promise.all(this.workers.map((worker) => worker.run(signal)));
      await Promise.race([running, warm, clock.sleep(WARM_UP_MS, signal).catch(() => {})]);
      this.synced = true;
      log.info({ controllers: [...this.settings.controllers] }, "Controllers started");
      await running;
    };
    await Promise.all([nodes.run(signal), afterSync()]);
  }

  private workersOf(name: ControllerName): Worker[] {
    const { settings, client, heartbeats, runtime } = this;
    switch (name) {
      case "cloud-node-controller": {
        // Leases are watched only for the lifecycle controller, but the node controller then uses them too.
        const leases = settings.controllers.has("cloud-node-lifecycle-controller") ? heartbeats : undefined;
        return [new NodeController(this.partsFor(name), nodePolicyOf(settings), leases)];
      }
      case "cloud-node-lifecycle-controller":
        return [heartbeats, new LifecycleController(this.partsFor(name), heartbeats, lifecyclePolicyOf(settings))];
      case "node-ipam-controller": {
        const { podNetwork, gce, controllers } = settings;
        const parts = this.partsFor(name, "cidrAllocator");
        if (podNetwork.allocator === "RangeAllocator") return [new RangeAllocator(parts, podNetwork)];
        const aliases = aliasPolicyOf(podNetwork, gce.secondaryRangeName);
        return [new CloudAllocator(parts, aliases, !controllers.has("node-route-controller"))];
      }
      case "node-route-controller":
        return [new RouteController(this.partsFor(name, "route_controller"), routePolicyOf(settings))];
      case "service-lb-controller": {
        const { once, loadBalancerSyncPeriodMs } = settings.flags;
        const parts = this.partsFor(name, "service-controller");
        const services = createServiceCache(client, runtime);
        this.caches.set("Services", services);
        return [
          new LoadBalancerController(
            parts,
            services,
            this.clientOf(PROVIDER_ACCOUNT),
            once ? Infinity : loadBalancerSyncPeriodMs,
          ),
        ];
      }
    }
  }

  private partsFor(name: ControllerName, eventSource: string = name): ControllerParts {
    const { fleet, changes, runtime } = this;
    const client = this.clientOf(SERVICE_ACCOUNTS[name]);
    const events = new EventRecorder(changes.dryRun ? undefined : client, eventSource, runtime);
    return { fleet, client, events, changes, runtime };
  }

  /** Watches stay on the main identity, as does a dry run, since asking for a token is a write. */
  private clientOf(account: string): KubeClient {
    const { useServiceAccountCredentials, dryRun } = this.settings.flags;
    if (!useServiceAccountCredentials || dryRun) return this.client;
    const client = this.accounts.get(account) ?? serviceAccountClient(this.client, account, this.runtime.clock);
    this.accounts.set(account, client);
    return client;
  }
}
