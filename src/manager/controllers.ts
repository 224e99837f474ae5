import type { ControllerName, Settings } from "../config/settings.ts";
import type { Controller, ControllerParts } from "../controllers/controller.ts";
import { LifecycleController } from "../controllers/lifecycle/controller.ts";
import { NodeController } from "../controllers/node/controller.ts";
import type { Cloud } from "../gce/cloud.ts";
import { Fleet } from "../instances/fleet.ts";
import { Sweeper } from "../instances/sweeper.ts";
import type { KubeClient } from "../kube/client.ts";
import { EventRecorder } from "../kube/events.ts";
import { Heartbeats } from "../kube/heartbeats.ts";
import { createNodeCache } from "../kube/nodes.ts";
import { Changes } from "../runtime/changes.ts";
import type { Runtime } from "../runtime/runtime.ts";

/** Wires the chosen controllers to one watch cache and one inventory, and runs them until the signal aborts. */
export async function runControllers(
  settings: Settings,
  cloud: Cloud,
  client: KubeClient,
  runtime: Runtime,
  signal: AbortSignal,
): Promise<void> {
  const { flags, gce, podNetwork } = settings;
  const nodes = createNodeCache(client, runtime);
  const fleet = new Fleet(cloud, nodes, flags.enableMultiProject, runtime);
  const changes = new Changes(false, runtime.log);
  const partsFor = (name: ControllerName): ControllerParts => ({
    fleet,
    client,
    events: new EventRecorder(client, name, runtime),
    changes,
    runtime,
  });

  const workers: Controller[] = [fleet, new Sweeper(fleet, flags.nodeStatusUpdateFrequencyMs, runtime)];
  if (settings.controllers.has("cloud-node-controller")) {
    workers.push(
      new NodeController(partsFor("cloud-node-controller"), {
        stackType: gce.stackType,
        allocator: podNetwork.allocator,
      }),
    );
  }
  if (settings.controllers.has("cloud-node-lifecycle-controller")) {
    const heartbeats = new Heartbeats(client, nodes, runtime);
    const policy = {
      monitorPeriodMs: flags.nodeMonitorPeriodMs,
      deleteUnmatchedAfterMs: flags.deleteUnmatchedNodesAfterMs,
    };
    workers.push(heartbeats, new LifecycleController(partsFor("cloud-node-lifecycle-controller"), heartbeats, policy));
  }

  // Fetched now, so that the first Node waits for neither the zones nor a token. Failures surface there.
  const warm = cloud.zones.get(signal).catch(() => undefined);
  const afterSync = async (): Promise<void> => {
    await nodes.synced(signal);
    const running = Promise.all(workers.map((worker) => worker.run(signal)));
    await Promise.race([running, warm, runtime.clock.sleep(1000, signal)]);
    runtime.log.info({ controllers: [...settings.controllers] }, "Controllers started");
    await running;
  };
  await Promise.all([nodes.run(signal), afterSync()]);
}
