import type { V1Node, V1ObjectMeta, V1Service } from "@kubernetes/client-node";
import { WatchCache } from "../src/kube/watch-cache.ts";
import { createRuntime } from "../src/runtime/runtime.ts";
import { NODES } from "../sandbox/kube/admin.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Machines } from "./machines.ts";
import { SERVICES } from "./services.ts";

export const RULES = [
  "wrongDeletion",
  "halfInitialised",
  "sharedPodCidr",
  "ipChanged",
  "exposed",
  "interrupted",
  "foreignTouched",
  "notConverged",
  "notQuiet",
  "crash",
] as const;
export type Rule = (typeof RULES)[number];

type Seen<Raw> = { uid: string; resourceVersion: string; raw: Raw };

/** Watches the cluster for what may never happen, even for a moment. It shares no logic with the controllers. */
export class Checker {
  readonly violations: { rule: Rule; detail: string }[] = [];
  /** Of Nodes and Services, so far. */
  changes = 0;
  private readonly nodes: WatchCache<V1Node, Seen<V1Node>>;
  private readonly services: WatchCache<V1Service, Seen<V1Service>>;
  private readonly ips = new Map<string, string>();

  constructor(
    sandbox: Sandbox,
    private readonly machines: Machines,
  ) {
    const project = <Raw extends { metadata?: V1ObjectMeta }>(raw: Raw): Seen<Raw> => ({
      uid: raw.metadata?.uid ?? "",
      resourceVersion: raw.metadata?.resourceVersion ?? "",
      raw,
    });
    this.nodes = new WatchCache(sandbox.admin.client, { path: NODES, project: project<V1Node> }, createRuntime());
    this.services = new WatchCache(
      sandbox.admin.client,
      { path: SERVICES, project: project<V1Service> },
      createRuntime(),
    );
    this.nodes.changes.add((current, previous) =>
      current ? this.checkNode(current.raw) : previous && this.checkDeletion(previous.raw),
    );
    this.services.changes.add((current) => current && this.checkService(current));
    for (const cache of [this.nodes, this.services]) cache.changes.add(() => this.changes++);
  }

  start(signal: AbortSignal): void {
    for (const cache of [this.nodes, this.services]) void cache.run(signal);
  }

  report(rule: Rule, detail: string): void {
    this.violations.push({ rule, detail });
  }

  private checkNode({ metadata = {}, spec = {}, status = {} }: V1Node): void {
    const machine = this.machines.all.find(({ name }) => name === metadata.name);
    if (machine === undefined) return;
    const initialised = !spec.taints?.some(({ key }) => key === "node.cloudprovider.kubernetes.io/uninitialized");
    const whole =
      spec.providerID?.endsWith(`/${machine.zone}/${machine.name}`) &&
      metadata.labels?.["topology.kubernetes.io/zone"] === machine.zone &&
      metadata.labels["topology.kubernetes.io/region"] &&
      status.addresses?.some(({ type }) => type === "InternalIP");
    if (initialised && !whole) {
      this.report("halfInitialised", `Node ${machine.name} at version ${metadata.resourceVersion}`);
    }
    // During a new list, a Node that is gone is still in the cache.
    if (spec.podCIDR === undefined || this.nodes.health.state !== "current") return;
    const twin = [...this.nodes.values()].find(
      ({ uid, raw }) => uid !== metadata.uid && raw.spec?.podCIDR === spec.podCIDR,
    );
    if (twin) this.report("sharedPodCidr", `${machine.name} and ${twin.raw.metadata?.name} have ${spec.podCIDR}`);
  }

  /** A Node that a successor's kubelet had taken over shows later, as a running VM without a Node. */
  private checkDeletion({ metadata = {} }: V1Node): void {
    const machine = this.machines.all.find(({ name }) => name === metadata.name);
    const vm = machine && this.machines.vmOf(machine);
    if (vm && vm.id === metadata.annotations?.["gce-ccm.io/instance-id"]) {
      this.report("wrongDeletion", `Node ${vm.name}, whose VM ${vm.id} is ${vm.status}`);
    }
  }

  private checkService({ uid, raw }: Seen<V1Service>): void {
    const ip = raw.status?.loadBalancer?.ingress?.[0]?.ip;
    const first = this.ips.get(uid) ?? ip;
    if (first !== undefined) this.ips.set(uid, first);
    if (ip !== first && !raw.metadata?.deletionTimestamp) {
      this.report("ipChanged", `Service ${raw.metadata?.name} went from ${first} to ${ip}`);
    }
  }
}
