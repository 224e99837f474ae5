import { boolean } from "../../config/value-types.ts";
import { lastSegment, regionOf } from "../../gce/names.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { parseNodeName } from "../../fleet/match.ts";
import type { Vm } from "../../fleet/vm.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { Label, TaintKey } from "../../kube/well-known.ts";
import { counted, grouped } from "../../runtime/collections.ts";
import { memberKey, zoneOfMember } from "./resources.ts";

/** The VMs that every load balancer sends to. Readiness and cordons play no part: health checks decide that. */
export interface Backends {
  /** VM ids by `ZONE/NAME`, in order. */
  readonly members: ReadonlyMap<string, string>;
  /** The name of each member's subnetwork, which is empty on a legacy network. */
  readonly subnets: ReadonlyMap<string, string>;
  /** The member of each Node that has one, by the Node's name. */
  readonly byNode: ReadonlyMap<string, string>;
  /** The members that have an IPv6 address. */
  readonly dualStack: ReadonlySet<string>;
  /**
   * The VMs that are neither added nor removed: those not found, and those of joining, leaving or foreign Nodes. Each
   * VM's name leads to that of its Node.
   */
  readonly leftAlone: ReadonlyMap<string, string>;
  /** Names of the VMs whose Nodes have the exclusion label. */
  readonly excluded: ReadonlySet<string>;
  /** Members that are labelled as outside the cluster's subnetwork. A group's VMs must all be in one. */
  readonly otherSubnet: ReadonlySet<string>;
  /** The name of the subnetwork that has the most members. */
  readonly usualSubnet: string | undefined;
  /** Whether some Node's VM is yet to be read. */
  readonly unread: boolean;
  /** The network tags that firewall rules target. */
  readonly tags: readonly string[];
  /** Whether the tags come from the VMs, for want of `node-tags`. */
  readonly derivedTags: boolean;
  /** VMs that no firewall rule of ours will cover. */
  readonly untagged: readonly string[];
  /** The same with the VMs of leaving Nodes as members too. Undefined when no Node is leaving. */
  readonly withLeaving?: Backends;
}

export function backendsOf(fleet: Fleet): Backends {
  const usual = gatherBackends(fleet, isLeaving);
  const hasLeaving = usual.leftAlone.size > 0 && [...fleet.nodes.values()].some(isLeaving);
  return hasLeaving ? { ...usual, withLeaving: gatherBackends(fleet, () => false) } : usual;
}

function gatherBackends(fleet: Fleet, isPassedOver: (node: NodeView) => boolean): Backends {
  const { project, region, config } = fleet.cloud;
  const vms: Vm[] = [];
  const [excluded, otherSubnet] = [new Set<string>(), new Set<string>()];
  const [byNode, leftAlone] = [new Map<string, string>(), new Map<string, string>()];
  let unread = false;
  for (const node of fleet.nodes.values()) {
    const ours = fleet.ownershipOf(node).kind === "ours";
    const reading = fleet.readingOf(node);
    if (isExcluded(node)) excluded.add(vmNameOf(node));
    // Compute can answer 404 for a VM that runs. If it is really gone, its Node will be deleted soon.
    else if (!ours || hasTaint(node, TaintKey.uninitialized) || isPassedOver(node) || reading?.kind !== "found") {
      leftAlone.set(vmNameOf(node), node.name);
      unread ||= ours && reading === undefined;
    } else if (reading.vm.project === project && regionOf(reading.vm.zone) === region) {
      vms.push(reading.vm);
      byNode.set(node.name, memberKey(reading.vm));
      const subnet = node.labels[Label.gkeNodePoolSubnet];
      if (subnet && config.subnetworkName && subnet !== lastSegment(config.subnetworkName)) {
        otherSubnet.add(memberKey(reading.vm));
      }
    }
  }
  const derived = config.nodeTags.length === 0;
  const subnets = new Map(vms.map((vm) => [memberKey(vm), lastSegment(vm.nics[0]?.subnetwork ?? "")]));
  const [usual] = [...counted(subnets.values())].sort(([a, inA], [b, inB]) => inB - inA || a.localeCompare(b));
  const tags = derived ? [...new Set(vms.flatMap((vm) => tagOf(vm) ?? []))].sort() : config.nodeTags;
  const targeted = new Set(tags);
  return {
    members: new Map(vms.map((vm) => [memberKey(vm), vm.id] as const).sort(([a], [b]) => (a < b ? -1 : 1))),
    subnets,
    byNode,
    dualStack: new Set(vms.filter(({ nics }) => nics[0]?.ipv6).map(memberKey)),
    leftAlone,
    excluded,
    otherSubnet,
    usualSubnet: usual?.[0] || undefined,
    unread,
    tags,
    derivedTags: derived,
    untagged: vms.flatMap((vm) => (vm.tags.some((tag) => targeted.has(tag)) ? [] : memberKey(vm))).sort(),
  };
}

/** The members of one zone and subnetwork, which is what one group can hold. */
export interface Site {
  readonly zone: string;
  readonly subnet: string;
  readonly members: readonly string[];
}

/** The largest comes first. */
export function sitesOf({ subnets }: Pick<Backends, "subnets">): Site[] {
  const bySite = grouped([...subnets].map(([member, subnet]) => [`${zoneOfMember(member)}/${subnet}`, member]));
  return [...bySite]
    .sort(([a, inA], [b, inB]) => inB.length - inA.length || a.localeCompare(b))
    .map(([key, members]) => ({ zone: zoneOfMember(key), subnet: lastSegment(key), members }));
}

function vmNameOf(node: NodeView): string {
  return node.providerId?.split("/").at(-1) ?? parseNodeName(node.name).firstLabel;
}

function isExcluded(node: NodeView): boolean {
  return boolean.parse(node.labels[Label.excludeFromLoadBalancers] ?? "false") !== false;
}

/**
 * kube-proxy fails the health check of a Node that is leaving, which stops new connections and lets open
 * ones finish. Taking the VM out of the load balancer would cut them.
 */
function isLeaving(node: NodeView): boolean {
  return node.deleting || hasTaint(node, TaintKey.toBeDeleted);
}

/** The longest of the VM's network tags that is a prefix of its name. */
function tagOf({ name, tags }: Vm): string | undefined {
  return tags.filter((tag) => name.startsWith(tag)).sort((a, b) => b.length - a.length)[0];
}
