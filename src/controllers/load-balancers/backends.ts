import { lastSegment, regionOf } from "../../gce/names.ts";
import type { Fleet } from "../../instances/fleet.ts";
import { parseNodeName } from "../../instances/match.ts";
import type { Vm } from "../../instances/vm.ts";
import { hasTaint, type NodeView } from "../../kube/nodes.ts";
import { Label, TaintKey } from "../../kube/well-known.ts";
import { memberKey } from "./resources.ts";

/** The VMs that every load balancer sends to. Readiness and cordons play no part: health checks decide that. */
export interface Backends {
  /** VM ids by `ZONE/NAME`, in order. */
  readonly members: ReadonlyMap<string, string>;
  /** Names of VMs that are neither added nor removed: their Node is not ours, or their VM has not been read. */
  readonly leftAlone: ReadonlySet<string>;
  /** Members that are labelled as outside the cluster's subnetwork. A group's VMs must all be in one. */
  readonly otherSubnet?: ReadonlySet<string>;
  /** Whether some Node's VM is yet to be read. */
  readonly unread: boolean;
  /** Firewall targets. */
  readonly tags: readonly string[];
  /** Whether the tags come from the VMs, for want of `node-tags`. */
  readonly derivedTags: boolean;
  /** VMs that no firewall rule of ours will cover. */
  readonly untagged: readonly string[];
}

export function backendsOf(fleet: Fleet): Backends {
  const { project, region, config } = fleet.cloud;
  const vms: Vm[] = [];
  const leftAlone = new Set<string>();
  const otherSubnet = new Set<string>();
  let unread = false;
  for (const node of fleet.nodes.values()) {
    if (!isEligible(node)) continue;
    const ownership = fleet.ownershipOf(node);
    const reading = fleet.readingOf(node);
    if (ownership.kind !== "ours" || hasTaint(node, TaintKey.uninitialized) || reading === undefined) {
      leftAlone.add(node.providerId?.split("/").at(-1) ?? parseNodeName(node.name).firstLabel);
      unread ||= ownership.kind === "ours" && reading === undefined;
    } else if (reading.kind === "found" && reading.vm.project === project && regionOf(reading.vm.zone) === region) {
      vms.push(reading.vm);
      const subnet = node.labels[Label.gkeNodePoolSubnet];
      if (subnet && config.subnetworkName && subnet !== lastSegment(config.subnetworkName)) {
        otherSubnet.add(memberKey(reading.vm));
      }
    }
  }
  const derived = config.nodeTags.length === 0;
  return {
    members: new Map(vms.map((vm) => [memberKey(vm), vm.id] as const).sort(([a], [b]) => (a < b ? -1 : 1))),
    leftAlone,
    otherSubnet,
    unread,
    tags: derived ? [...new Set(vms.flatMap((vm) => tagOf(vm) ?? []))].sort() : config.nodeTags,
    derivedTags: derived,
    untagged: derived ? vms.flatMap((vm) => (tagOf(vm) ? [] : memberKey(vm))).sort() : [],
  };
}

function isEligible(node: NodeView): boolean {
  const excluded = !/^(0|f|F|false|FALSE|False)$/.test(node.labels[Label.excludeFromLoadBalancers] ?? "false");
  return !node.deleting && !excluded && !hasTaint(node, TaintKey.toBeDeleted);
}

/** The longest of its network tags that starts its name. */
function tagOf({ name, tags }: Vm): string | undefined {
  return tags.filter((tag) => name.startsWith(tag)).sort((a, b) => b.length - a.length)[0];
}
