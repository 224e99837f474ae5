import { providerIdOf } from "../gce/names.ts";
import { ipsOf } from "./addresses.ts";
import type { Found } from "./zone-reader.ts";

/** What a Node without a providerID says about itself. */
export interface NodeClaims {
  readonly name: string;
  readonly zoneLabel?: string | undefined;
  /** From the kubelet's `--node-ip`, canonical. The VM must have all of them. */
  readonly nodeIps?: readonly string[];
  /** Internal IPs in the Node's status, canonical. The VM must have one of them. */
  readonly reportedIps?: readonly string[];
  /** The providerID of the VM that we took those IPs from. A VM recreated there may have others. */
  readonly reportedFor?: string | undefined;
}

export type Match =
  | {
      readonly kind: "matched";
      readonly found: Found;
      readonly by: "name" | "name and address" | "name and zone label";
    }
  /** The whole search was made, so no VM goes by the name. */
  | { readonly kind: "none"; readonly zones: readonly string[] }
  /** No VM was found, but part of the search needs the permissions that were `denied`. */
  | { readonly kind: "unknown"; readonly zones: readonly string[]; readonly denied: readonly string[] }
  | { readonly kind: "ambiguous" | "contradicted"; readonly candidates: readonly Found[] }
  /** Its internal DNS name says that it lives in another project. */
  | { readonly kind: "elsewhere"; readonly dnsProject: string };

export interface NodeName {
  readonly firstLabel: string;
  /** "internal" is `NAME[.ZONE].c.PROJECT.internal`; "custom" is any other name with a dot. */
  readonly form: "bare" | "internal" | "custom";
  readonly zone?: string | undefined;
  readonly dnsProject?: string | undefined;
}

export function parseNodeName(name: string): NodeName {
  const [firstLabel = ""] = name.split(".");
  const internal = /^[^.]+\.(?:([^.]+-[^.]+)\.)?c\.(.+)\.internal$/.exec(name);
  if (internal) return { firstLabel, form: "internal", zone: internal[1], dnsProject: internal[2] };
  return { firstLabel, form: firstLabel === name ? "bare" : "custom" };
}

/** In DNS a domain-scoped project's parts swap: `example.com:shop` is `shop.example.com`. */
export function dnsNameOfProject(project: string): string {
  return project.split(":").reverse().join(".");
}

/** Picks among the VMs that go by the Node's name, or refuses: a providerID cannot be changed. */
export function chooseVm(claims: NodeClaims, candidates: readonly [Found, ...Found[]]): Match {
  const { nodeIps = [], reportedIps = [], zoneLabel } = claims;
  const hasAddress = nodeIps.length + reportedIps.length > 0;
  const consistent = candidates.filter(({ vm }) => {
    if (!hasAddress) return true;
    const ips = ipsOf(vm.nics);
    if (nodeIps.length > 0) return nodeIps.every((ip) => ips.includes(ip));
    return reportedIps.some((ip) => ips.includes(ip)) || claims.reportedFor === providerIdOf(vm);
  });
  if (consistent.length === 0) return { kind: "contradicted", candidates };
  // The zone label only breaks ties between VMs. It may be stale, so it does not rule out a sole match.
  const labelled = consistent.filter(({ vm }) => vm.zone === zoneLabel);
  const [found, ...others] = labelled.length > 0 ? labelled : consistent;
  if (found === undefined || others.length > 0) return { kind: "ambiguous", candidates: consistent };
  const by = hasAddress ? "name and address" : labelled.length > 0 ? "name and zone label" : "name";
  return { kind: "matched", found, by };
}
