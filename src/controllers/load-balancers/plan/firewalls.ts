import { linkOf } from "../../../gce/names.ts";
import { type CheckPaths, describeCluster, describeService } from "../names.ts";
import type { Firewall } from "../resources.ts";
import { portRuns } from "../spec.ts";
import { differences, serviceName, type Situation, type Step } from "./steps.ts";

const HEALTH_CHECK_SOURCES = ["130.211.0.0/22", "35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"];
const PRIORITY = 1000;
/** Where upstream puts allow rules so that they beat its deny rule. */
const PRIORITY_ABOVE_DENY = 999;

/** Empty when none can be derived. A rule without targets would open the port on every VM of the network. */
export function targetTagsOf(
  { backends, paths, existing }: Situation,
  path: string = paths.firewall,
): readonly string[] {
  const known = existing<Firewall>(path)?.targetTags ?? [];
  // While we cannot see every VM, a tag may be there for one that we do not see.
  const tags =
    backends.tags.length === 0 || (backends.derivedTags && backends.leftAlone.size > 0)
      ? [...new Set([...backends.tags, ...known])]
      : backends.tags;
  return tags.length > 0 || path === paths.firewall ? tags : (existing<Firewall>(paths.firewall)?.targetTags ?? []);
}

export function firewallSteps(situation: Situation, ip: string | undefined, check: CheckPaths): Step[] {
  const { spec, paths, place } = situation;
  if (!situation.managesFirewalls || (ip === undefined && situation.subnet.legacyNetwork)) return [];
  // Only a preview goes further than the stage that reserves the IP.
  const destination = ip ?? "(the new IP)";
  const forService = {
    description: describeService(serviceName(situation), destination),
    destinationRanges: [destination],
  };
  const traffic = {
    ...forService,
    sourceRanges: [...spec.sourceRanges],
    allowed: [{ IPProtocol: spec.protocol.toLowerCase(), ports: portRuns(spec.ports) }],
  };
  const health = {
    sourceRanges: HEALTH_CHECK_SOURCES,
    allowed: [{ IPProtocol: "tcp", ports: [String(spec.healthPort)] }],
    // The shared rule serves every Service's IP, so it names none.
    ...(spec.scheme === "external" && (spec.local ? forService : { description: describeCluster(place.clusterId) })),
  };
  return [
    ...stepsFor(situation, paths.firewall, traffic),
    ...stepsFor(situation, check.firewall, health),
    ...denySteps(situation, forService),
  ];
}

/** We make no deny rule, but one that upstream made goes on guarding the Service's external IP. */
function denySteps(situation: Situation, forService: Firewall): Step[] {
  const path = situation.paths.denyFirewall;
  const actual = situation.existing<Firewall>(path);
  if (actual === undefined) return [];
  if (situation.spec.scheme === "internal") {
    return [{ kind: "delete", stage: "deleteBackends", path, why: "the load balancer is no longer external" }];
  }
  const targetTags = [...targetTagsOf(situation, path)];
  const why = differences({
    destinationRanges: [hostRanges(actual.destinationRanges), forService.destinationRanges],
    targetTags: [actual.targetTags ?? [], targetTags],
  });
  // After the allow rules, or it would block what they do not cover yet.
  return why === undefined
    ? []
    : [{ kind: "patch", stage: "rebuildBackend", path, body: { ...forService, targetTags }, why }];
}

function stepsFor(situation: Situation, path: string, fields: Firewall): Step[] {
  const { paths, place, spec } = situation;
  const actual = situation.existing<Firewall>(path);
  // Some other Service may still have a deny rule.
  const staysAbove = path === paths.checks.external.shared.firewall && actual?.priority === PRIORITY_ABOVE_DENY;
  const usual = spec.scheme === "external" ? PRIORITY : undefined;
  const priority = staysAbove || situation.existing(paths.denyFirewall) ? PRIORITY_ABOVE_DENY : usual;
  const wanted = {
    ...fields,
    network: linkOf(place.network.path),
    targetTags: [...targetTagsOf(situation, path)],
    priority,
  };
  if (actual === undefined) return [{ kind: "create", stage: "build", path, body: wanted, why: "it is missing" }];

  const why = differences({
    description: [actual.description, wanted.description],
    allowed: [allowedOf(actual), allowedOf(wanted)],
    sourceRanges: [hostRanges(actual.sourceRanges), hostRanges(wanted.sourceRanges)],
    sourceTags: [actual.sourceTags ?? [], []],
    destinationRanges: [hostRanges(actual.destinationRanges), hostRanges(wanted.destinationRanges)],
    targetTags: [actual.targetTags ?? [], wanted.targetTags],
    priority: [actual.priority ?? PRIORITY, priority ?? actual.priority ?? PRIORITY],
    disabled: [Boolean(actual.disabled), false],
  });
  // A patch leaves alone whatever it does not name.
  const cleared = { description: "", destinationRanges: [], sourceTags: [], disabled: false };
  return why === undefined
    ? []
    : [
        {
          kind: "patch",
          stage: "build",
          path,
          body: { ...cleared, ...wanted, priority: priority ?? actual.priority },
          why,
        },
      ];
}

/** With runs merged, since older rules list each port. */
function allowedOf({ allowed }: Firewall): string[] {
  return (allowed ?? []).flatMap(({ IPProtocol, ports }) => {
    const each = (ports ?? []).flatMap((entry) => {
      const [first = 0, last = first] = entry.split("-").map(Number);
      return Array.from({ length: last - first + 1 }, (_, index) => first + index);
    });
    return each.length === 0 ? `${IPProtocol}:all` : portRuns(each).map((run) => `${IPProtocol}:${run}`);
  });
}

function hostRanges(ranges: readonly string[] | null | undefined): string[] {
  return (ranges ?? []).map((range) => range.replace(/\/32$/, ""));
}
