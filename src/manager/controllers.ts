import type { Settings } from "../config/settings.ts";
import type { Worker } from "../controllers/controller.ts";
import type { ControllerDefinition, StartParts } from "../controllers/definition.ts";
import type { Connection } from "../fleet/connect.ts";
import { Fleet } from "../fleet/fleet.ts";
import { Heartbeats } from "../fleet/heartbeats.ts";
import { Sweeper } from "../fleet/sweeper.ts";
import type { KubeClient } from "../kube/client.ts";
import { EventRecorder } from "../kube/events.ts";
import { createNodeCache } from "../kube/nodes.ts";
import { serviceAccountClient } from "../kube/service-accounts.ts";
import { getOrInsert } from "../runtime/collections.ts";
import { RequiredCaches } from "./caches.ts";
import { definitionsOf } from "./definitions.ts";

const WARM_UP_MS = 1000;

/** What the process does for one term: run the controllers, or a dry run in their place. */
export interface Duty {
  readonly caches: RequiredCaches;
  /** Calls `onStarted` once the Nodes are listed and work has begun. The caches are run beside it. */
  run(signal: AbortSignal, onStarted: () => void): Promise<void>;
}

/** The chosen controllers, wired to one watch cache and one inventory. */
export class ControllerSet implements Duty {
  readonly caches = new RequiredCaches();
  private readonly fleet: Fleet;
  private readonly heartbeats: Heartbeats;
  private readonly workers: Worker[];
  private readonly accounts = new Map<string, KubeClient>();

  constructor(
    private readonly settings: Settings,
    private readonly connection: Connection,
  ) {
    const { flags, controllers } = settings;
    const { cloud, client, runtime } = connection;
    const nodes = this.caches.add("Nodes", createNodeCache(client, runtime));
    this.fleet = new Fleet(cloud, nodes, flags.enableMultiProject, runtime);
    this.heartbeats = new Heartbeats(client, nodes, runtime);
    this.workers = [
      this.fleet,
      new Sweeper(this.fleet, flags.nodeStatusUpdateFrequencyMs, runtime),
      ...definitionsOf(controllers).flatMap((definition) => definition.start(this.partsFor(definition))),
    ];
  }

  async run(signal: AbortSignal, onStarted: () => void): Promise<void> {
    const { cloud, runtime } = this.connection;
    // The zones are fetched now, so that the first Node waits for neither them nor a token. If that fails, the
    // first Node's own lookup reports it.
    const warm = Promise.allSettled([cloud.zones.get(signal), ...this.caches.all.map((each) => each.synced(signal))]);
    await this.fleet.nodes.synced(signal);
    const running = Promise.all(this.workers.map((worker) => worker.run(signal)));
    await Promise.race([running, warm, runtime.clock.sleep(WARM_UP_MS, signal).catch(() => {})]);
    onStarted();
    await running;
  }

  private partsFor({ name, account, eventSource = name }: ControllerDefinition): StartParts {
    const { settings, fleet, heartbeats } = this;
    const { client: mainClient, runtime } = this.connection;
    const client = this.clientOf(account);
    return {
      settings,
      fleet,
      heartbeats,
      client,
      events: new EventRecorder(client, eventSource, runtime),
      runtime,
      mainClient,
      clientOf: (other) => this.clientOf(other),
      require: (kind, create) => this.caches.add(kind, create(mainClient, runtime)),
    };
  }

  private clientOf(account: string): KubeClient {
    const { client: mainClient, runtime } = this.connection;
    if (!this.settings.flags.useServiceAccountCredentials) return mainClient;
    return getOrInsert(this.accounts, account, () => serviceAccountClient(mainClient, account, runtime.clock));
  }
}
