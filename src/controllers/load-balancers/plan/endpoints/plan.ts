import type { EventText } from "../../../../kube/events.ts";
import { type IpFamily, ipFamily } from "../../../../runtime/cidr.ts";
import { FAMILIES, type Owner } from "../../endpoints/names.ts";
import { type Firewall, type ForwardingRule, sameLink, schemeOf } from "../../resources.ts";
import { sourcesOf } from "../../spec.ts";
import { whyNoIpv6In } from "../../subnets.ts";
import { holdsOf, usersAddressNamed } from "../addresses.ts";
import { closingSteps } from "../closing.ts";
import { familyView } from "../family.ts";
import { planFrontend } from "../frontend.ts";
import { healthCheckSteps } from "../health-check.ts";
import { leftoverSteps } from "../leftovers.ts";
import { obstacleOf, refusedPlan } from "../refusal.ts";
import { otherUsersOf } from "../sharing.ts";
import {
  beforeDeletingRules,
  type EndpointsSituation,
  inOrder,
  type Plan,
  ruleInService,
  type Step,
  UNUSED,
} from "../steps.ts";
import { planHold } from "./addresses.ts";
import { backendServiceSteps } from "./backend.ts";
import { endpointFirewallSteps, endpointsClosingSteps, pairFor } from "./firewalls.ts";
import { planEndpointGroups } from "./groups.ts";
import { retiredIpSteps, unusedBackendSteps } from "./leftovers.ts";
import { planRules, writesFirewalls } from "./rules.ts";
import { endpointsWarnings } from "./warnings.ts";

/** The addresses, firewall rules and forwarding rules of one family. */
interface FamilyPlan {
  readonly steps: readonly Step[];
  /** Set once rules at the wanted IP forward every port. */
  readonly ip?: string | undefined;
  readonly newRules: readonly ForwardingRule[];
  readonly dependsOn: readonly string[];
  readonly mustWait: boolean;
}

interface Refusal {
  readonly message: string;
  readonly dependsOn?: readonly string[];
}

/** A backend service on endpoint groups, with forwarding rules for each IP family. */
export function planEndpoints(situation: EndpointsSituation): Plan {
  const { service, spec, paths, endpoints, history, existing } = situation;
  const owner: Owner = spec.local ? "own" : "shared";
  const groups = planEndpointGroups(situation, spec.scheme, owner);
  const omissions = new Map(spec.families.flatMap((family) => omissionOf(situation, family) ?? []));
  const families = spec.families.filter((family) => !omissions.has(family));
  const warnings = (): EventText[] => endpointsWarnings(situation, groups, omissions);
  const refuse = ({ message, dependsOn }: Refusal): Plan => refusedPlan(situation, warnings, message, dependsOn);

  const obstacle = history.failure ?? (spec.problems.join(" ") || whyNoGroups(situation));
  if (obstacle !== undefined) return refuse({ message: obstacle });
  const misfit = families.length === 0 ? [...omissions.values()].join(" ") : misnamedAddress(situation);
  if (misfit !== undefined) return refuse({ message: misfit, dependsOn: [paths.addresses] });
  const plans: FamilyPlan[] = [];
  for (const family of families) {
    const plan = planFamily(situation, family, owner);
    if ("message" in plan) return refuse(plan);
    plans.push(plan);
  }

  const ips = plans.flatMap(({ ip }) => ip ?? []);
  const isComplete = ips.length === plans.length;
  const classicIp = existing<ForwardingRule>(paths.rule)?.IPAddress;
  const { check, firewalls } = endpoints.paths.probes[owner];
  const inUse = [
    endpoints.paths.backendServices[spec.scheme],
    check,
    ...families.map((each) => firewalls[each]),
    ...groups.wanted,
  ];
  // The classic firewall rule stays for as long as the classic forwarding rule may serve, or be put back.
  const classicInUse = [...paths.holds, ...(isComplete && !classicIp ? [] : [paths.firewall])];
  const steps = inOrder([
    ...endpointsClosingSteps(situation, service.settings.ports),
    ...closingSteps(paths.firewall, existing<Firewall>(paths.firewall), service.settings.ports, spec.sources),
    ...plans.flatMap((plan) => plan.steps),
    ...FAMILIES.filter((family) => !families.includes(family)).flatMap((family) =>
      retiredIpSteps(familyView(situation, family), undefined, classicIp).filter(
        ({ path }) => !keepsAddress(situation, family, path),
      ),
    ),
    ...healthCheckSteps(situation, check),
    ...groups.steps,
    ...backendServiceSteps(situation, check, groups.wanted),
    ...unusedBackendSteps(situation, new Set(inUse), UNUSED),
    ...leftoverSteps(situation, new Set(classicInUse), "the load balancer has the endpoints design"),
  ]);
  const newRules = plans.flatMap((plan) => plan.newRules);
  return {
    steps: plans.some(({ mustWait }) => mustWait) ? beforeDeletingRules(steps) : steps,
    ips: isComplete ? ips : undefined,
    newRules: newRules.length > 0 ? newRules : undefined,
    dependsOn: plans.flatMap(({ dependsOn }) => dependsOn),
    warnings,
  };
}

function planFamily(situation: EndpointsSituation, family: IpFamily, owner: Owner): FamilyPlan | Refusal {
  const { paths, endpoints, existing } = situation;
  const view = familyView(situation, family);
  const frontend = planFrontend(view);
  if (typeof frontend === "string") return { message: frontend, dependsOn: [paths.addresses] };
  const { ip } = frontend;
  const classic = family === 4 ? existing<ForwardingRule>(paths.rule) : undefined;
  const retired = retiredIpSteps(view, ip, classic?.IPAddress);
  const pair = pairFor(view, ip);
  if (pair === undefined) return { steps: retired, newRules: [], dependsOn: [], mustWait: true };

  const guardedView = { ...view, paths: { ...view.paths, firewall: pair.allow } };
  const obstacle = obstacleOf(guardedView);
  if (obstacle !== undefined) return { message: obstacle };
  const ofNeighbours = [paths.addresses, ...otherUsersOf(view, ip)];
  const rules = planRules(view, frontend, classic);
  if (typeof rules === "string") return { message: rules, dependsOn: ofNeighbours };

  const isSettled = view.service.statusIps[0] === ip && retired.length === 0 && classic === undefined;
  const hold = planHold(view, frontend, rules, isSettled);
  const here = [...endpoints.rules.values()].filter(({ IPAddress }) => IPAddress === ip);
  const firewalls = endpointFirewallSteps(guardedView, pair, ip, [...here, ...rules.created], owner);
  const mayHaveNeighbours = ruleInService(view) ?? view.spec.addressName ?? view.spec.requestedIp;
  const isCreating = rules.created.length > 0;
  return {
    steps: [...retired, ...hold.steps, ...firewalls, ...rules.steps],
    ip: isCreating ? undefined : ip,
    newRules: rules.created,
    // A list may be stale, and a rule that forwards every port must not be made unless the deny rule really exists.
    dependsOn: isCreating ? [...(mayHaveNeighbours ? ofNeighbours : []), ...[pair.deny].filter(existing)] : [],
    mustWait: hold.mustWait && (rules.interrupts || ip === undefined),
  };
}

/** Why one of the Service's families is not served. A rule that is where it should be stays, whatever its subnetwork says. */
function omissionOf(situation: EndpointsSituation, family: IpFamily): [[IpFamily, string]] | undefined {
  const { spec, subnet } = situation;
  if (isClosedByOmission(situation, family)) {
    return [[family, `No source range is IPv${family}, and no firewall rule of ours can keep that family closed.`]];
  }
  const view = familyView(situation, family);
  const rule = ruleInService(view);
  const isServed =
    rule !== undefined && schemeOf(rule) === spec.scheme && (!subnet.named || sameLink(rule.subnetwork, subnet.path));
  const why = family === 6 && !isServed && !view.spec.addressName && whyNoIpv6In(subnet, spec.scheme);
  return why ? [[family, why]] : undefined;
}

function isClosedByOmission(situation: EndpointsSituation, family: IpFamily): boolean {
  const { spec } = situation;
  return spec.families.includes(family) && sourcesOf(spec, family).ranges.length === 0 && !writesFirewalls(situation);
}

/** A family that only its source ranges close keeps its IP for when they open it again. */
function keepsAddress(situation: EndpointsSituation, family: IpFamily, path: string): boolean {
  const address = holdsOf(familyView(situation, family)).get(path);
  return address !== undefined && schemeOf(address) === situation.spec.scheme && isClosedByOmission(situation, family);
}

function whyNoGroups({ subnet, backends }: EndpointsSituation): string | undefined {
  const isLegacy = subnet.legacyNetwork || (backends.members.size > 0 && backends.usualSubnet === undefined);
  return isLegacy ? "A legacy network cannot have endpoint groups. Use the classic design." : undefined;
}

function misnamedAddress(situation: EndpointsSituation): string | undefined {
  const { addressNames, families } = situation.spec;
  const found = addressNames.flatMap((name) => ipFamily(usersAddressNamed(situation, name)?.address ?? "") ?? []);
  const fits = new Set(found).size === found.length && found.every((family) => families.includes(family));
  return fits
    ? undefined
    : `The addresses ${addressNames.join(", ")} do not fit its ipFamilies. Name at most one of each.`;
}
