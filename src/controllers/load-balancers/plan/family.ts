import { canonicalIp, type IpFamily, ipFamily } from "../../../runtime/cidr.ts";
import { type ForwardingRule, schemeOf } from "../resources.ts";
import { usersAddressNamed } from "./addresses.ts";
import { ownRules, type Situation } from "./steps.ts";

/**
 * The situation as it is for one IP family, in the shape of a load balancer with a single forwarding rule. So the
 * same cases choose the IP for both designs and both families, and an IP passes from one design to the other.
 */
export function familyView<S extends Situation>(situation: S, family: IpFamily): S {
  const { endpoints, paths, service, spec, history, subnet } = situation;
  if (endpoints === undefined) return situation;
  const isOfFamily = (ip: string | null | undefined): boolean => ipFamily(ip ?? "") === family;
  const statusIps = service.statusIps.filter(isOfFamily).flatMap((ip) => canonicalIp(ip) ?? []);
  const rank = (rule: ForwardingRule): number =>
    2 * Number(schemeOf(rule) === spec.scheme) + Number(statusIps.includes(rule.IPAddress ?? ""));
  const [[rulePath] = [family === 4 ? paths.rule : ""]] = [...ownRules(situation)]
    .filter(([, rule]) => isOfFamily(rule.IPAddress))
    .sort(([, a], [, b]) => rank(b) - rank(a));
  // A name that is not an address goes to each family, whose plan then refuses it.
  const addressName = spec.addressNames.find((name) => {
    const address = usersAddressNamed(situation, name);
    return address === undefined || isOfFamily(address.address) || spec.design === "classic";
  });
  const previous = [history.previousRule, ...(history.previousRules ?? [])];
  return {
    ...situation,
    family,
    service: { ...service, statusIps },
    paths: { ...paths, rule: rulePath, holds: family === 4 ? paths.holds : endpoints.paths.holds[6] },
    history: {
      ...history,
      previousRule: previous.find((rule) => isOfFamily(rule?.IPAddress)),
      ruleFirst: history.ruleFirst && spec.design === "classic",
    },
    spec: {
      ...spec,
      addressName,
      requestedIp: isOfFamily(spec.requestedIp) ? spec.requestedIp : undefined,
      ...(family === 6 && { sources: spec.ipv6Sources, tier: spec.scheme === "external" ? "PREMIUM" : undefined }),
    },
    subnet: family === 6 ? { ...subnet, range: undefined } : subnet,
  };
}
