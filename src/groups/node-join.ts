import type { Cloud } from "../gce/cloud.ts";
import { isProjectNumber, lastSegment, providerIdOf } from "../gce/names.ts";
import { claimsOf } from "../fleet/fleet.ts";
import { Inventory } from "../fleet/inventory.ts";
import { Matcher } from "../fleet/matcher.ts";
import { type Ownership, ownershipOf } from "../fleet/ownership.ts";
import type { NodeCache, NodeView } from "../kube/nodes.ts";
import { NEVER_ABORTED } from "../runtime/abort.ts";
import type { Expiring } from "../runtime/expiring.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { messageOf } from "../runtime/text.ts";
import type { Member } from "./groups.ts";
import type { NodeFinder } from "./member-state.ts";

const RETRY_LOOKUP_MS = 30_000;

/**
 * Finds members' Nodes by the controllers' rule: a providerID names the VM, with its project by id or by number,
 * and a Node without one is matched by its name and addresses.
 */
export class NodeJoin {
  /** By Node UID. */
  private readonly lookups = new Map<string, { done: Promise<void>; retryAt: number; providerId?: string }>();
  private located: { cloud: Cloud; matcher: Matcher } | undefined;
  private finder: NodeFinder | undefined;

  constructor(
    readonly nodes: NodeCache,
    /** The cloud is located only if a Node needs a lookup, since Spotinst's groups on AWS have no project. */
    private readonly cloud: Expiring<Cloud>,
    private readonly runtime: Runtime,
  ) {
    nodes.changes.add(() => (this.finder = undefined));
  }

  /** A Node without a providerID, or with a project number in it, is found only after `identify` has looked it up. */
  nodeOf(member: Member): NodeView | undefined {
    this.finder ??= nodeFinder(this.nodes.values(), (node) => this.vmOf(node));
    return this.finder(member);
  }

  /** Looks up the Nodes whose VM is not known yet. A Node whose lookup fails is matched to no member. */
  async identify(signal: AbortSignal = NEVER_ABORTED): Promise<void> {
    const now = this.runtime.clock.now();
    const lookups = [...this.nodes.values()].flatMap((node) => {
      if (this.vmOf(node) !== undefined) return [];
      const last = this.lookups.get(node.uid);
      if (last && now < last.retryAt) return last.done;
      const done = this.lookUp(node, signal).catch((error: unknown) =>
        this.runtime.log.warn({ node: node.name, error: messageOf(error) }, "The Node's VM could not be looked up"),
      );
      this.lookups.set(node.uid, { done, retryAt: now + RETRY_LOOKUP_MS });
      return done;
    });
    await Promise.all(lookups);
  }

  private async lookUp(node: NodeView, signal: AbortSignal): Promise<void> {
    const cloud = await this.cloud.get(signal);
    this.located ??= { cloud, matcher: new Matcher(cloud, new Inventory(cloud, () => false, this.runtime)) };
    const ownership = this.ownershipOf(node);
    if (ownership.kind === "unresolvedProject") await cloud.projectIds.resolve(ownership.project, signal);
    if (ownership.kind === "unidentified") {
      const match = await this.located.matcher.match(claimsOf(node), signal);
      const lookup = this.lookups.get(node.uid);
      if (lookup && match.kind === "matched") lookup.providerId = providerIdOf(match.found.vm);
    }
    this.finder = undefined;
  }

  private vmOf(node: NodeView): string | undefined {
    const ownership = this.ownershipOf(node);
    if (ownership.kind === "ours") return providerIdOf(ownership.ref);
    if (ownership.kind === "unidentified") return this.lookups.get(node.uid)?.providerId;
    return ownership.kind === "unresolvedProject" ? undefined : node.providerId;
  }

  /** Ignores labels and allows any project, since a Node that the controllers skip still has Pods to drain. */
  private ownershipOf({ providerId }: NodeView): Ownership {
    const idOf = (project: string): string | undefined =>
      isProjectNumber(project) ? this.located?.cloud.projectIds.known(project) : project;
    return ownershipOf({ providerId, labels: {} }, { project: "", multiProject: true, idOf });
  }
}

/** Joins members to Nodes. On AWS the instance ID alone names a VM, and providerIDs vary in form. */
export function nodeFinder(
  nodes: Iterable<NodeView>,
  vmOf: (node: NodeView) => string | undefined = (node) => node.providerId,
): NodeFinder {
  const keyOf = (providerId: string): string => (providerId.startsWith("aws:") ? lastSegment(providerId) : providerId);
  const byKey = new Map<string, NodeView>();
  for (const node of nodes) {
    const providerId = vmOf(node);
    if (providerId === undefined) continue;
    // A VM whose kubelet was renamed leaves a dead Node behind, and its Pods are on the live one.
    const rival = byKey.get(keyOf(providerId));
    if (rival === undefined || isLivelier(node, rival)) byKey.set(keyOf(providerId), node);
  }
  return ({ providerID }) => (providerID === undefined ? undefined : byKey.get(keyOf(providerID)));
}

function isLivelier(node: NodeView, rival: NodeView): boolean {
  const readiness = Number(node.ready === "True") - Number(rival.ready === "True");
  return (readiness || node.createdAtEpochMs - rival.createdAtEpochMs) > 0;
}
