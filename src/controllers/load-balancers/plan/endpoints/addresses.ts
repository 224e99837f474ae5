import { linkOf } from "../../../../gce/names.ts";
import { describeWithCluster } from "../../names.ts";
import { type Address, L3_DEFAULT, SHARED_PURPOSE } from "../../resources.ts";
import { holdsOf, reasonToReserveAgain, rulesAt } from "../addresses.ts";
import { type EndpointsSituation, type Frontend, serviceName, type Step } from "../steps.ts";
import type { RulesPlan } from "./rules.ts";

export interface HoldPlan {
  readonly steps: readonly Step[];
  /** An earlier leader may be releasing the address, so no rule that has the IP may be deleted yet. */
  readonly mustWait: boolean;
}

/**
 * Keeps the wanted IP reserved while its rules change, and for as long as it has exact rules, since only a reserved IP
 * takes several. An internal one stays reserved, as its purpose could not be set again. `isSettled` says that the
 * Service's status has this IP, and that no other IP or design is left.
 */
export function planHold(view: EndpointsSituation, frontend: Frontend, rules: RulesPlan, isSettled: boolean): HoldPlan {
  const { spec, endpoints, history, existing, family = 4 } = view;
  const { ip } = frontend;
  if (frontend.reservedBy !== "us") return { steps: [], mustWait: false };
  const isChanging = rules.created.length > 0 || rules.steps.some(({ kind }) => kind === "delete");
  const hasExactRules = rules.staying.some(({ IPProtocol }) => IPProtocol !== L3_DEFAULT);
  const [held] = [...holdsOf(view)].find(([, { address }]) => address === ip) ?? [];
  if (held !== undefined) {
    const why = rules.interrupts ? reasonToReserveAgain(view, held, ip) : undefined;
    if (why) return { steps: [{ kind: "delete", stage: "freeAddress", path: held, why }], mustWait: true };
    const mayLoseRule = rulesAt(view, ip).some(history.mayDelete);
    const isNeeded = isChanging || hasExactRules || mayLoseRule || !isSettled || spec.scheme === "internal";
    const release = {
      kind: "delete",
      stage: "deleteChecks",
      path: held,
      why: "the forwarding rule holds the IP",
    } as const;
    return { steps: isNeeded ? [] : [release], mustWait: history.mayDelete(held) };
  }
  if (!isChanging) return { steps: [], mustWait: false };
  const path = endpoints.paths.holds[family].find((each) => existing(each) === undefined);
  if (path === undefined) return { steps: [], mustWait: true };
  const why = ip ? `to hold ${ip} while its forwarding rules are made` : "to get an IP";
  const lostIp = frontend.fromStatus ? ip : undefined;
  return {
    steps: [{ kind: "create", stage: "prepare", path, body: holdOf(view, frontend), why, lostIp }],
    mustWait: false,
  };
}

function holdOf(view: EndpointsSituation, { ip, tier, subnet }: Frontend): Address {
  const { spec, place, paths, existing, family } = view;
  const common = { description: describeWithCluster(serviceName(view), place.clusterId), address: ip };
  const placement =
    spec.scheme === "internal" ? { addressType: "INTERNAL", subnetwork: linkOf(subnet ?? "") } : { networkTier: tier };
  if (family === 6) {
    // A range that exists is promoted by its first address alone.
    if (ip !== undefined) return { ...common, ...placement, prefixLength: 96 };
    const external = { ipv6EndpointType: "NETLB", subnetwork: linkOf(view.subnet.path ?? "") };
    return { ...common, ...placement, ...(spec.scheme === "external" && external), ipVersion: "IPV6" };
  }
  // Compute refuses the shared purpose for an IP that already serves.
  const isServing = existing<{ IPAddress?: string }>(paths.rule)?.IPAddress === ip && ip !== undefined;
  return { ...common, ...placement, ...(spec.scheme === "internal" && !isServing && { purpose: SHARED_PURPOSE }) };
}
