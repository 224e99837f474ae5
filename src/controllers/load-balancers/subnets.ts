import { LRUCache } from "lru-cache";
import { contains, parseRange } from "../../runtime/ip-range.ts";
import type { Cloud } from "../../gce/cloud.ts";
import { isComputeError } from "../../gce/errors.ts";
import { lastSegment, pathOfUrl, projectPath } from "../../gce/names.ts";
import type { Network } from "../../gce/network.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import type { Clock } from "../../runtime/clock.ts";
import { getOrInsert } from "../../runtime/collections.ts";
import { Expiring, type Loaded } from "../../runtime/expiring.ts";
import { ServiceAnnotation } from "./annotations.ts";
import type { Scheme } from "./scheme.ts";

const FOUND_VALID_MS = 10 * 60_000;
const MISSING_VALID_MS = 2000;
const MAX_CACHED = 1000;
const AUTO_MODE_RANGE = parseRange("10.128.0.0/9");
const FIELDS = "name,network,ipCidrRange,purpose,ipv6AccessType";

/** Where an internal load balancer's IPs come from, and an external one's IPv6 address. */
export interface Subnet {
  readonly legacyNetwork: boolean;
  readonly path?: string | undefined;
  readonly range?: string | undefined;
  /** "INTERNAL", "EXTERNAL", or empty if it has no IPv6 range. Undefined if we may not read it. */
  readonly ipv6AccessType?: string | undefined;
  /** Whether the Service or gce.conf names it. A mere default never moves a load balancer that exists. */
  readonly named?: boolean;
  /** Why there is no `path`. */
  readonly problem?: string;
}

interface Subnetwork {
  readonly name: string;
  readonly network: string;
  readonly ipCidrRange: string;
  readonly purpose?: string;
  readonly ipv6AccessType?: string;
}

/** Finds the subnetwork of an internal load balancer, and checks that it can hold one before anything is built. */
export class Subnets {
  private readonly cache = new LRUCache<string, Expiring<Subnet>>({ max: MAX_CACHED });

  constructor(
    private readonly cloud: Cloud,
    private readonly clock: Clock,
  ) {}

  /** `annotated` is the Service's own choice, and `ofNodes` the subnetwork that most Nodes are in. */
  find(annotated: string | undefined, ofNodes: string | undefined, signal: AbortSignal): Promise<Subnet> {
    const load = async (): Promise<Loaded<Subnet>> => {
      const value = await this.choose(annotated, ofNodes);
      return { value, validForMs: value.problem && value.named ? MISSING_VALID_MS : FOUND_VALID_MS };
    };
    return getOrInsert(this.cache, `${annotated} ${ofNodes}`, () => new Expiring(this.clock, load)).get(signal);
  }

  private async choose(annotated: string | undefined, ofNodes: string | undefined): Promise<Subnet> {
    const { compute, region, config } = this.cloud;
    const network = await this.cloud.network.get(NEVER_ABORTED);
    const collection = projectPath(network.project, "regions", region, "subnetworks");
    const { subnetworkName: configured } = config;
    const mode = configured ? undefined : await this.modeOf(network);
    if (mode?.IPv4Range) return { legacyNetwork: true };

    if (annotated) return this.check(`${collection}/${annotated}`, "The Service's subnet annotation", network);
    if (configured) {
      const path = configured.includes("projects/")
        ? pathOfUrl(configured)
        : `${collection}/${lastSegment(configured)}`;
      return this.check(path, "subnetwork-name in gce.conf", network);
    }
    const usual = ofNodes && (await this.check(`${collection}/${ofNodes}`, "A Node", network));
    if (usual && usual.path) return { ...usual, named: false };

    const all = await compute.list<Subnetwork>(collection, { fields: FIELDS }, NEVER_ABORTED);
    const [only, ...others] = all.filter(
      (each) => canHoldLoadBalancer(each, network) && (!mode?.autoCreateSubnetworks || isAutomatic(each)),
    );
    if (only && others.length === 0) {
      return { legacyNetwork: false, path: `${collection}/${only.name}`, ...rangesOf(only) };
    }
    const problem = `Network ${network.name} has no single subnetwork in ${region} to use. Set subnetwork-name in gce.conf, or ${ServiceAnnotation.subnet} on the Service.`;
    return { legacyNetwork: false, problem };
  }

  private async check(path: string, namedBy: string, network: Network): Promise<Subnet> {
    const { compute, region } = this.cloud;
    const named = { legacyNetwork: false, named: true };
    try {
      const found = await compute.get<Subnetwork>(path, { fields: FIELDS }, NEVER_ABORTED);
      if (found && canHoldLoadBalancer(found, network)) return { ...named, path, ...rangesOf(found) };
      const fault =
        lastSegment(found?.network ?? "") === network.name
          ? `has the purpose ${found?.purpose} and cannot hold a load balancer's IP`
          : `is not a subnetwork of ${network.name} in ${region}`;
      return { ...named, problem: `${namedBy} names ${lastSegment(path)}, which ${fault}. Correct it.` };
    } catch (error) {
      // The host of a Shared VPC may let us use a subnetwork that we cannot read. Compute then does the checking.
      if (isComputeError(error, "denied")) return { ...named, path };
      throw error;
    }
  }

  /** A legacy network cannot be a Shared VPC, so a host project's network that we may not read has subnetworks. */
  private async modeOf(network: Network): Promise<{ IPv4Range?: string; autoCreateSubnetworks?: boolean } | undefined> {
    try {
      return await this.cloud.compute.get(network.path, { fields: "IPv4Range,autoCreateSubnetworks" }, NEVER_ABORTED);
    } catch (error) {
      if (isComputeError(error, "denied") && network.project !== this.cloud.project) return undefined;
      throw error;
    }
  }
}

/** Undefined if a load balancer of that scheme can have an IPv6 address there, as far as we can tell. */
export function whyNoIpv6In({ path, problem, ipv6AccessType }: Subnet, scheme: Scheme): string | undefined {
  if (path === undefined) return problem ?? "A legacy network has no IPv6.";
  if (ipv6AccessType === undefined || ipv6AccessType === scheme.toUpperCase()) return undefined;
  return `Subnetwork ${lastSegment(path)} has no ${scheme} IPv6 range. Give it one, or name another in ${ServiceAnnotation.subnet}.`;
}

function rangesOf({ ipCidrRange, ipv6AccessType = "" }: Subnetwork): Pick<Subnet, "range" | "ipv6AccessType"> {
  return { range: ipCidrRange, ipv6AccessType };
}

/** Proxy-only, Private Service Connect and NAT subnetworks have other purposes. */
function canHoldLoadBalancer({ network: link, purpose = "PRIVATE" }: Subnetwork, network: Network): boolean {
  return lastSegment(link) === network.name && (purpose === "PRIVATE" || purpose === "PRIVATE_RFC_1918");
}

function isAutomatic({ ipCidrRange }: Subnetwork): boolean {
  const range = parseRange(ipCidrRange);
  return range !== undefined && AUTO_MODE_RANGE !== undefined && contains(AUTO_MODE_RANGE, range);
}
