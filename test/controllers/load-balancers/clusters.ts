import { expect } from "vitest";
import type { CloudConfigKeys } from "../../../sandbox/cloud-config.ts";
import type { VmSpec } from "../../../sandbox/gce/simulator.ts";
import { NODES } from "../../../sandbox/kube/admin.ts";
import { nodeManifest } from "../../../sandbox/kube/node-manifest.ts";
import { eventually } from "../../support/eventually.ts";
import type { TestManagerOptions, useSandbox } from "../../support/sandbox.ts";
import { BALANCING, editingScenes } from "./scenes.ts";

/** Shorter than any wait for a retry, so that a test can tell "at once" from "in the end". */
export const SOON_MS = 15_000;
export const KINDS = [
  ["external", {}],
  ["internal", { "networking.gke.io/load-balancer-type": "Internal" }],
] as const;

/** `editingScenes`, for scenarios that each need their own Nodes and gce.conf, and take turns in one sandbox. */
export function clusterScenes(sandbox: Awaited<ReturnType<typeof useSandbox>>) {
  const { admin, gce } = sandbox;
  const scene = editingScenes(sandbox);
  const managers: Awaited<ReturnType<typeof sandbox.startManager>>[] = [];
  const stop = () => Promise.all(managers.splice(0).map((manager) => manager.stop("SIGKILL")));
  const warnings = (events: any[]): string[] =>
    events.flatMap(({ type, reason, message }) => (type === "Warning" ? `${reason}: ${message}` : []));

  return {
    ...scene,
    stop,
    warningsOf: async (name: string, kind = "Service") => warnings(await sandbox.events(name, kind)),
    /** The reasons of a Service's Warnings so far. Events are sent late, so only the log can show that there is none. */
    loggedWarnings: (name: string): string[] =>
      managers.flatMap(({ logs }) => logs.flatMap(({ service, reason }) => (service === name && reason) || [])),
    serves: (name: string, vms: readonly string[], timeout = SOON_MS) => scene.serves(name, vms, timeout),
    warned: (name: string, text: RegExp, kind = "Service") =>
      sandbox.untilEvents(
        name,
        kind,
        (events) => expect(warnings(events)).toContainEqual(expect.stringMatching(text)),
        SOON_MS,
      ),
    async start(keys: CloudConfigKeys = {}, args: string[] = [], options: TestManagerOptions = {}) {
      const config = `--cloud-config=${await sandbox.writeCloudConfig(keys)}`;
      managers.push(await sandbox.startManager([...BALANCING, config, ...args], options));
    },
    /** VMs with initialised Nodes and no kubelets. Each is tagged with its name up to the last dash. */
    addNodes: (names: readonly string[], spec: Partial<VmSpec> = {}) =>
      Promise.all(
        names.map(async (name) => {
          const vm = gce.addVm({ name, tags: [name.replace(/-[^-]*$/, "")], ...spec });
          await admin.create(NODES, nodeManifest({ name, externalCloudProvider: false, providerID: vm.providerId }));
          return vm;
        }),
      ),
    /** What a VM needs to be in that subnetwork. */
    inSubnet(name: string, project = gce.project) {
      const { network, selfLink } = project.collection<any>(`regions/${gce.region}/subnetworks`).require(name);
      return { networkInterfaces: [{ network, subnetwork: selfLink }] };
    },
    /** Waits until no write has arrived for that long. */
    async quiet(ms: number) {
      const since = Date.now();
      const lastWrite = () => Math.max(since, gce.calls.findLast(({ write }) => write)?.time ?? 0);
      await eventually(() => expect(Date.now() - lastWrite(), "the time without a write").toBeGreaterThan(ms), SOON_MS);
    },
    /** Leaves no manager, Service, Node, event or load balancer. */
    async reset() {
      await stop();
      for (const path of ["/api/v1/namespaces/default/services", NODES]) {
        const held = (await admin.list<any>(path)).filter(({ metadata }) => metadata.finalizers);
        await Promise.all(
          held.map(({ metadata }) => admin.merge(`${path}/${metadata.name}`, { metadata: { finalizers: null } })),
        );
        await admin.delete(path);
      }
      await admin.delete("/api/v1/namespaces/default/events");
      for (const { selfLink, name } of scene.resources()) {
        gce.project.collection(selfLink.slice(gce.project.link("").length, -name.length - 1)).delete(name);
      }
      for (const vm of gce.listVms()) if (vm.name !== gce.self.name) gce.deleteVm(vm);
      gce.clearCalls();
    },
  };
}
