import { withPrefixLength } from "../../../fleet/addresses.ts";
import { ADDRESS_BITS, parseCidr } from "../../../runtime/cidr.ts";
import { type IpRange, parseRange } from "../../../runtime/ip-range.ts";
import { type Firewall, portBounds } from "../resources.ts";
import type { ServiceSettings } from "../services.ts";
import { MAX_SOURCE_RANGES, portRuns, type Sources } from "../spec.ts";
import { differences, type Step } from "./steps.ts";

type Ports = ServiceSettings["ports"];

/**
 * Removes from the traffic firewall rule every port and source that the Service does not admit. This needs only that
 * rule and the Service's ports and sources, so it works even when the rest is invalid or stuck.
 */
export function closingSteps(
  path: string,
  actual: Firewall | undefined,
  ports: Ports,
  sources: Sources,
): (Step & { readonly body: Firewall })[] {
  if (actual === undefined || actual.disabled) return [];
  const sourceRanges = closedSources(actual, sources);
  const allowed = stillAllowed(actual, ports);
  const step = { kind: "patch", stage: "close", path } as const;
  // Compute reads an empty list as "everything", so a rule that should admit nothing is disabled.
  if (allowed.length === 0 || sourceRanges?.length === 0) {
    const body = { disabled: true, ...(sourceRanges?.length && { sourceRanges }) };
    return [{ ...step, body, why: "the Service admits nothing that the rule allows" }];
  }
  const closesPorts = differences({ allowed: [allowedOf(actual), allowedOf({ allowed })] });
  const closesSources =
    sourceRanges &&
    differences({
      sourceRanges: [hostRanges(actual.sourceRanges), hostRanges(sourceRanges)],
      sourceTags: [actual.sourceTags ?? [], []],
    });
  const why = [closesPorts, closesSources].filter(Boolean).join("; ");
  const body = { ...(closesPorts && { allowed }), ...(closesSources && { sourceRanges, sourceTags: [] }) };
  return why ? [{ ...step, body, why }] : [];
}

/** The source ranges to narrow the rule to. Undefined when it admits no source that the Service does not. */
export function closedSources(actual: Firewall, { ranges, reading, mayReplace }: Sources): string[] | undefined {
  const present = actual.sourceRanges ?? [];
  // An entry with a typo may stand for any range that the rule has, except for the whole internet.
  if (reading === "partial" && (ranges.length === 0 || !present.some((range) => range.endsWith("/0")))) {
    return undefined;
  }
  const kept = thoseWithin(present, ranges);
  if (kept.length < present.length) {
    const parts = mayReplace ? ranges : thoseWithin(ranges, present);
    const covered = new Set(thoseWithin(kept, parts));
    return [...parts, ...kept.filter((range) => !covered.has(range))].slice(0, MAX_SOURCE_RANGES);
  }
  return actual.sourceTags?.length ? present : undefined;
}

/** The inner ranges that lie in one of the outer ones. It takes linear time, as each list may have 5,000. */
function thoseWithin(inner: readonly string[], outer: readonly string[]): readonly string[] {
  const same = new Set(outer);
  if (inner.every((range) => same.has(range))) return inner;
  const keyOf = ({ family, first }: IpRange, length: number): string =>
    `${family} ${first >> BigInt(ADDRESS_BITS[family] - length)}/${length}`;
  const prefixes = new Set(
    outer.flatMap((text) => parseRange(withPrefixLength(text)) ?? []).map((r) => keyOf(r, r.prefixLength)),
  );
  return inner.filter((text) => {
    if (same.has(text)) return true;
    const range = parseRange(withPrefixLength(text));
    if (range === undefined) return false;
    return Array.from({ length: range.prefixLength + 1 }, (_, length) => keyOf(range, length)).some((key) =>
      prefixes.has(key),
    );
  });
}

function stillAllowed({ allowed }: Firewall, ports: Ports): NonNullable<Firewall["allowed"]> {
  return ["tcp", "udp"].flatMap((IPProtocol) => {
    const open = (allowed ?? [])
      .filter((entry) => entry.IPProtocol === IPProtocol || entry.IPProtocol === "all")
      .flatMap((entry) => portBounds(entry.ports));
    const admitted = ports.filter(
      ({ protocol, port }) =>
        protocol.toLowerCase() === IPProtocol && open.some(([first, last]) => first <= port && port <= last),
    );
    return admitted.length > 0 ? { IPProtocol, ports: portRuns(admitted.map(({ port }) => port)) } : [];
  });
}

/** The rule's ports with consecutive ones merged into ranges, since older rules list each port singly. */
export function allowedOf({ allowed }: Firewall): string[] {
  return (allowed ?? []).flatMap(({ IPProtocol, ports }) => {
    if (!ports?.length) return `${IPProtocol}:all`;
    const each = portBounds(ports).flatMap(([first, last]) =>
      Array.from({ length: last - first + 1 }, (_, index) => first + index),
    );
    return portRuns(each).map((run) => `${IPProtocol}:${run}`);
  });
}

/** In one spelling, for comparing: Compute may drop a `/32`, or write an IPv6 range out in full. */
export function hostRanges(ranges: readonly string[] | null | undefined): string[] {
  return (ranges ?? []).map((range) =>
    range.includes(":") ? (parseCidr(range)?.text ?? range) : range.replace(/\/32$/, ""),
  );
}
