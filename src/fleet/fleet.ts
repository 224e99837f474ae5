import { canonicalIp } from "../runtime/cidr.ts";
import type { Cloud } from "../gce/cloud.ts";
import { providerIdOf, type VmRef } from "../gce/names.ts";
import { hasTaint, type NodeCache, type NodeView, onNodeChange } from "../kube/nodes.ts";
import { Annotation, Label, TaintKey } from "../kube/well-known.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { type Outcome, WorkQueue } from "../runtime/work-queue.ts";
import { parseNodeIps } from "./addresses.ts";
import { Inventory } from "./inventory.ts";
import type { NodeClaims } from "./match.ts";
import { Matcher } from "./matcher.ts";
import { type Ownership, ownershipOf, type OwnershipRules } from "./ownership.ts";
import type { Reading } from "./zone-reader.ts";

/** The cluster's Nodes joined to their VMs: what every controller observes. */
export class Fleet {
  /** A Node or its VM changed. */
  readonly changes = new Listeners<[nodeName: string]>();
  readonly inventory: Inventory;
  readonly matcher: Matcher;
  private readonly rules: OwnershipRules;
  /** By canonical providerID. Two Nodes can name one VM. */
  private readonly nodeNames = new Map<string, readonly string[]>();
  private readonly vmKeys = new Map<string, string>();
  /** The project of each Node whose VM is not in the cluster's project, by the Node's name. */
  private readonly elsewhere = new Map<string, string>();
  /** The names of the Nodes whose VMs are in the cluster's project. */
  private readonly atHome = new Set<string>();
  private readonly projectNumbers: WorkQueue;

  constructor(
    readonly cloud: Cloud,
    readonly nodes: NodeCache,
    multiProject: boolean,
    runtime: Runtime,
  ) {
    this.rules = { project: cloud.project, multiProject, idOf: (project) => cloud.projectIds.known(project) };
    this.inventory = new Inventory(cloud, (providerId) => this.nodeNames.has(providerId), runtime);
    this.matcher = new Matcher(cloud, this.inventory, runtime.clock);
    const reconcile = (number: string, signal: AbortSignal): Promise<Outcome> => this.resolveProject(number, signal);
    this.projectNumbers = new WorkQueue(
      { name: "projectNumbers", firstBackoffMs: 1000, longestBackoffMs: 60_000, reconcile },
      runtime,
    );
    onNodeChange(nodes, (name) => this.index(name));
    this.inventory.changes.add((ref) => {
      for (const name of this.nodeNamesOf(ref)) this.changes.notify(name);
    });
  }

  /** While this is true, some Nodes that name their project by number do not count as ours yet. */
  get isResolvingProjects(): boolean {
    return this.projectNumbers.size > 0;
  }

  /** The project of some Node, when Nodes name other projects and none names the cluster's. */
  get onlyOtherProject(): string | undefined {
    const [project] = this.elsewhere.values();
    return this.atHome.size === 0 ? project : undefined;
  }

  /**
   * Why `project-id` is taken to be wrong, with the fix. A sibling project can hold VMs, routes and networks
   * of the same names, so while this is set nothing may be matched by name, written or taken for absent there.
   */
  get wrongProject(): string | undefined {
    const other = this.onlyOtherProject;
    if (other === undefined || this.rules.multiProject) return undefined;
    return `The cluster's Nodes are in project ${other}, and none is in ${this.cloud.project}, so nothing is changed. Correct project-id in gce.conf. If it is right, label the other Nodes ${Label.unmanaged}=true.`;
  }

  ownershipOf(node: NodeView): Ownership {
    return ownershipOf(node, this.rules);
  }

  /** The cached reading of a Node's VM. One from before the Node appeared may be of an earlier VM of that name. */
  readingOf(node: NodeView): Reading | undefined {
    const ownership = this.ownershipOf(node);
    const reading = ownership.kind === "ours" ? this.inventory.cached(ownership.ref) : undefined;
    return reading && reading.startedAt >= node.seenAt ? reading : undefined;
  }

  /** Undefined until the Node is initialised, as nothing has confirmed yet that its providerID names the right VM. */
  confirmedVmOf(node: NodeView): VmRef | undefined {
    const ownership = this.ownershipOf(node);
    return ownership.kind === "ours" && !hasTaint(node, TaintKey.uninitialized) ? ownership.ref : undefined;
  }

  nodeNamesOf(ref: VmRef): readonly string[] {
    return this.nodeNames.get(providerIdOf(ref)) ?? [];
  }

  /** The canonical providerIDs of all Nodes that are ours. */
  providerIds(): Iterable<string> {
    return this.nodeNames.keys();
  }

  run(signal: AbortSignal): Promise<void> {
    return this.projectNumbers.run(signal);
  }

  /** For a caller that does not `run` the fleet. Returns the error for each project number whose lookup failed. */
  async resolveProjects(signal: AbortSignal): Promise<ReadonlyMap<string, unknown>> {
    const ownerships = [...this.nodes.values()].map((node) => this.ownershipOf(node));
    const numbers = new Set(ownerships.flatMap((each) => (each.kind === "unresolvedProject" ? each.project : [])));
    const errors = new Map<string, unknown>();
    const lookups = [...numbers].map((each) =>
      this.resolveProject(each, signal).catch((error) => errors.set(each, error)),
    );
    await Promise.all(lookups);
    return errors;
  }

  private async resolveProject(number: string, signal: AbortSignal): Promise<Outcome> {
    await this.cloud.projectIds.resolve(number, signal);
    for (const node of this.nodes.values()) if (node.providerId?.startsWith(`gce://${number}/`)) this.index(node.name);
    return "done";
  }

  private index(name: string): void {
    const node = this.nodes.get(name);
    const ownership = node && this.ownershipOf(node);
    if (ownership?.kind === "unresolvedProject") this.projectNumbers.add(ownership.project);
    const key = ownership?.kind === "ours" ? providerIdOf(ownership.ref) : undefined;
    const project =
      ownership?.kind === "ours" ? ownership.ref.project : ownership?.kind === "otherProject" && ownership.project;
    this.atHome.delete(name);
    this.elsewhere.delete(name);
    if (project === this.cloud.project) this.atHome.add(name);
    else if (project) this.elsewhere.set(name, project);
    const oldKey = this.vmKeys.get(name);
    if (oldKey !== undefined && oldKey !== key) this.unlink(name, oldKey);
    if (key !== undefined && oldKey !== key) {
      this.vmKeys.set(name, key);
      this.nodeNames.set(key, [...(this.nodeNames.get(key) ?? []), name]);
    }
    this.changes.notify(name);
  }

  private unlink(name: string, key: string): void {
    this.vmKeys.delete(name);
    const others = this.nodeNames.get(key)?.filter((other) => other !== name) ?? [];
    if (others.length > 0) this.nodeNames.set(key, others);
    else {
      this.nodeNames.delete(key);
      this.inventory.forget(key);
    }
  }
}

export function claimsOf(node: NodeView): NodeClaims {
  const provided = node.annotations[Annotation.providedNodeIp];
  return {
    name: node.name,
    zoneLabel: node.labels[Label.zone] ?? node.labels[Label.betaZone],
    nodeIps: (provided === undefined ? undefined : parseNodeIps(provided)) ?? [],
    reportedIps: node.addresses.flatMap(({ type, address }) => (type === "InternalIP" && canonicalIp(address)) || []),
    reportedFor: node.annotations[Annotation.providerIdPending],
  };
}
