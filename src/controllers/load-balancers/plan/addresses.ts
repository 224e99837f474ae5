import { lastSegment, linkOf } from "../../../gce/names.ts";
import { describeWithCluster, isHold, serviceDescribedBy } from "../names.ts";
import { type Address, type ForwardingRule, schemeOf } from "../resources.ts";
import { type Frontend, ownRules, ruleInService, serviceName, type Situation, type Step } from "./steps.ts";

export interface AddressPlan {
  readonly steps: readonly Step[];
  /** Earlier operations may be deleting both the address and the forwarding rule, so neither is sure to keep the IP. */
  readonly mustWait: boolean;
}

/** The addresses that we, or upstream, reserved for this Service, by path. */
export function holdsOf(situation: Situation): Map<string, Address> {
  const { paths, existing } = situation;
  return new Map(
    paths.holds.flatMap((path) => {
      const address = existing<Address>(path);
      return address && isOwnHold(situation, address) ? [[path, address] as const] : [];
    }),
  );
}

export function usersAddressAt(situation: Situation, ip: string | null | undefined): Address | undefined {
  return ip ? usersAddresses(situation).find(({ address }) => address === ip) : undefined;
}

export function usersAddressNamed(situation: Situation, name: string | undefined): Address | undefined {
  return usersAddresses(situation).find((address) => address.name === name);
}

/** The addresses that users reserved. Another Service's hold is left out, since it is about to be released. */
function usersAddresses(situation: Situation): Address[] {
  return situation.addresses.filter((address) =>
    address.name?.startsWith(situation.paths.name) ? !isOwnHold(situation, address) : !isHold(address),
  );
}

function isOwnHold(situation: Situation, address: Address): boolean {
  return isHold(address) && serviceDescribedBy(address.description) === serviceName(situation);
}

/** Releases our addresses once the forwarding rule has the IP, as upstream does. */
export function releaseSteps(situation: Situation): Step[] {
  const { existing, paths, history } = situation;
  if (existing(paths.rule) === undefined || history.mayDelete(paths.rule)) return [];
  const why = "the forwarding rule holds the IP";
  const shared = new Set([...(situation.endpoints?.rules.values() ?? [])].map(({ IPAddress }) => IPAddress));
  const holds = [...holdsOf(situation)].filter(([, { address }]) => !shared.has(address));
  return holds.map(([path]) => ({ kind: "delete", stage: "deleteBackends", path, why }));
}

/**
 * Reserves the wanted IP, and also the present IP in case the old forwarding rule has to be put back. Returns a message
 * when that cannot be done.
 */
export function planHolds(situation: Situation, frontend: Frontend): AddressPlan | string {
  const { paths, history, existing } = situation;
  const steps: Step[] = [];
  const remaining: Address[] = [];
  for (const [path, hold] of holdsOf(situation)) {
    const why = reasonToFree(situation, frontend, path, hold);
    if (why === undefined) remaining.push(hold);
    else steps.push({ kind: "delete", stage: "freeAddress", path, why });
  }
  const mustWait = history.mayDelete(paths.rule) && paths.holds.some(history.mayDelete);

  const free = paths.holds.filter((path) => !existing(path) || steps.some((step) => step.path === path));
  for (const reservation of reservationsFor(situation, frontend)) {
    const ip = reservation.body.address;
    if (ip && remaining.some(({ address }) => address === ip)) continue;
    const path = free.shift();
    if (path === undefined) {
      return `Your own addresses have the names under which the IP is held during a change (${paths.holds.map(lastSegment).join(", ")}). Reserve the present IP too, under any name.`;
    }
    const why = ip ? `to hold ${ip} while the forwarding rule is made` : "to get an IP";
    steps.push({ kind: "create", stage: "prepare", path, why, ...reservation });
  }
  return { steps, mustWait };
}

function reasonToFree(situation: Situation, { ip }: Frontend, path: string, { address }: Address): string | undefined {
  const isWanted = address === ip || address === ruleInService(situation)?.IPAddress;
  return isWanted ? reasonToReserveAgain(situation, path, address) : `${address} is no longer the wanted IP`;
}

/**
 * An address that an earlier leader may be releasing cannot be relied on, and that doubt can last for minutes. So it is
 * released here and reserved again, but only if a single forwarding rule is sure to keep the IP meanwhile, or if the
 * IP neither serves nor has been published.
 */
export function reasonToReserveAgain(situation: Situation, path: string, ip: Address["address"]): string | undefined {
  const { service, history } = situation;
  const rules = rulesAt(situation, ip);
  const isKeptByRule = rules.length === 1 && !rules.some(history.mayDelete);
  const isUnused = rules.length === 0 && !service.statusIps.includes(ip ?? "");
  return history.mayDelete(path) && (isKeptByRule || isUnused) ? "an earlier leader may be releasing it" : undefined;
}

/** The paths of the Service's forwarding rules that have this IP. */
export function rulesAt(situation: Situation, ip: Address["address"]): string[] {
  return [...ownRules(situation)].flatMap(([path, { IPAddress }]) => (IPAddress === ip ? path : []));
}

function reservationsFor(situation: Situation, frontend: Frontend): { body: Address; lostIp?: string | undefined }[] {
  const { ip, reservedBy, tier, subnet, fromStatus } = frontend;
  const rule = situation.existing<ForwardingRule>(situation.paths.rule);
  const bodyOf = (address: Address["address"], networkTier: unknown, subnetwork: Address["subnetwork"]): Address => ({
    description: describeWithCluster(serviceName(situation), situation.place.clusterId),
    address,
    ...(subnetwork ? { addressType: "INTERNAL", subnetwork } : { networkTier: String(networkTier ?? "PREMIUM") }),
  });
  const wanted = { body: bodyOf(ip, tier, subnet && linkOf(subnet)), lostIp: fromStatus ? ip : undefined };
  const leavesIp =
    rule &&
    rule.IPAddress !== ip &&
    (schemeOf(rule) === "external" || rule.subnetwork) &&
    !usersAddressAt(situation, rule.IPAddress);
  return [
    ...(reservedBy === "us" ? [wanted] : []),
    ...(leavesIp ? [{ body: bodyOf(rule.IPAddress, rule.networkTier, rule.subnetwork) }] : []),
  ];
}
