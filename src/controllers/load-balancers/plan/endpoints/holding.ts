import { pathOfUrl, projectPath } from "../../../../gce/names.ts";
import { ipFamily } from "../../../../runtime/cidr.ts";
import { grouped } from "../../../../runtime/collections.ts";
import { FAMILIES } from "../../endpoints/names.ts";
import {
  type BackendService,
  type Firewall,
  forwards,
  type ForwardingRule,
  L3_DEFAULT,
  sameLink,
  schemeOf,
} from "../../resources.ts";
import type { Scheme } from "../../scheme.ts";
import { holdsOf } from "../addresses.ts";
import { groupsOf } from "../backend.ts";
import { familyView } from "../family.ts";
import { retagStepsOf } from "../firewalls.ts";
import { PUT_BACK } from "../holding.ts";
import { recipeOf } from "../rule.ts";
import { differences, type EndpointsSituation, ownRules, type Situation, type Step, withEndpoints } from "../steps.ts";
import { backendsFor } from "./backend.ts";
import { denySteps, endpointsClosingSteps, ipsOfPair, pairFor } from "./firewalls.ts";
import { planEndpointGroups } from "./groups.ts";
import { globalAccessSteps, mustLeaveOtherRegions, UNLISTED, writesFirewalls } from "./rules.ts";

/**
 * For a Service whose spec cannot be met: what it has of the endpoints design goes on serving, and admits nothing new.
 * `classic` are the steps that do the same for the classic design.
 */
export function endpointsHoldingSteps(given: Situation, classic: readonly Step[]): Step[] {
  const situation = withEndpoints(given);
  if (situation === undefined) return [];
  const { service, spec, endpoints, history, paths } = situation;
  const { ports } = service.settings;
  const serving = [...ownRules(situation).values(), ...(history.previousRules ?? [])];
  if (serving.length === 0 && !history.previousRule && service.statusIps.length === 0 && !history.mayCreate) {
    return abandonSteps(situation);
  }
  // A move that failed half-way is undone, as the classic rule cannot come back beside these.
  const restored = classic.some(({ kind, path }) => kind === "create" && path === paths.rule) && history.previousRule;
  const rules = [...endpoints.rules];
  const inTheWay = rules.filter(([, { IPAddress }]) => restored && IPAddress === restored.IPAddress);
  const unlisted = rules.filter(([, rule]) => !ports.some((port) => forwards(rule, port)));
  // The last rule may be all that keeps the IP.
  const mustClose = !writesFirewalls(situation) && unlisted.length < rules.length ? unlisted : [];
  const global = rules
    .map(([, rule]) => rule)
    .filter((rule) => rule.allowGlobalAccess && ipFamily(rule.IPAddress ?? "") === 4);
  // Ports that were opened for a rule that was never made are closed again, as a neighbour's rule could reach them.
  const forwarded = ports.filter((port) =>
    [...serving, history.previousRule].some((rule) => rule && forwards(rule, port)),
  );
  const { own, shared } = endpoints.paths.probes;
  const allows = FAMILIES.flatMap((family) => [
    ...endpoints.paths.firewalls[family].map(({ allow }) => allow),
    own.firewalls[family],
  ]);
  const putBacks = (history.previousRules ?? []).filter((rule) => canPutBack(situation, rule));
  const staying = rules.filter((entry) => !inTheWay.includes(entry)).map(([, rule]) => rule);
  return [
    ...endpointsClosingSteps(situation, serving.length > 0 ? forwarded : ports),
    ...mustClose.map(([path]): Step => ({ kind: "delete", stage: "close", path, why: UNLISTED })),
    ...(spec.scheme === "internal" && !spec.globalAccess ? globalAccessSteps(situation, endpoints.rules, global) : []),
    ...regionClosingSteps(familyView(situation, 6)),
    ...guardSteps(situation, [...staying, ...putBacks]),
    ...retagStepsOf(situation, allows, false),
    ...retagStepsOf(situation, Object.values(shared.firewalls), true),
    ...[...new Set(rules.map(([, rule]) => schemeOf(rule)))].flatMap((scheme) => memberStepsOf(situation, scheme)),
    ...inTheWay.map(([path]): Step => ({ kind: "delete", stage: "deleteRule", path, why: PUT_BACK })),
    ...putBacks.map((rule) => putBackStep(situation, rule)),
  ];
}

/** The classic holding steps free the IPv4 address a stage later. */
function abandonSteps(situation: EndpointsSituation): Step[] {
  const why = "the load balancer cannot be built";
  const firewalls = Object.values(situation.endpoints.paths.firewalls)
    .flatMap((pairs) => pairs.flatMap(({ allow, deny }) => [allow, deny]))
    .filter(situation.existing);
  return [
    ...firewalls.map((path): Step => ({ kind: "delete", stage: "deleteRule", path, why })),
    ...[...holdsOf(familyView(situation, 6)).keys()].map((path): Step => ({
      kind: "delete",
      stage: "deleteBackends",
      path,
      why,
    })),
  ];
}

/** Keeps current the groups that the backend service has now, whichever policy the Service asks for. */
function memberStepsOf(situation: EndpointsSituation, scheme: Scheme): Step[] {
  const { paths, podNodes } = situation.endpoints;
  const path = paths.backendServices[scheme];
  const actual = situation.existing<BackendService>(path);
  const owner = paths.kindOfGroup(pathOfUrl(actual?.backends?.[0]?.group ?? ""))?.owner;
  if (actual === undefined || owner === undefined || (owner === "own" && !podNodes && !situation.spec.local)) return [];
  const groups = planEndpointGroups(situation, scheme, owner);
  const body = { ...actual, backends: backendsFor(actual, groups.wanted) };
  const why = differences({ backends: [groupsOf(actual), groupsOf(body)] });
  return [...groups.steps, ...(why ? [{ kind: "update", stage: "attach", path, body, why } as const] : [])];
}

/** The rule is put back without its global access. */
function regionClosingSteps(view: EndpointsSituation): Step[] {
  return [...view.endpoints.rules].flatMap(([path, rule]): Step[] => {
    const recipe = recipeOf(path, rule);
    const why = "allowGlobalAccess: true -> false";
    return mustLeaveOtherRegions(view, rule) ? [{ kind: "delete", stage: "freeAddress", path, recipe, why }] : [];
  });
}

/** Without its deny rule, a forwarding rule lets in whatever the network's other allow rules admit. */
function guardSteps(situation: EndpointsSituation, rules: readonly ForwardingRule[]): Step[] {
  if (!situation.managesFirewalls) return [];
  return [...grouped(rules.map((rule) => [rule.IPAddress ?? "", rule]))].flatMap(([ip, atIp]) => {
    const view = familyView(situation, ipFamily(ip) ?? 4);
    const pair = pairFor(view, ip);
    return pair ? denySteps(view, pair.deny, ip, atIp) : [];
  });
}

function canPutBack(situation: EndpointsSituation, rule: ForwardingRule): boolean {
  const { service, endpoints, existing } = situation;
  const others = [...ownRules(situation).values()].filter(({ IPAddress }) => IPAddress === rule.IPAddress);
  const ports = service.settings.ports.filter((port) => forwards(rule, port));
  const hasSuccessor = others.some((other) => other.name === rule.name || ports.some((port) => forwards(other, port)));
  const hasBackend = Object.values(endpoints.paths.backendServices).some(
    (path) => sameLink(path, rule.backendService) && existing(path),
  );
  const isGuarded = Object.values(endpoints.paths.firewalls)
    .flat()
    .some((pair) => existing<Firewall>(pair.deny) && ipsOfPair(situation, pair).includes(rule.IPAddress ?? ""));
  return !hasSuccessor && hasBackend && (rule.IPProtocol !== L3_DEFAULT || isGuarded);
}

function putBackStep({ place, spec }: EndpointsSituation, rule: ForwardingRule): Step {
  const body = spec.scheme === "internal" && !spec.globalAccess ? { ...rule, allowGlobalAccess: undefined } : rule;
  const path = projectPath(place.project, "regions", place.region, "forwardingRules", rule.name ?? "");
  return { kind: "create", stage: "createRule", path, body, why: PUT_BACK };
}
