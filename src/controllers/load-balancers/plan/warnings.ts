import { lastSegment } from "../../../gce/names.ts";
import type { EventText } from "../../../kube/events.ts";
import { allPaths } from "../names.ts";
import { type MemberList, zoneOfMember } from "../resources.ts";
import { targetTagsOf } from "./firewalls.ts";
import { currentRefusal, type GroupsPlan } from "./groups.ts";
import { type Situation, someOf } from "./steps.ts";

/** Compute accepts more without an error, and sends them nothing. */
const MAX_INTERNAL_BACKENDS = 250;

/** What falls short of the Service's settings without stopping its load balancer. */
export function warningsOf(situation: Situation, groups: GroupsPlan | undefined): EventText[] {
  const { backends, spec, subnet, managesFirewalls, service, paths, place } = situation;
  const families = service.settings.ipFamilies;
  const contested = allPaths(paths).filter(situation.isContested);
  const refused = refusedMembers(situation, groups);
  const inOtherSubnets = groups?.inOtherSubnets.map(lastSegment) ?? [];
  const warnings: [reason: string, message: string | false | undefined][] = [
    [
      "LoadBalancerAnnotationIgnored",
      spec.ambiguities.length > 0 &&
        `${spec.ambiguities.join(" ")} Until then the load balancer stays ${spec.scheme}, and admits no more sources.`,
    ],
    [
      "IPFamilyNotSupported",
      families.includes("IPv6") &&
        `Only IPv4 load balancers can be built, so ${families.includes("IPv4") ? "this Service is not served over IPv6" : "this IPv6 Service gets no traffic from one"}.`,
    ],
    ["LoadBalancerMixedProtocolNotSupported", spec.mixedProtocols && "One load balancer serves one protocol."],
    [
      "UnAvailableLoadBalancer",
      backends.members.size === 0 &&
        !backends.unread &&
        "No Node can be a backend, so the last ones are kept. Check the Nodes' exclusion labels.",
    ],
    [
      "NodesWithoutTag",
      managesFirewalls &&
        backends.untagged.length > 0 &&
        targetTagsOf(situation).length > 0 &&
        `The firewall rules do not cover every Node. ${tagAdvice(situation)}`,
    ],
    [
      "TooManyBackends",
      groups &&
        backends.members.size - inOtherSubnets.length - backends.otherSubnet.size > MAX_INTERNAL_BACKENDS &&
        `An internal load balancer sends traffic to only ${MAX_INTERNAL_BACKENDS} VMs, which Compute picks, so some Nodes get none${spec.local ? ", and Pods on those cannot be reached" : ""}. Label Nodes node.kubernetes.io/exclude-from-external-load-balancers to choose which.`,
    ],
    [
      "UnusableBackend",
      inOtherSubnets.length > 0 &&
        `${someOf(inOtherSubnets)} will get no traffic, since a zone's instance group holds the VMs of only one subnetwork. Set subnetwork-name in gce.conf to choose which.`,
    ],
    [
      "UnusableBackend",
      refused[0] && `${someOf(refused.map(({ name }) => name))} will get no traffic: ${refused[0].message}`,
    ],
    [
      "LoadBalancerConflict",
      contested.length > 0 &&
        `Another controller puts back what we take out of ${someOf(contested.map(lastSegment))}, so nothing more is taken out and traffic may go to another cluster's VMs. If a cluster was cloned, give it an ID other than ${place.clusterId} in its ConfigMap kube-system/ingress-uid.`,
    ],
    [
      "ILBOptionsIgnored",
      subnet.legacyNetwork &&
        Boolean(spec.globalAccess || spec.subnetName) &&
        "A legacy network has neither global access nor subnetworks, so those annotations are ignored.",
    ],
  ];
  return warnings.flatMap(([reason, message]) => (message ? { type: "Warning", reason, message } : []));
}

function refusedMembers(situation: Situation, groups: GroupsPlan | undefined): { name: string; message: string }[] {
  const { backends, paths, existing } = situation;
  const refused: { name: string; message: string }[] = [];
  for (const member of backends.members.keys()) {
    const path = groups ? (paths.groups.get(zoneOfMember(member)) ?? "") : paths.pool;
    const refusal = currentRefusal(situation, path, member);
    if (refusal && !existing<MemberList>(path)?.members.has(member)) {
      refused.push({ name: lastSegment(member), message: refusal.message });
    }
  }
  return refused;
}

export function tagAdvice({ backends, place }: Situation): string {
  const [member] = backends.untagged;
  const general = "Set node-tags in gce.conf to a network tag that the Nodes' VMs have";
  if (member === undefined) return `${general}.`;
  const name = lastSegment(member);
  const command = `gcloud compute instances add-tags ${name} --project ${place.project} --zone ${zoneOfMember(member)} --tags ${name.replace(/-+[^-]*$/, "")}`;
  return `No network tag of VM ${name} is a prefix of its name. ${general}, or give each such VM one: ${command}`;
}
