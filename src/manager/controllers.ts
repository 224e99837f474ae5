import type { Settings } from "../config/settings.ts";
import type { ControllerDefinition, RequiredCache, StartParts } from "../controllers/definition.ts";
import type { Cloud } from "../gce/cloud.ts";
import { Fleet } from "../fleet/fleet.ts";
import { Sweeper } from "../fleet/sweeper.ts";
import type { KubeClient } from "../kube/client.ts";
import { isKubeError } from "../kube/errors.ts";
import { EventRecorder } from "../kube/events.ts";
import { Heartbeats } from "../fleet/heartbeats.ts";
import { createNodeCache } from "../kube/nodes.ts";
import { serviceAccountClient } from "../kube/service-accounts.ts";
import { Changes } from "../runtime/changes.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Progress, Worker } from "../runtime/worker.ts";
import type { Readiness } from "../serving/secure-port.ts";
import { definitionsOf } from "./definitions.ts";
import type { Handicap } from "./leadership.ts";

const WARM_UP_MS = 1000;

/** The chosen controllers, wired to one watch cache and one inventory. */
export class ControllerSet implements Progress {
  readonly changes: Changes;
  private synced = false;
  /** What the controllers cannot work without, by kind. Kubelets' Leases are not among them. */
  private readonly caches = new Map<string, RequiredCache>();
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
      ...definitionsOf(controllers).flatMap((definition) => definition.start(this.partsFor(definition))),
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
    const synced = [...this.caches.values()].map((cache) => cache.synced(signal));
    const warm = Promise.allSettled([cloud.zones.get(signal), ...synced]);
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

  private partsFor({ name, account, eventSource = name }: ControllerDefinition): StartParts {
    const { settings, fleet, heartbeats, changes, runtime } = this;
    const client = this.clientOf(account);
    return {
      settings,
      fleet,
      heartbeats,
      client,
      events: new EventRecorder(changes.dryRun ? undefined : client, eventSource, runtime),
      changes,
      runtime,
      clientOf: (other) => this.clientOf(other),
      require: (kind, create) => {
        const cache = create(this.client, runtime);
        this.caches.set(kind, cache);
        return cache;
      },
    };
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
