import { contains, parseRange } from "../../config/ip-range.ts";
import type { Cloud } from "../../gce/cloud.ts";
import { lastSegment, pathOfUrl, projectPath } from "../../gce/names.ts";
import { NEVER_ABORTED } from "../../runtime/abort.ts";
import type { Clock } from "../../runtime/clock.ts";
import { Expiring } from "../../runtime/expiring.ts";
import type { Situation } from "./plan/steps.ts";
import { ServiceAnnotation } from "./services.ts";

const FOUND_VALID_MS = 10 * 60_000;
const MISSING_VALID_MS = 2000;
const MAX_CACHED = 1000;
const AUTO_MODE_RANGE = parseRange("10.128.0.0/9");

type Subnet = Situation["subnet"];

/** Finds the subnetwork of an internal load balancer, and checks that it exists before anything is built on it. */
export class Subnets {
  private readonly cache = new Map<string | undefined, Expiring<Subnet>>();

  constructor(
    private readonly cloud: Cloud,
    private readonly clock: Clock,
  ) {}

  /** `annotated` is the Service's own choice. */
  find(annotated: string | undefined, signal: AbortSignal): Promise<Subnet> {
    if (this.cache.size > MAX_CACHED) this.cache.clear();
    const entry =
      this.cache.get(annotated) ??
      new Expiring(this.clock, async () => {
        const value = await (annotated === undefined ? this.clusterSubnet() : this.annotatedSubnet(annotated));
        return { value, validForMs: value.problem && annotated ? MISSING_VALID_MS : FOUND_VALID_MS };
      });
    this.cache.set(annotated, entry);
    return entry.get(signal);
  }

  private async annotatedSubnet(name: string): Promise<Subnet> {
    const { compute, region } = this.cloud;
    const [usual, network] = await Promise.all([
      this.find(undefined, NEVER_ABORTED),
      this.cloud.network.get(NEVER_ABORTED),
    ]);
    if (usual.legacyNetwork) return usual;
    const path = projectPath(network.project, "regions", region, "subnetworks", name);
    const found = await compute.get<{ network?: string; ipCidrRange?: string }>(
      path,
      { fields: "network,ipCidrRange" },
      NEVER_ABORTED,
    );
    const problem = `${ServiceAnnotation.subnet} names ${name}, which is not a subnetwork of ${network.name} in ${region}. Correct it.`;
    return lastSegment(found?.network ?? "") === network.name
      ? { legacyNetwork: false, path, range: found?.ipCidrRange }
      : { legacyNetwork: false, path: undefined, problem };
  }

  private async clusterSubnet(): Promise<Subnet> {
    const { compute, region, config } = this.cloud;
    const network = await this.cloud.network.get(NEVER_ABORTED);
    const collection = projectPath(network.project, "regions", region, "subnetworks");
    const { subnetworkName: configured } = config;
    if (configured) {
      return {
        legacyNetwork: false,
        path: configured.includes("projects/") ? pathOfUrl(configured) : `${collection}/${lastSegment(configured)}`,
      };
    }

    const found = await compute.get<{ IPv4Range?: string; autoCreateSubnetworks?: boolean }>(
      network.path,
      { fields: "IPv4Range,autoCreateSubnetworks" },
      NEVER_ABORTED,
    );
    if (found?.IPv4Range) return { legacyNetwork: true, path: undefined };
    const all = await compute.list<{ name: string; network: string; ipCidrRange: string }>(
      collection,
      { fields: "name,network,ipCidrRange" },
      NEVER_ABORTED,
    );
    const [only, ...others] = all.filter(({ network: link, ipCidrRange }) => {
      const range = parseRange(ipCidrRange);
      return (
        lastSegment(link) === network.name &&
        (!found?.autoCreateSubnetworks || (range && AUTO_MODE_RANGE && contains(AUTO_MODE_RANGE, range)))
      );
    });
    if (only && others.length === 0) {
      return { legacyNetwork: false, path: `${collection}/${only.name}`, range: only.ipCidrRange };
    }
    const problem = `Network ${network.name} has no single subnetwork in ${region} to use. Set subnetwork-name in gce.conf, or ${ServiceAnnotation.subnet} on the Service.`;
    return { legacyNetwork: false, path: undefined, problem };
  }
}
