import type { PodNetwork } from "../../config/pod-network.ts";
import type { AliasPolicy } from "../../fleet/alias-ranges.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { conditionChange } from "../../kube/network-condition.ts";
import type { Change } from "../../runtime/changes.ts";
import { type Finding, findingsByNode, type Inspector } from "../inspector.ts";
import { assignment, planFromAliases, planFromPool, planNetworkCondition, type PodCidrPlan } from "./plan.ts";
import { PodCidrPool } from "./pool.ts";
import { Twins } from "./twins.ts";

const topic = "Pod CIDR";

export function poolInspector(fleet: Fleet, network: PodNetwork): Inspector {
  return {
    inspect(nodes) {
      const pool = new PodCidrPool(network);
      for (const node of fleet.nodes.values()) pool.observe(node, undefined);
      return findingsByNode(nodes, ({ node }) => {
        const ownership = fleet.ownershipOf(node);
        const plan = planFromPool(node, ownership, pool.stateFor(node, ownership));
        const change = plan.kind === "assign" && assignment(node, plan.cidrs);
        return findingOf(plan, "a free block of the cluster CIDR", change);
      });
    },
  };
}

export function aliasInspector(fleet: Fleet, policy: AliasPolicy, marksNetwork: boolean): Inspector {
  return {
    inspect(nodes) {
      const twins = new Twins();
      for (const node of fleet.nodes.values()) twins.observe(node, undefined);
      return findingsByNode(nodes, ({ node, vm }) => {
        const plan = planFromAliases(node, vm, twins.of(node), policy);
        const cidrs = plan.kind === "assign" ? plan.cidrs : undefined;
        const condition = marksNetwork && planNetworkCondition(node, vm);
        const change = cidrs ? assignment(node, cidrs, node.providerId) : condition && conditionChange(node, condition);
        // A Node that is not initialised yet gets its pod CIDRs in the node controller's write.
        const acts = !node.deleting && fleet.confirmedVmOf(node) !== undefined;
        return findingOf(plan, `${cidrs?.join(", ")} from its VM`, acts && change);
      });
    },
  };
}

function findingOf(plan: PodCidrPlan, source: string, change: Change | false | undefined): Finding {
  const changes = change ? [change] : [];
  if (plan.kind === "assign") return { topic, action: "assign pod CIDR", why: `It will get ${source}.`, changes };
  if (plan.kind === "leave") return { topic, why: plan.why, changes };
  return { topic, blockedBy: plan.reason, why: plan.summary ?? plan.message, changes };
}
