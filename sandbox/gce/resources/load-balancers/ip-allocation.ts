import { isIPv6 } from "node:net";
import { contains, formatRange, parseRange } from "../../../../src/runtime/ip-range.ts";
import type { ApiRequest } from "../../api/route.ts";
import { invalidField } from "../../http/errors.ts";
import { frontendIp, ipv6RangeIn } from "../../state/ip.ts";
import { parseLink } from "../../state/links.ts";
import type { Project, Subnetwork } from "../../state/project.ts";
import { checkUse, ordinarySubnetwork } from "./common.ts";

export const EXTERNAL_POOL = "35.3.0.0/16";
/** VMs take their ranges from the lower half of a subnetwork's `/64`, and load balancers from the upper. */
const FIRST_IPV6_RANGE = 0x8000_0001;

/** An IP is never handed out twice, so a client that lets one go cannot get it back by luck. */
const ipsHandedOut = new WeakMap<Project, number>();

export interface Ipv6Subnetwork extends Subnetwork {
  readonly ipv6CidrRange: string;
}

/** From the top of the range, since VMs take theirs from the bottom. */
export function nextIp({ project }: ApiRequest, cidr: string): string {
  const offset = ipsHandedOut.get(project) ?? 0;
  ipsHandedOut.set(project, offset + 1);
  const { family, first = 0n, last = 0n } = parseRange(cidr) ?? {};
  if (family === 6) return ipv6RangeIn(cidr, FIRST_IPV6_RANGE + offset);
  return formatRange(4, last - 2n - (BigInt(offset) % (last - first - 2n)), 32).replace("/32", "");
}

/** The IP that was asked for, if it is in this range of either family, or else a new one. */
export function ipWithin(request: ApiRequest, cidr: string, requested: string | undefined, field: string): string {
  if (requested === undefined) return nextIp(request, cidr);
  const range = parseRange(cidr);
  const host = parseRange(`${requested}/${range?.family === 6 ? 128 : 32}`);
  if (range && host && contains(range, host)) return requested;
  throw invalidField(`resource.${field}`, requested, "Requested internal IP is outside the subnetwork CIDR range.");
}

/** Compute's spelling of an address that must be the first of a `/96`, and have no suffix. */
export function checkedIpv6(address: string, field: string): string {
  const first = frontendIp(address);
  if (isIPv6(address) && parseRange(`${address}/128`)?.first === parseRange(`${first}/128`)?.first) return first;
  throw invalidField(`resource.${field}`, address, "Must be the first address of a /96 IPv6 range.");
}

/** The subnetwork from which an IPv6 address or rule takes its range. Even an external one needs it. */
export function ipv6Subnetwork(request: ApiRequest, scheme: "INTERNAL" | "EXTERNAL", url: unknown): Ipv6Subnetwork {
  const refuse = (why: string): Error => invalidField("resource.subnetwork", String(url ?? ""), why);
  if (url === undefined) throw refuse("A subnetwork must be specified for IPv6.");
  const subnetwork = ordinarySubnetwork(request, url);
  const { ipv6AccessType, ipv6CidrRange, selfLink } = subnetwork;
  if (parseLink(selfLink)?.scope !== request.scope) throw refuse("The subnetwork must be in the same region.");
  if (!ipv6CidrRange || ipv6AccessType !== scheme) {
    throw refuse(`The subnetwork must have an IPv6 range with the access type ${scheme}.`);
  }
  if (scheme === "EXTERNAL") checkUse(request, "subnetworks.useExternalIp", subnetwork);
  return { ...subnetwork, ipv6CidrRange };
}
