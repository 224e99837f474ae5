import type { EventText } from "../../../kube/events.ts";
import { grouped } from "../../../runtime/collections.ts";
import { forwards, type ForwardingRule, schemeOf } from "../resources.ts";
import { endpointsHoldingSteps } from "./endpoints/holding.ts";
import { MAX_TARGET_TAGS, targetTagsOf } from "./firewalls.ts";
import { holdingSteps } from "./holding.ts";
import { inOrder, ownRules, type Plan, ruleInService, type Situation } from "./steps.ts";
import { tagAdvice } from "./warnings.ts";

/** The plan for a Service that cannot have what it asks for. `dependsOn` are the resources that could change that. */
export function refusedPlan(
  situation: Situation,
  warnings: () => EventText[],
  message: string,
  dependsOn: readonly string[] = [],
): Plan {
  const { spec, paths, existing } = situation;
  const staysPublic =
    spec.scheme === "internal" && [...ownRules(situation).values()].some((rule) => schemeOf(rule) === "external");
  const classicIp = existing<ForwardingRule>(paths.rule)?.IPAddress;
  const classic = holdingSteps(situation);
  return {
    problem: {
      message: staysPublic ? `${message} Until then it keeps its public IP.` : message,
      inCompute: dependsOn.length > 0,
    },
    steps: inOrder([...classic, ...endpointsHoldingSteps(situation, classic)]),
    ips: classicIp ? [classicIp] : firstIps(situation),
    dependsOn,
    warnings,
  };
}

/** For a Service that has published no IP yet, those whose rules forward all its ports, though another family's failed. */
function firstIps({ service, spec, endpoints }: Situation): string[] | undefined {
  if (service.statusIps.length > 0) return undefined;
  const rules = [...(endpoints?.rules.values() ?? [])].filter((rule) => schemeOf(rule) === spec.scheme);
  const ips = [...grouped(rules.map((rule) => [rule.IPAddress ?? "", rule]))].flatMap(([ip, atIp]) =>
    service.settings.ports.every((port) => atIp.some((rule) => forwards(rule, port))) ? ip : [],
  );
  return ips.length > 0 ? ips : undefined;
}

/** A problem with the Service or the Nodes that rules out the load balancer, whatever exists in Compute. */
export function obstacleOf(situation: Situation): string | undefined {
  const { spec, backends, paths, existing } = situation;
  if (spec.problems.length > 0) return spec.problems.join(" ");
  if (backends.members.size === 0 && ruleInService(situation) === undefined) return "No Node can be a backend yet.";
  if (!situation.managesFirewalls) return undefined;
  // The source ranges are under a misspelt key, and no existing firewall rule shows which sources to admit.
  if (spec.sources.reading === "misspelt" && !existing(paths.firewall)) return spec.ambiguities.join(" ");
  const tags = targetTagsOf(situation).length;
  if (tags === 0) return `No firewall rule can be made. ${tagAdvice(situation)}`;
  if (tags > MAX_TARGET_TAGS) {
    return `A firewall rule takes at most ${MAX_TARGET_TAGS} target tags, and the Nodes need ${tags}. Set node-tags in gce.conf to one network tag that all of their VMs have.`;
  }
  return undefined;
}
